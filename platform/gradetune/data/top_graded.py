"""Where a question has no reference answer, what its top-graded training answers say stands in.

A grader stores its references. So by default it gets only words that several students used, and no answer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from zlib import crc32

import regex

from .answers import Answer
from .scale import Scale

MOST = 8
"""Whole answers that stand in."""
FEWEST_STUDENTS, _MOST_WORDS = 3, 10
_LEAST_LEAD, _AGAINST, _EVERYBODY = 0.1, 0.7, 0.8
"""A word's share of the top-graded answers must lead by so much over so much of its share of the others.
One that nearly everybody writes tells nothing."""
_GROUPS = 5
_WORD = regex.compile(r"\p{Han}|[\w--\p{Han}]+(?:['’.][\w--\p{Han}]+)*", regex.V1)


class StandIns:
    def __init__(self, train: Iterable[Answer], scale: Scale, quotes: bool) -> None:
        """With `quotes`, the most typical answers stand in whole. The lowest grade is never the top one."""
        by_level: dict[str, dict[int, dict[str, Answer]]] = defaultdict(lambda: defaultdict(dict))
        for answer in train:
            if not answer.reference_answer and answer.wording:
                by_level[answer.question_key][scale.level(answer)].setdefault(answer.wording, answer)
        self._top = {key: [*own[max(own)].values()] for key, own in by_level.items() if max(own)}
        self._others = {
            key: [text for level in own if level < max(own) for text in own[level]]
            for key, own in by_level.items()
        }
        self._quotes, self._typical, self._shared = quotes, cache(self._most_typical), cache(self._words)

    def given(self, answer: Answer) -> Answer:
        """A training answer has no part in its own, or it would seem closer to them than later ones are."""
        key, is_own = answer.question_key, answer.split == "train"
        if answer.reference_answer or key not in self._top:
            return answer if answer.reference_answer else replace(answer, other_references=())
        if self._quotes:
            found = [
                a.student_answer for a in self._typical(key) if not is_own or a.wording != answer.wording
            ]
        else:
            found = [self._shared(key, _group(answer.wording) if is_own else None)]
        return replace(answer, other_references=tuple(filter(None, found))[:MOST])

    def _most_typical(self, key: str) -> list[Answer]:
        """Nearest to the others by their runs of three characters, which suits any script."""
        answers = self._top[key]
        runs = {a.wording: {a.wording[n : n + 3] for n in range(max(len(a.wording) - 2, 1))} for a in answers}
        counts = Counter(run for own in runs.values() for run in own)
        nearness = {text: sum(counts[run] - 1 for run in own) / len(own) ** 0.5 for text, own in runs.items()}
        return sorted(answers, key=lambda a: (-nearness[a.wording], a.wording))[: MOST + 1]

    def _words(self, key: str, without: int | None) -> str:
        """Those that mark the top grade, in their usual order.

        Leaving out a whole group, of all grades, keeps what is missing from telling an answer's grade.
        """
        top, others = (
            [_WORD.findall(text) for text in texts if _group(text) != without]
            for texts in ([answer.wording for answer in self._top[key]], self._others[key])
        )
        places, elsewhere = defaultdict(list), _shares(others)
        for words in top:
            for word in set(words):
                places[word].append(words.index(word) / len(words))
        leads = {
            word: len(own) / len(top) - _AGAINST * elsewhere.get(word, 0)
            for word, own in places.items()
            if len(own) >= FEWEST_STUDENTS and others and elsewhere.get(word, 0) < _EVERYBODY
        }
        best = sorted((word for word in leads if leads[word] > _LEAST_LEAD), key=lambda w: (-leads[w], w))
        return " ".join(sorted(best[:_MOST_WORDS], key=lambda word: fmean(places[word])))


def _shares(texts: Sequence[Sequence[str]]) -> dict[str, float]:
    return {word: n / len(texts) for word, n in Counter(w for words in texts for w in set(words)).items()}


def _group(wording: str) -> int:
    return crc32(wording.encode(errors="replace")) % _GROUPS
