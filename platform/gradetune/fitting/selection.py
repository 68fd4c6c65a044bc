"""The one rule that makes a blend of candidates, for `tune`, `sweep` and `update`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.scale import Scale
from ..evaluation.metrics import Floats, Labels
from ..grader.blend import Blend
from ..members import LEARNERS
from ..modeling.batch import Array
from ..modeling.calibration import nll, probabilities
from ..training.validation import FOLDS

Indices = NDArray[np.intp]
_GAIN_PER_DOUBLING = 0.01
"""The share of the log loss that a member must save, each time that it doubles the time to grade."""
_FREE_SECONDS = 0.02
"""Per answer. Any grader that is faster than this counts as this fast."""
_FEWER_MISSED = 0.05
"""Flags that catch this much more of the made-up tricks are worth a frozen model's time by themselves."""
_FEWEST_QUESTIONS = 10
"""Among fewer, the noise is judged answer by answer."""
_PULL_TO_EQUAL, _PULL_TOGETHER = 2.0, 10.0
"""Penalties that keep few answers from giving odd weights, or very different ones for new questions."""
_PULL_TO_BEFORE = 50.0
"""About as much as a few hundred answers tell."""


class HeldOutAnswers(NamedTuple):
    """What candidates are judged on. An answer may stand twice: with its question known, and with it new."""

    levels: Indices
    is_new: Indices
    questions: Indices
    answers: Indices
    """Equal for copies of one answer."""
    counted: NDArray[np.bool_]
    """By `search.validation`. The others help only to set the weights."""

    @classmethod
    def of(
        cls, answers: Sequence[Answer], is_new: Sequence[bool], scale: Scale, counts: str = "both"
    ) -> Self:
        def numbered(keys: Sequence[object]) -> Indices:
            numbers: dict[object, int] = {}
            return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

        new, questions = np.array(is_new, np.intp), [answer.question_key for answer in answers]
        texts = [(answer.question_key, answer.wording) for answer in answers]
        counted = np.full(len(new), True) if counts == "both" else new == (counts == "questions")
        return cls(Labels.of(answers, scale).levels, new, numbered(questions), numbered(texts), counted)

    def first(self, count: int) -> "HeldOutAnswers":
        return HeldOutAnswers._make(column[:count] for column in self)


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    kind: str
    merit: float = 0.0
    """Its `search.metric` on validation, with the sign that makes more better."""
    logits: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Calibrated, for the first of the `HeldOutAnswers`. Candidates are compared on those that all have."""
    seconds: float = 0.0
    """To grade one answer."""
    missed_by_flags: float | None = None
    can_join: bool = True
    base: str | None = None
    """The name of the lead whose frozen model it reads. It can join no other."""


class Limits(NamedTuple):
    most: Mapping[str, int]
    """Members of each kind."""
    seconds: float = math.inf
    """For all members together to grade one answer."""
    required: Sequence[str] = ()
    """The names of candidates that join without earning it."""


def select(
    candidates: Sequence[Candidate], held_out: HeldOutAnswers, limits: Limits, before: Blend | None = None
) -> Blend:
    """Take the lead. Then add whichever candidate lowers the log loss most, while one earns its cost.

    An update starts from the blend `before` instead, whose members stay and whose weights still count.
    """
    named = {candidate.name: candidate for candidate in candidates}
    members = [named[name] for name in before.names] if before else [lead(candidates, held_out)]
    members += [named[name] for name in limits.required]
    while joining := _best_to_join(members, candidates, held_out, limits):
        members.append(joining)
    return weigh(members, held_out, before)


def can_lead(kind: str) -> bool:
    return LEARNERS[kind].method is not None


def lead(candidates: Sequence[Candidate], held_out: HeldOutAnswers | None = None) -> Candidate:
    """Of cross-validated candidates, the fastest, unless a slower one, with its head, earns its cost.

    Without any, there are too few held-out answers to weigh costs: it is the first of those with most merit.
    """
    able = [candidate for candidate in candidates if can_lead(candidate.kind)]
    validated = sorted(
        (one for one in able if LEARNERS[one.kind].cross_validates), key=lambda one: one.seconds
    )
    if not (validated and held_out):
        return max(able, key=lambda candidate: candidate.merit)
    best = validated[0]
    for slower in validated[1:]:
        own = held_out.first(min(len(best.logits), len(slower.logits)))
        heads = [[head for head in candidates if head.base == one.name][-1:] for one in (best, slower)]
        heads = heads if heads[1] else [[], []]  # one that has yet to get its head is not held to another's
        before, after = (_losses([one, *head], own) for one, head in zip((best, slower), heads, strict=True))
        if (best.missed_by_flags or 0) - (slower.missed_by_flags or 0) >= _FEWER_MISSED:
            is_better = not earns_its_cost(after, before, own, (0, 0))  # it need only grade no worse
        else:
            is_better = earns_its_cost(before, after, own, (best.seconds, slower.seconds))
        best = slower if is_better else best
    return best


def _best_to_join(
    members: Sequence[Candidate], candidates: Sequence[Candidate], held_out: HeldOutAnswers, limits: Limits
) -> Candidate | None:
    seconds, kinds = sum(one.seconds for one in members), Counter(one.kind for one in members)
    rivals = [
        one
        for one in candidates
        if one not in members and one.can_join and kinds[one.kind] < limits.most.get(one.kind, 0)
        if one.base in (None, members[0].name)
        if not one.seconds or seconds + one.seconds <= limits.seconds
        if all(len(own.logits) for own in (one, *members))
    ]
    gains = {}
    for rival in rivals:
        own = held_out.first(min(len(one.logits) for one in (*members, rival)))
        before, after = _losses(members, own), _losses([*members, rival], own)
        if earns_its_cost(before, after, own, (seconds, seconds + rival.seconds), len(rivals)):
            gains[rival] = 1 - after[own.counted].sum() / before[own.counted].sum()
    return max(gains, key=gains.__getitem__, default=None)


def earns_its_cost(
    before: Floats, after: Floats, held_out: HeldOutAnswers, seconds: tuple[float, float], rivals: int = 1
) -> bool:
    """`before` and `after` are each answer's log loss, and `seconds` the times to grade.

    The gain must exceed its standard error over questions, by more if it is the luckiest of several `rivals`.
    """
    rows = held_out.counted
    is_spread = len(set(held_out.questions[rows])) >= _FEWEST_QUESTIONS
    blocks, gains = (held_out.questions if is_spread else held_out.answers)[rows], (before - after)[rows]
    if (count := len(set(blocks))) < 2:
        return False
    spread = (np.bincount(blocks, gains - gains.mean()) ** 2).sum() * count / (count - 1)
    doublings = math.log2(max(seconds[1], _FREE_SECONDS) / max(seconds[0], _FREE_SECONDS))
    luck = max(1.0, math.sqrt(2 * math.log(rivals)))
    return bool(
        gains.sum() > max(luck * math.sqrt(spread), _GAIN_PER_DOUBLING * doublings * before[rows].sum())
    )


def weigh(members: Sequence[Candidate], held_out: HeldOutAnswers, before: Blend | None = None) -> Blend:
    """The blend of these members' calibrated logits."""
    names = [member.name for member in members]
    if len(members) == 1:
        return Blend.of_one(names[0])
    logits, own = _shared(members, held_out)
    start = (
        np.array([[w.get(name, 0.0) for name in names] for w in (before.known, before.new)])
        if before
        else None
    )
    known, new = fit_weights(logits, own.levels, own.is_new, start).tolist()
    return Blend(known=dict(zip(names, known, strict=True)), new=dict(zip(names, new, strict=True)))


