"""Why an answer got its grade. The words that counted are found by grading it again without each."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale
from ..modeling.batch import Batch
from ..signals.polarity import concept_words
from ..signals.quantity_match import wrong_quantities
from ..signals.reading import Signals
from ..signals.words import without_word, words
from .decision import Decided
from .review import Floats

Regrade = Callable[[list[int], list[Answer], bool], Floats]
"""The levels' probabilities for changed copies of some rows. If it is to be quick, no model runs again."""
_SCREENED, _TRIED, _TRIED_BLINDLY, _NAMED, _CONCEPTS = 100, 5, 20, 3, 4
_LEAST_EFFECT, _OF_THE_LARGEST = 0.01, 0.75
_AT_ONCE = 64


def reasons(
    batch: Batch, decided: Sequence[Decided], scale: Scale, regrade: Regrade, screens: bool
) -> list[str]:
    """If it `screens`, a quick regrading chooses the few words that the whole grader then tries."""
    found = {}
    for start in range(0, len(batch), _AT_ONCE):
        rows = [
            row for row in range(start, min(start + _AT_ONCE, len(batch))) if not decided[row].is_recalled
        ]
        # With no better guide, the longest words are the likeliest to count.
        tried = {
            row: sorted(dict.fromkeys(words(batch.answers[row].student_answer)), key=len, reverse=True)[
                :_SCREENED
            ]
            for row in rows
        }
        for row, chances in _without_each(batch, tried, regrade, True) if screens else ():
            tried[row] = [tried[row][n] for n in np.argsort(chances[1:, decided[row].level], kind="stable")]
        tried = {row: own[: _TRIED if screens else _TRIED_BLINDLY] for row, own in tried.items()}
        lacking = [
            row
            for row in rows
            if batch.signals[row].match.missed and decided[row].level < scale.highest(batch.answers[row])
        ]
        completed = [_completed(batch.answers[row], batch.signals[row]) for row in lacking]
        with_concepts = dict(zip(lacking, regrade(lacking, completed, False) if lacking else (), strict=True))
        for row, chances in _without_each(batch, tried, regrade, False):
            level, answer = decided[row].level, batch.answers[row]
            effects = chances[0, level] - chances[1:, level]
            least = max(_LEAST_EFFECT, _OF_THE_LARGEST * effects.max(initial=0))
            counted = [
                tried[row][n] for n in np.argsort(-effects, kind="stable")[:_NAMED] if effects[n] >= least
            ]
            would_gain = (with_concepts.get(row, chances[0]) - chances[0])[level + 1 :].sum() >= _LEAST_EFFECT
            found[row] = _sentence(answer, batch.signals[row], scale, level, counted, bool(would_gain))
    return [
        found.get(row)
        or f"Graded {scale.name(one.level, answer)} because people gave that to the very same answer."
        for row, (answer, one) in enumerate(zip(batch.answers, decided, strict=True))
    ]


def _without_each(
    batch: Batch, tried: dict[int, list[str]], regrade: Regrade, quick: bool
) -> Iterator[tuple[int, Floats]]:
    """For each row, the probabilities as it is, and then without each of its words."""
    pairs = [(row, word) for row, own in tried.items() for word in ("", *own)]
    changed = [
        replace(a := batch.answers[row], student_answer=without_word(a.student_answer, word))
        for row, word in pairs
    ]
    chances = iter(regrade([row for row, _ in pairs], changed, quick) if pairs else ())
    return iter([(row, np.array([*islice(chances, 1 + len(own))])) for row, own in tried.items()])


def _completed(answer: Answer, signals: Signals) -> Answer:
    return replace(answer, student_answer=" ".join((answer.student_answer, *signals.match.missed)))


def _sentence(
    answer: Answer, signals: Signals, scale: Scale, level: int, counted: Sequence[str], lacks: bool
) -> str:
    grade, match, causes = scale.name(level, answer), signals.match, []
    if not answer.student_answer.strip():
        return f"Graded {grade} because it is empty."
    wrong = [
        f"gives {own.text} where the reference has {right.text}"
        for own, right in wrong_quantities(answer)[:1]
    ]
    is_best = level >= scale.highest(answer)
    if counted:
        causes.append("says " + _listed([f'"{word}"' for word in counted]))
    if match.reversed and not is_best:
        causes.append(f"reverses the reference by a negation ({', '.join(match.reversed[:_CONCEPTS])})")
    if lacks and (items := _unmet_items(answer, match.missed)):
        causes.append(f"misses part of the rubric ({'; '.join(items[:_CONCEPTS])})")
    elif lacks:
        asked = words(answer.question)
        missed = sorted(match.missed, key=asked.__contains__)[:_CONCEPTS]
        causes.append(f"lacks concepts of the reference ({', '.join(missed)})")
    causes += wrong * (not is_best)
    because = (
        f"because it {_listed(causes)}" if causes else "for the answer as a whole, and not for any one word"
    )
    return f"Graded {grade} {because}{f', although it {wrong[0]}' if wrong and is_best else ''}."


def _unmet_items(answer: Answer, missed: Sequence[str]) -> list[str]:
    """Where a rubric stands in for the reference: its lines of which the answer lacks half the concepts."""
    if " ".join(answer.reference_answer.split()) not in " ".join(answer.rubric.split()):
        return []
    items = (item.strip(" \t-*•.") for item in re.split(r"[\n;]", answer.reference_answer))
    concepts = {item: {*concept_words(item, answer.language)} for item in items}
    return [item for item, own in concepts.items() if own and 2 * len(own.intersection(missed)) >= len(own)]


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
