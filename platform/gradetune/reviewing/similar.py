"""The nearest answers that people have graded, from a version's training set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.answers import Answer
from ..grader.grader import Graded
from ..modeling.likeness import word_vectors
from ..registry.kept import training_set_of
from ..registry.store import client, reaching_mlflow
from ..signals.hashes import question_hash
from ..signals.questions import QuestionIndex
from ..signals.words import words

_SHOWN, _LONGEST = 3, 300


class Precedents:
    def __init__(self, answers: Sequence[Answer], known: QuestionIndex) -> None:
        self._known, self._by_question = known, defaultdict[int, list[Answer]](list)
        distinct = {(self._question(a), a.wording, a.grade): a for a in answers}
        for (question, *_), answer in distinct.items():
            self._by_question[question].append(answer)

    @classmethod
    def of(cls, version: str | None, known: QuestionIndex) -> "Precedents":
        """`version` is NAME/NUMBER. There are none where its answers are not kept, or are out of reach."""
        if version is None:
            return cls((), known)
        with reaching_mlflow():
            training, _ = training_set_of(client().get_model_version(*version.rsplit("/", 1)))
        return cls([*training.answers, *training.reviewed] if training else (), known)

    def added(self, answers: Sequence[Answer], graded: Sequence[Graded]) -> list[Graded]:
        """Each with its `similar_answers`: to the same question, and with a word in common."""
        asked, found = defaultdict[int, list[int]](list), list(graded)
        for row, answer in enumerate(answers):
            asked[self._question(answer)].append(row)
        for question in asked.keys() & self._by_question.keys():
            kept, rows = self._by_question[question], asked[question]
            vectors = word_vectors(
                [
                    replace(kept[0], student_answer=a.student_answer)
                    for a in (*kept, *(answers[n] for n in rows))
                ]
            )
            for row, likeness in zip(
                rows, (vectors[len(kept) :] @ vectors[: len(kept)].T).toarray(), strict=True
            ):
                own, nearest = (
                    {*words(answers[row].student_answer)},
                    np.argsort(-likeness, kind="stable")[:_SHOWN],
                )
                lines = (_line(kept[n]) for n in nearest if own.intersection(words(kept[n].student_answer)))
                found[row] = replace(graded[row], similar_answers="\n".join(lines))
        return found

    def _question(self, answer: Answer) -> int:
        return question_hash(self._known.recognise(answer, quietly=True).answer)


def _line(answer: Answer) -> str:
    text = " ".join(answer.student_answer.split())
    return f"{answer.grade}: {text[:_LONGEST]}{'…' * (len(text) > _LONGEST)}"
