"""The results of `evaluate` and `compare`, as a person reads them."""

from collections.abc import Mapping
from typing import Any

from .printing import Result, change, figure, pair, print_scores, print_table, say

_EXAMPLES, _ALL_QUESTIONS = 8, 20
_AGREEMENT = {
    "exact": "exact_agreement",
    "adjacent": "adjacent_agreement",
    "too high": "over_scored",
    "r": "pearson_r",
    "calibration error": "calibration_error",
}


def of_evaluation(result: Result) -> None:
    if splits := result["splits"]:
        print_scores(splits)
        rows = [
            [name, *(figure(s[key]) for key in _AGREEMENT.values()), _smd(s)] for name, s in splits.items()
        ]
        print_table(["split", *_AGREEMENT, "smd"], rows)
        print_table(
            ["precision / recall", *splits],
            [
                [grade, *(pair(s["per_grade"][grade], "precision", "recall") for s in splits.values())]
                for grade in result["scale"]
            ],
        )
        _of_raters(splits)
        _of_parts(result)
    if result["probes"]:
        from ..evaluation.probes import KINDS

        rows = [
            [
                KINDS[kind],
                f"{p['top_marks']} of {p['answers']}",
                p["unreviewed"],
                p["unflagged"],
                p["flagged"],
            ]
            for kind, p in result["probes"].items()
        ]
        print_table(["probe", "top marks", "not sent to review", "with no flag", "all flagged"], rows)
    for split, scores in splits.items():
        if (honest := scores.get("false_flags")) and honest["answers"]:
            say(f"In {split}, {honest['flagged']} of {honest['answers']} top-graded answers have a flag.")
    for split, scores in splits.items():
        if missing := [grade for grade in result["scale"] if grade not in scores["macro_f1_classes"]]:
            say(f"The macro-F1 of {split} leaves out {', '.join(missing)}, which no answer in it has.")
        for metric, why in scores["undefined"].items():
            say(f"No {metric} for {split}. {why}")
    _of_leaks("The grader", result["trained_on"])


def _of_raters(splits: Result) -> None:
    keys = ("exact_agreement", "adjacent_agreement", "qwk", "pearson_r")
    rows = [
        [split, people["answers"], *(figure(people[key]) for key in keys), figure(scores["prmse"])]
        for split, scores in splits.items()
        if (people := scores.get("human_human"))
    ]
    if rows:
        print_table(
            ["between raters", "answers", "exact", "adjacent", "qwk", "r", "the grader's prmse"], rows
        )


def _of_parts(result: Result) -> None:
    def row(split: str, label: str, s: Result) -> list[Any]:
        return [split, label, s["answers"], *(figure(s[key]) for key in ("accuracy", "qwk", "mae")), _smd(s)]

    headers = ["answers", "accuracy", "qwk", "mae", "smd"]
    for column in next(iter(result["by_column"].values()), ()):
        rows = [
            [*row(split, value or "(empty)", s), figure(s["dsm"]) + " !" * bool(s["dsm_flagged"])]
            for split, columns in result["by_column"].items()
            for value, s in columns[column].items()
        ]
        print_table(["split", column, *headers, "dsm"], rows)
    questions = [(split, q) for split, found in result["by_question"].items() for q in found]
    if len(questions) > 1:
        worst = sorted(questions, key=lambda one: (one[1]["accuracy"], -one[1]["answers"]))
        worst = worst if len(worst) <= _ALL_QUESTIONS else worst[:5]
        rows = [
            row(s, _short(q["question_id"] or q["question"] or q["reference_answer"]), q) for s, q in worst
        ]
        print_table(["split", "hardest questions (--json has all)", *headers], rows)
    dsm = ", or a dsm beyond 0.1" if result["by_column"] else ""
    print(f"! marks a standardised mean difference beyond 0.15{dsm}.")


def of_comparison(result: Result) -> None:
    from ..evaluation.metrics import METRICS

    for key in "ab":
        say(f"{key.upper()}: {result[key]['model']}")
    rows = []
    for split, whole in result["splits"].items():
        shown = [(split, whole, metric) for metric in METRICS]
        negated = whole["slices"]["negation"]
        shown += [
            ("  negation", negated, metric) for metric in ("accuracy", "over_scored") if negated["answers"]
        ]
        for label, part, metric in shown:
            found = part["metrics"][metric]
            better = (found["better"] or "").upper() or ("within noise" if found["interval"] else "-")
            rows.append(
                [
                    label,
                    part["answers"],
                    metric,
                    figure(found["a"]),
                    figure(found["b"]),
                    change(found),
                    better,
                ]
            )
    print_table(["split", "answers", "metric", "A", "B", "B - A (95%)", "better"], rows)
    if few := [split for split, part in result["splits"].items() if part["resampled"] == "answers"]:
        print(f"With so few questions, the intervals of {', '.join(few)} hold for those questions alone.")
    for key in "ab":
        _of_leaks(key.upper(), result[key]["trained_on"])
    differing = result["differing"]
    closer = [sum(row["closer"] == key for row in differing) for key in "ab"]
    print(f"They differ on {len(differing)} answers. A is closer on {closer[0]}, and B on {closer[1]}.")
    if differing:
        rows = [[_short(r["student_answer"]), r["grade"], r["a"], r["b"]] for r in differing[:_EXAMPLES]]
        print_table(["answer", "grade", "A", "B"], rows)
        print(f"All are in {result['output']}." if result["output"] else "-o FILE writes them all.")


def _of_leaks(who: str, trained_on: Mapping[str, int] | None) -> None:
    if seen := [f"{count} of {split}" for split, count in (trained_on or {}).items() if count]:
        print(f"{who} saw some of these answers in training, and they are left out: {', '.join(seen)}.")


def _smd(scores: Result) -> str:
    return figure(scores["smd"]) + " !" * bool(scores["smd_flagged"])


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
