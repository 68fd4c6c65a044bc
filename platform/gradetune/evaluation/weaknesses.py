"""What the evidence says against a grader, in plain words, for its card and its report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..data.scale import Scale
from .agreement import SMD_LIMIT
from .made_up import CONTROL, HONEST
from .probes import KINDS, fooled_shares

_OFTEN = 0.2
"""From this share on, a kind of mistake is a weakness."""
_FEW_ANSWERS, _FEWEST_OF_A_GRADE = 100, 5
SPLIT_NAMES = {
    "test": "test answers",
    "test_ua": "unseen answers",
    "test_uq": "unseen questions",
    "test_ud": "unseen domains",
}
CAUTIONS = (
    "Its scores hold only for answers like those it was tested on. Evaluate it again for other subjects, "
    "ages or languages, and for each group of students.",
    "Its concepts and negation follow simple rules for the language that it was trained on.",
    "Keep a person in charge of grades that count, and review the answers marked needs_review.",
)
"""What holds for every grader."""
Scores = Mapping[str, Mapping[str, Any]]


def weaknesses(scale: Scale, scores: Scores, probes: Scores | None) -> list[str]:
    """`scores` are those of the test splits."""
    found = [] if scores else ["It had no test split, so how well it grades is not known."]
    if 0 < (answers := sum(part["answers"] for part in scores.values())) < _FEW_ANSWERS:
        found.append(f"It was tested on only {answers} answers.")
    for split, part in scores.items():
        where = SPLIT_NAMES.get(split, split)
        if part["accuracy"] <= part["majority_accuracy"]:
            found.append(f"On {where} it is no more accurate than always giving the commonest grade.")
        if part["smd_flagged"]:
            found.append(
                f"On {where} it grades {'higher' if part['smd'] > 0 else 'lower'} than the true grades, by "
                f"{abs(part['smd']):.2f} standard deviations (the usual limit is {SMD_LIMIT})."
            )
    negated = [s["slices"]["negation"] for s in scores.values() if s["slices"]["negation"]["over_scored"]]
    over = sum(round(part["over_scored"] * part["answers"]) for part in negated)
    count = sum(part["slices"]["negation"]["answers"] for part in scores.values())
    if over and over >= _OFTEN * count:
        found.append(f"It grades {over} of the {count} test answers with a negation too high.")
    return [*found, *_missed_grades(scale, scores), *probe_weaknesses(probes or {})]


def fooled_by(probes: Scores) -> list[str]:
    """The kinds of probe that often get top marks with no flag."""
    return [kind for kind, share in fooled_shares(probes).items() if share >= _OFTEN]


def _missed_grades(scale: Scale, scores: Scores) -> Iterator[str]:
    matrices = [part["confusion"] for part in scores.values()]
    for level, name in enumerate(next(iter(scores.values()), {}).get("per_grade") or scale.names):
        count, hits = sum(sum(m[level]) for m in matrices), sum(m[level][level] for m in matrices)
        if count >= _FEWEST_OF_A_GRADE and hits < _OFTEN * count:
            yield f"It gives “{name}” to only {hits} of the {count} test answers that deserve it."


def probe_weaknesses(probes: Scores) -> Iterator[str]:
    def counted(kind: str, key: str = "top_marks") -> str:
        return f"{KINDS[kind]} ({probes[kind][key]} of {probes[kind]['answers']})"

    if fooled := fooled_by(probes):
        yield f"It gives top marks to {listed([counted(kind, 'unflagged') for kind in fooled])}."
    if flagged := [
        k for k in HONEST if k in probes and probes[k]["flagged"] >= _OFTEN * probes[k]["answers"] > 0
    ]:
        yield f"It often flags {listed([counted(kind, 'flagged') for kind in flagged])}."
    if probes and probes[CONTROL]["answers"] and probes[CONTROL]["share"] <= 1 - _OFTEN:
        yield f"It does not always give top marks to {counted(CONTROL)}."


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
