"""The gate's checks. Each takes grades and says, in words that are kept with the decision, what it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.special import bdtr

from ..config.schema import GateConfig
from ..data.scale import Scale
from ..evaluation.comparison import paired
from ..evaluation.metrics import compute, sign
from ..evaluation.predictions import Prediction, Predictions
from ..evaluation.probes import KINDS, fooled_shares
from ..evaluation.weaknesses import listed
from ..signals.questions import QuestionIndex

Status = Literal["passed", "failed", "unchecked", "skipped"]
"""What could not be checked stops a promotion, as a failure does. What is skipped does not apply."""
_CONFIDENCE_DRIFT = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    figures: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, passed: bool, detail: str, **figures: Any) -> "Check":
        return cls(name, "passed" if passed else "failed", detail, figures)

    @property
    def blocks(self) -> bool:
        return self.status in ("failed", "unchecked")


def reproduces(stored: Sequence[Prediction], now: Sequence[Prediction], config: GateConfig) -> Check:
    """Confidences count too, since other weights can give the same grades to a few answers."""
    changed = sum(
        then.grade != again.grade
        or not abs((then.confidence or 0) - (again.confidence or 0)) <= _CONFIDENCE_DRIFT
        for then, again in zip(stored, now, strict=True)
    )
    return Check.of(
        "reproduces",
        changed <= config.max_changed * len(stored),
        f"The artifact reloads, and repeats {len(stored) - changed} of its {len(stored)} stored grades "
        f"and confidences (gate.max_changed={config.max_changed:g}).",
        stored=len(stored),
        changed=changed,
    )


def same_scale(candidate: Scale, champion: Scale) -> Check:
    if (candidate.names, candidate.values) == (champion.names, champion.values):
        return Check("scale", "passed", "Both give the same grades.")
    return Check(
        "scale",
        "failed",
        f"It grades on ({', '.join(candidate.names)}), and the champion on ({', '.join(champion.names)}). "
        "Train it with the champion's data.levels, or under another name.",
    )


def floors(candidate: Predictions, config: GateConfig) -> list[Check]:
    checks = []
    if config.beat_majority:
        level = int(np.bincount(candidate.truth.levels).argmax())
        rival = f"always {candidate.scale.names[level]!r}"
        checks.append(_leads("majority", candidate, candidate.always(level), rival, 0, config))
    tally = candidate.truth.tally(candidate.given.levels, values=candidate.given.values)
    for metric, floor in config.floors.items():
        name, value = f"floor.{metric}", float(compute(metric, tally))
        if np.isnan(value):
            checks.append(Check(name, "unchecked", f"Its {metric} is undefined on these answers."))
            continue
        bound = "least" if sign(metric) > 0 else "most"
        detail = f"Its {metric} is {value:.3f}, and must be at {bound} {floor:g}."
        checks.append(Check.of(name, sign(metric) * (value - floor) >= -_ROUNDING, detail, value=value))
    return checks


def fooled(probed: Mapping[str, Mapping[str, Any]], limit: float) -> Check:
    shares = fooled_shares(probed)
    over = [kind for kind, share in shares.items() if share > limit + _ROUNDING]
    worst = sorted(over or shares, key=lambda kind: -shares[kind])[: 3 if over else 1]
    counted = [f"{KINDS[kind]} ({probed[kind]['unflagged']} of {probed[kind]['answers']})" for kind in worst]
    if over:
        detail = f"It gives the top grade, with no flag, to {listed(counted)} (gate.max_fooled={limit:g})."
        remedy = (
            " `gradetune tune` with its default search and defences makes a grader that is harder to fool,"
            " if --minutes leaves time for a frozen model."
        )
        return Check("fooled", "failed", detail + remedy, shares)
    detail = f"The probe that most often gets the top grade with no flag is {counted[0]}"
    return Check("fooled", "passed", f"{detail}, within gate.max_fooled={limit:g}.", shares)


def no_worse(candidate: Predictions, champion: Predictions, config: GateConfig) -> Check:
    return _leads("champion", candidate, champion, "the champion", config.margin, config)


def no_harm(
    candidate: Predictions, champion: Predictions, learnt: QuestionIndex, config: GateConfig
) -> Check:
    """An update is the champion with more answers, so it fails only where it is shown to be worse.

    The champion's own questions are judged apart, lest a gain on new ones hide a loss on them.
    """
    metric, is_old = config.metric or "accuracy", np.array([*map(learnt.knows, candidate.answers)], bool)
    told, leads, passed = list[str](), dict[str, float](), True
    for kind, rows in (("old", is_old), ("new", ~is_old)):
        found = (
            paired(champion[rows], candidate[rows], 2 * config.confidence - 1)["metrics"][metric]
            if rows.any()
            else None
        )
        if found and found["difference"] is not None:
            leads[kind] = lead = sign(metric) * found["difference"]
            low, high = sorted(
                sign(metric) * bound for bound in found["interval"] or (lead * sign(metric),) * 2
            )
            passed &= lead >= -config.margin - _ROUNDING or high >= -_ROUNDING
            told.append(
                f"On {rows.sum()} answers to {kind} questions its {metric} is {found['b']:.3f}, against "
                f"{found['a']:.3f} for the champion: a lead of {lead:+z.3f} ({low:+z.3f} to {high:+z.3f})."
            )
    if not told:
        return Check(
            "champion", "unchecked", f"The {metric} of these answers is undefined. Give more answers."
        )
    rule = (
        f"An update fails if it is behind by more than noise and by more than gate.margin={config.margin:g}."
    )
    return Check.of(
        "champion", passed, " ".join([*told, rule]), **{f"lead_on_{k}": v for k, v in leads.items()}
    )


def negation(
    candidate: Predictions,
    champion: Predictions,
    probed: Sequence[Mapping[str, Any]],
    config: GateConfig,
    is_update: bool = False,
) -> Check:
    """`probed` is each one's result on the negated references, for data that lacks negated answers."""
    rows = candidate.negated
    if (candidate.truth.levels[rows] < len(candidate.scale) - 1).any():
        over = [(m.given.levels > m.truth.levels)[rows] for m in (candidate, champion)]
        ours, theirs, differing = int(over[0].sum()), int(over[1].sum()), int((over[0] != over[1]).sum())
        count, what = int(rows.sum()), "negated answers are graded too high"
    else:
        ours, theirs = (result["top_marks"] for result in probed)
        count, differing = probed[0]["answers"], abs(ours - theirs)
        what = "negated references, which stand in for the negated answers that the data lacks, get top marks"
    # By the sign test: of the answers on which they differ, chance would give each of the two a half.
    is_noise = is_update and bdtr((differing + theirs - ours) // 2, differing, 0.5) > 1 - config.confidence
    return Check.of(
        "negation",
        bool(is_noise) or ours - theirs <= config.negation_margin * count + _ROUNDING,
        f"{ours} of {count} {what}, and {theirs} by the champion "
        f"(gate.negation_margin={config.negation_margin:g})."
        + " For an update, noise does not count."
        * is_update,
        answers=count,
        candidate=ours,
        champion=theirs,
    )


def _leads(
    name: str, candidate: Predictions, rival: Predictions, who: str, margin: float, config: GateConfig
) -> Check:
    """Passes if even the low end of the candidate's lead is above `-margin`."""
    result = paired(rival, candidate, 2 * config.confidence - 1)
    found = result["metrics"][metric := config.metric or "accuracy"]
    if found["interval"] is None:
        why = f"The {metric} of these answers is undefined, or often so in their resamples."
        return Check(name, "unchecked", f"{why} Give more answers, or another gate.metric.")
    least = min(sign(metric) * bound for bound in found["interval"])
    # The same grades as the champion's are no worse, even with no margin. The majority must be beaten.
    passed = least > _ROUNDING if name == "majority" else least >= -margin - _ROUNDING
    remedy = ""
    if name != "majority" and not passed and sign(metric) * found["difference"] >= -margin:
        remedy = " These answers are too few to tell. Give more with --data, or accept a wider gate.margin."
    return Check.of(
        name,
        passed,
        f"Its {metric} is {found['b']:.3f}, against {found['a']:.3f} for {who}. With {config.confidence:.0%} "
        f"confidence, over {result['resampled']}, its lead is at least {least:+z.3f}; it must be "
        + ("above 0." if name == "majority" else f"at least {-margin:zg} (gate.margin).{remedy}"),
        candidate=found["b"],
        rival=found["a"],
        least_lead=least,
    )