def cross_fitted(members: Sequence[Candidate], held_out: HeldOutAnswers) -> Floats:
    """The members' blend, in which each answer's weights are fitted without it."""
    logits, own = _shared(members, held_out)
    summed = np.empty_like(logits[0])
    for held in (own.answers % FOLDS == fold for fold in range(FOLDS)):
        weights = fit_weights(logits[:, ~held], own.levels[~held], own.is_new[~held])
        summed[held] = np.einsum("am,mak->ak", weights[own.is_new[held]], logits[:, held])
    return summed


def _shared(members: Sequence[Candidate], held_out: HeldOutAnswers) -> tuple[Floats, HeldOutAnswers]:
    count = min(len(held_out.levels), *(len(member.logits) for member in members))
    return np.array([member.logits[:count] for member in members], float), held_out.first(count)


def _losses(members: Sequence[Candidate], held_out: HeldOutAnswers) -> Floats:
    return nll(cross_fitted(members, held_out), 1.0, held_out.levels)


def fit_weights(logits: Floats, levels: Indices, is_new: Indices, before: Floats | None = None) -> Floats:
    """The weights, [known and new, members], under which the members' calibrated logits add up best.

    They are drawn toward those `before`, which other answers have set, or else toward equal ones.
    """
    from scipy.optimize import minimize

    members = len(logits)
    start = np.full((2, members), 1 / members) if before is None else before
    pull = _PULL_TO_EQUAL if before is None else _PULL_TO_BEFORE

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(2, members)
        summed = np.einsum("am,mak->ak", weights[is_new], logits)
        errors = probabilities(summed, 1.0) - np.eye(logits.shape[2])[levels]
        slope = np.eye(2)[is_new].T @ np.einsum("ak,mak->am", errors, logits)
        off = weights - start
        apart = off - off[::-1]
        penalty = pull * (off**2).sum() / 2 + _PULL_TOGETHER * (apart**2).sum() / 4
        gradient = slope + pull * off + _PULL_TOGETHER * apart
        return float(nll(summed, 1.0, levels).sum() + penalty), gradient.ravel()

    return minimize(loss_and_gradient, start.ravel(), jac=True, bounds=[(0, None)] * start.size).x.reshape(
        2, members
    )
