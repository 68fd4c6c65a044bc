"""The opening of a report: what its figures come to, in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from ..evaluation.probes import KINDS, fooled_shares
from ..evaluation.weaknesses import SPLIT_NAMES, fooled_by, listed
from ..modeling.calibration import FEWEST_ANSWERS
from .held_out import ALL
from .page import number, share, signed

Tone = Literal["good", "warn", "bad", "plain"]
Figures = Mapping[str, Any]
METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "weighted_f1": "weighted-F1",
    "qwk": "QWK",
    "mae": "MAE",
    "rmse": "RMSE",
}


def verdict(report: Figures) -> dict[str, Any]:
    held = report["held_out"]
    tone, headline = _headline(held)
    fooled = fooled_by(report["probes"])
    points = [
        *(_fooled(fooled, report["probes"]) if fooled else ()),
        *(_by_split(held) if held else ()),
        *_tuning(report["search"]),
        *(_against_nssc(report) if held else ()),
        *(_review(held["review"], report["target_accuracy"], report["tolerance"]) if held else ()),
        *(_groups(held["by_column"]) if held else ()),
    ]
    return {
        "tone": "warn" if fooled and tone == "good" else tone,
        "headline": headline,
        "points": [{"tone": tone, "lead": lead, "text": text} for tone, lead, text in points],
    }


def _headline(held: Figures | None) -> tuple[Tone, str]:
    if held is None:
        return "warn", "This grader was not tested, since its data had no test split."
    scores, majority = held[ALL], held["baselines"][ALL]["majority"]
    lead = majority["lead"]["accuracy"]
    tone: Tone = "good" if lead["better"] == "b" else "warn" if lead["difference"] > 0 else "bad"
    relation = {"good": "clearly better", "warn": "not clearly better", "bad": "no better"}[tone]
    return tone, (
        f"It gives the right grade to {share(scores['accuracy'])} of {scores['answers']:,} held-out answers"
        f"{_between(scores['intervals']['accuracy'])}. That is {relation} than always saying "
        f"“{majority['grade']}”, which gets {share(lead['a'])}."
    )


def _between(bounds: list[float] | None) -> str:
    return f" (likely {share(bounds[0])} to {share(bounds[1])})" if bounds else ""


def _fooled(kinds: list[str], probes: Figures) -> Iterator[tuple[Tone, str, str]]:
    worst = max(kinds, key=fooled_shares(probes).__getitem__)
    top, answers, unreviewed = (probes[worst][key] for key in ("unflagged", "answers", "unreviewed"))
    text = f"It gives top marks and no flag to {KINDS[worst]} {top} times in {answers}, "
    text += f"{unreviewed} without review."
    yield "bad", "It can be fooled.", text


def _by_split(held: Figures) -> Iterator[tuple[Tone, str, str]]:
    if len(held["splits"]) > 1:
        parts = [
            f"{share(s['accuracy'])} on {SPLIT_NAMES.get(split, split)}"
            + (_between(s["intervals"]["accuracy"]) or f" ({s['questions']} questions, too few for a range)")
            for split, s in held["splits"].items()
        ]
        yield "plain", "By split:", f"{listed(parts)}."


def _tuning(search: Figures) -> Iterator[tuple[Tone, str, str]]:
    lead, trials, metric = search["lead_over_paper"], search["trials"], METRIC_NAMES[search["metric"]]
    paper = next((trial for trial in trials if trial["baseline"]), None)
    if search["command"] == "train":
        yield "plain", "Nothing was tuned.", "This is one training run, with the settings that it was given."
    elif search["findings"]:
        first = search["findings"][0]
        yield (
            "plain",
            first["question"],
            f"{first['answer'].partition('. ')[0].rstrip('.')}. The figures are below.",
        )
    elif paper is None or paper["value"] is None:
        why = "It was not among the trials." if paper is None else f"Its trial did not end: {paper['reason']}"
        yield "warn", "Tuning cannot be compared with the paper's setting.", why
    elif lead is None:
        text = f"No other trial beat its validation {metric} of {number(paper['value'])}."
        yield "plain", "Tuning did not beat the paper's setting.", text
    else:
        text = (
            f"On {lead['answers']:,} validation answers, {metric} went from {number(lead['paper'])} to "
            f"{number(lead['best'])}."
        )
        if lead["interval"] is None:
            yield "warn", "There are too few answers to tell whether tuning beat the paper's setting.", text
            return
        luck = f"Allowing for the luck of the best of {lead['rivals']}, the" if lead["rivals"] > 1 else "The"
        text += f" {luck} true change lies between {' and '.join(map(signed, lead['interval']))}."
        if lead["beyond_noise"]:
            yield "good", "Tuning beat the paper's setting by more than noise.", text
        else:
            yield "warn", "Tuning did not beat the paper's setting by more than noise.", text


def _against_nssc(report: Figures) -> Iterator[tuple[Tone, str, str]]:
    nssc, metric = report["held_out"]["baselines"][ALL].get("nssc"), report["search"]["metric"]
    if nssc is None:
        yield "plain", "The NSSC baseline is missing.", report["nssc_missing"]
        return
    lead = nssc["lead"][metric]
    tone: Tone = "good" if lead["better"] == "b" else "bad" if lead["better"] == "a" else "warn"
    relation = {"good": "beats", "bad": "loses to", "warn": "is not clearly different from"}[tone]
    text = f"Its {METRIC_NAMES[metric]} is {number(lead['b'])}, against {number(lead['a'])}."
    yield tone, f"It {relation} the NSSC baseline.", text


def _review(by_split: Figures, target: float, tolerance: float) -> Iterator[tuple[Tone, str, str]]:
    review = by_split[ALL]
    if review["accuracy_of_kept"] is None:
        text = f"None is confident enough for the target of {share(target)} accuracy."
        yield "warn", "Every answer goes to review.", text
        return
    kept = review["accuracy_of_kept"]
    short = [
        f"{share(part['accuracy_of_kept'])} on {SPLIT_NAMES.get(split, split)}"
        for split, part in by_split.items()
        if part["kept"] >= FEWEST_ANSWERS and part["accuracy_of_kept"] < target <= kept
    ]
    within = f" to within {tolerance:g}" * bool(tolerance)
    but = f", but {listed(short)}" if short else ""
    text = f"Of the other {review['kept']:,}, {share(kept)} get the right grade{within}{but}."
    text += f" The target is {share(target)}."
    tone: Tone = "good" if kept >= target and not short else "warn"
    yield tone, f"{share(review['sent'])} of the answers go to review.", text


def _groups(by_column: Figures) -> Iterator[tuple[Tone, str, str]]:
    for column, groups in by_column.items():
        flagged = [
            f"{value or '(empty)'} ({signed(scores['dsm'], 2)}, {scores['answers']:,} answers)"
            for value, scores in groups.items()
            if scores["dsm_flagged"]
        ]
        if flagged:
            more = f", and {len(flagged) - 5} more" * (len(flagged) > 5)
            text = (
                f"In standard deviations: {', '.join(flagged[:5])}{more}. A small group can move by chance."
            )
            yield "warn", f"It grades some groups of {column} higher or lower than the rest.", text
