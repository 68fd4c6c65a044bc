"""Which rows of the data an update learns from, which it tests on, and which it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus
from ..data.scale import Scale
from ..data.splits import assign_splits
from ..data.top_graded import borrowing, top_graded
from ..errors import InputError
from ..grader.decision import DecisionRule
from ..modeling.calibration import FEWEST_ANSWERS
from ..registry.evidence import row_hash
from ..signals.questions import Recogniser
from .parent import Parent
from .reviewed_file import graded_by_people


@dataclass(frozen=True)
class NewAnswers:
    fair: list[Answer]
    """To learn from. They were graded whatever their difficulty."""
    reviewed: list[Answer]
    """To learn from. They were graded because they needed review."""
    test: list[Answer]
    """To test on, beside the parent's test answers."""
    left_out: Counter[str]
    """How many, by the reason."""
    replaced: list[Answer]
    """The parent's training answers that now have another grade."""

    @classmethod
    def of(cls, corpus: Corpus, parent: Parent, config: DataConfig) -> Self:
        promises = DecisionRule.load(parent.spec, parent.folder).promises(parent.spec)
        graded, left_out = graded_by_people(corpus, config, [k for k, p in promises.items() if not p.skipped])
        recognise, scale = Recogniser(parent.known, parent.spec.tagger.languages), parent.spec.scale
        old, seen = [*parent.training.answers, *parent.training.reviewed], {*parent.evidence.seen}
        grades, asked = {(row_hash(a), scale.value(a)) for a in old}, {a.question_key for a in old}
        only_hashed = seen - {key for key, _ in grades}
        is_tested, is_old, again = among(parent.evidence.test), among(old), []
        parts = {part: list[Answer]() for part in ("fair", "reviewed", "test")}
        for given, is_fair in graded:
            answer, is_known = _as_stored(given, recognise)
            if (row_hash(answer), scale.value(answer)) in grades or row_hash(answer) in only_hashed:
                left_out["learnt_before"] += 1
                again.append(answer)
            elif is_tested(answer) and (
                answer.question_key in asked
                or is_known
                or parent.known is None
                or answer.split.startswith("test")
            ):
                left_out["kept_for_the_gate"] += 1
            elif answer.split.startswith("test") and not is_old(answer):
                parts["test"].append(answer)
            else:
                parts["fair" if is_fair else "reviewed"].append(replace(answer, split="train"))
        # The gate should see this term's answers too. As in a study, a hash of each text decides.
        divided = assign_splits([*parts["fair"], *parts["test"]], config)
        test = [a for a in divided if a.split.startswith("test") and not is_old(a)]
        is_held_out = among(test)
        fair = [replace(a, split="train") for a in divided if not is_held_out(a)]
        reviewed = [a for a in parts["reviewed"] if not is_held_out(a)]
        left_out["kept_for_the_gate"] += sum(map(is_tested, test))
        test = [a for a in test if not is_tested(a)]
        if not (fair or reviewed):
            why = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in left_out.items() if n)
            raise InputError(
                f"{corpus.name} has no answer to learn from ({why or 'all are in a test split'}). Give "
                "answers that a person has graded since, outside any test split."
            )
        if not old and len(fair) < FEWEST_ANSWERS:
            raise InputError(
                f"The grader's own training answers are not stored, so its review threshold must come from "
                f"{corpus.name}. That takes {FEWEST_ANSWERS} answers that were not picked for review, and it "
                f"has {len(fair)}. Add some, or run `gradetune tune` on all the answers."
            )
        pool = top_graded((a for a in (*fair, *reviewed) if not a.other_references), scale)
        fair, reviewed, test = (
            [a if a.other_references else borrowing(a, pool) for a in p] for p in (fair, reviewed, test)
        )
        return cls(fair, reviewed, test, +left_out, _replaced(old, again, [*fair, *reviewed], scale))


def among(answers: Iterable[Answer]) -> Callable[[Answer], bool]:
    """A test of whether an answer is one of these, even if its question or its reference has been edited."""

    def keys(answer: Answer) -> list[Hashable]:
        asked = {"id": answer.question_id, "reference": " ".join(answer.reference_answer.casefold().split())}
        return [row_hash(answer), *((by, text, answer.wording) for by, text in asked.items() if text)]

    known = {key for answer in answers for key in keys(answer)}
    return lambda answer: not known.isdisjoint(keys(answer))


def _replaced(
    old: Sequence[Answer], again: Sequence[Answer], new: Sequence[Answer], scale: Scale
) -> list[Answer]:
    """Many students write the same, so a new grade replaces only one copy, and none that is given `again`."""
    confirmed, copies = Counter((row_hash(a), scale.value(a)) for a in again), defaultdict(list)
    for answer in old:
        confirmed[key := (row_hash(answer), scale.value(answer))] -= 1
        if confirmed[key] < 0:
            copies[key[0]].append(answer)
    return [copies[key].pop() for key in map(row_hash, new) if copies[key]]


def _as_stored(answer: Answer, recognise: Recogniser) -> tuple[Answer, bool]:
    """In the texts that its question has had so far. With another reference, that question is learnt anew."""
    found = recognise(answer := replace(answer, id=""))
    if found.changed or not found.known:
        return replace(answer, language=found.answer.language), False
    own = recognise.question_of(found.answer)
    others = own.other_references
    if not own.reference_answer:
        others = tuple(
            text for text in others if replace(answer, student_answer=text).wording != answer.wording
        )
    texts = {
        "reference_answer": own.reference_answer,
        "other_references": others,
        "question_id": own.question_id,
    }
    return replace(found.answer, known_as=None, **texts), True  # type: ignore[arg-type]
