"""Which rows of the data an update learns from, which it tests on, and which it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus
from ..data.exports import REVIEWED
from ..data.headers import is_review
from ..data.scale import Scale
from ..data.splits import assign_splits
from ..data.top_graded import StandIns
from ..errors import InputError
from ..grader.decision import DecisionRule
from ..modeling.calibration import FEWEST_ANSWERS
from ..reviewing.given import GivenRow, given_grades
from ..signals.hashes import row_hash, salted
from ..signals.questions import QuestionIndex
from .parent import Parent

_NEARLY_ALL = 0.9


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
        always = [kind for kind, promise in promises.items() if not promise.skipped]
        graded, left_out = _graded(given_grades(corpus, config, parent.name, parent.grader), corpus, always)
        scale, learnt, tested = parent.spec.scale, parent.learnt, parent.evidence.test
        old = [*parent.training.answers, *parent.training.reviewed]
        grades = {(row_hash(a), scale.value(a)) for a in old}
        only_hashed = learnt.seen - {salted(key, learnt.salt) for key, _ in grades}
        asked = QuestionIndex([*parent.known.questions, *old])
        stored = QuestionIndex([*asked.questions, *tested], (), parent.spec.tagger.languages)
        answers = stored.unified([replace(answer, id="") for answer, _ in graded])
        is_tested, is_old, again = QuestionIndex.of(tested).has_seen, QuestionIndex.of(old).has_seen, []
        # A test answer to a question that the parent never learnt may be learnt now.
        kept = [a for a in tested if asked.knows(a) or not parent.known.questions]
        is_kept = QuestionIndex.of(kept).has_seen
        parts = {part: list[Answer]() for part in ("fair", "reviewed", "test")}
        for answer, (_, is_fair) in zip(answers, graded, strict=True):
            value = scale.value(answer)
            if same := [
                k
                for k in stored.row_hashes(answer)
                if (k, value) in grades or salted(k, learnt.salt) in only_hashed
            ]:
                left_out["learnt_before"] += 1
                again.append((same[0], value))
            elif is_kept(answer) or (is_tested(answer) and answer.split.startswith("test")):
                left_out["kept_for_the_gate"] += 1
            elif answer.split.startswith("test") and not is_old(answer):
                parts["test"].append(answer)
            else:
                parts["fair" if is_fair else "reviewed"].append(replace(answer, split="train"))
        # The gate should see this term's answers too. As in a study, a hash of each text decides.
        divided = assign_splits([*parts["fair"], *parts["test"]], config)
        test = [a for a in divided if a.split.startswith("test") and not is_old(a)]
        is_held_out = QuestionIndex.of(test).has_seen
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
        lacking = (answer for answer in (*fair, *reviewed) if not answer.other_references)
        stand_ins = StandIns(lacking, scale, parent.training.config.tagger.quotes)
        fair, reviewed, test = (
            [a if a.other_references else stand_ins.given(a) for a in p] for p in (fair, reviewed, test)
        )
        return cls(fair, reviewed, test, +left_out, _replaced(old, again, [*fair, *reviewed], stored, scale))


def _graded(
    rows: Sequence[GivenRow], corpus: Corpus, always_reviewed: Collection[str]
) -> tuple[list[tuple[Answer, bool]], Counter[str]]:
    """Each answer that has a person's grade, with whether it is of a fair sample, and how many are left out.

    `always_reviewed` are the kinds of question, `known` or `new`, of which no answer skips review.
    """
    is_ours = is_review(corpus.table.columns) or any(row.predicted or row.needs_review for row in rows)
    ungraded = sum(row.answer.grade is None for row in rows)
    if ungraded == len(rows) and not any(row.answer.grade_columns for row in rows):
        raise InputError(
            f"No answer in {corpus.name} has a person's grade. Put those in a column named grade or "
            f"{REVIEWED}. The column predicted_grade is read only where a person has changed it."
        )

    def is_fair(kind: str) -> bool:
        """Whether a person graded nearly every row, and the file still has the easy ones."""
        own, is_marked = [row for row in rows if row.kind == kind], any(row.needs_review for row in rows)
        has_easy = kind in always_reviewed or any(row.skipped for row in own) or not is_marked
        return not is_ours or (
            has_easy and sum(bool(row.answer.grade) for row in own) >= _NEARLY_ALL * len(own)
        )

    fair, has_reviews = {kind: is_fair(kind) for kind in ("known", "new")}, any(row.reviewed for row in rows)
    graded = [
        (row.answer, fair[row.kind])
        for row in rows
        if row.answer.grade or (row.answer.grade_columns and not has_reviews)
    ]
    return graded, Counter(ungraded=ungraded)


def _replaced(
    old: Sequence[Answer],
    again: Sequence[tuple[str, float]],
    new: Sequence[Answer],
    stored: QuestionIndex,
    scale: Scale,
) -> list[Answer]:
    """Many students write the same, so a new grade replaces only one copy, and none that is given `again`."""
    confirmed, copies = Counter(again), defaultdict(list)
    for answer in old:
        confirmed[key := (row_hash(answer), scale.value(answer))] -= 1
        if confirmed[key] < 0:
            copies[key[0]].append(answer)
    found = (next((copies[key] for key in stored.row_hashes(a) if copies[key]), None) for a in new)
    return [own.pop() for own in found if own]
