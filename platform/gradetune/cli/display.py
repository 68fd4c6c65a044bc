"""Results as a person reads them."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

Result = Mapping[str, Any]
_DEFAULT_DASHBOARD = "http://127.0.0.1:8265"


def of_check(result: Result) -> None:
    for file in result["files"]:
        print(f"{file['name']}, read as {file['read_as']}:")
        for column, header in file["columns"].items():
            print(f"  {column} <- {header!r}")
    splits, scale = result["splits"], result["scale"] or []
    rows = [[count, *(split[count] for split in splits.values())] for count in ("answers", "questions")]
    rows += [[grade, *(split["grades"].get(grade, 0) for split in splits.values())] for grade in scale]
    if any(split["ungraded"] for split in splits.values()):
        rows.append(["(no grade)", *(split["ungraded"] for split in splits.values())])
    rows += [
        [tag, *(split["tags"][tag] for split in splits.values())]
        for tag in next(iter(splits.values()))["tags"]
    ]
    print_table([result["name"], *splits], rows)
    print(f"Scale, worst first: {', '.join(scale)}." if scale else "No answer has a grade.")
    print(
        "A study would use: " + ", ".join(f"{n} {split}" for split, n in result["study_splits"].items()) + "."
    )
    for warning in result["warnings"]:
        print(f"\n{warning['kind']} ({warning['count']}): {warning['message']}")
        for example in warning["examples"]:
            print(f"  {example}")


def of_study(result: Result) -> None:
    from ..tuning.progress import brief

    if "trials" in result:
        rows = [
            [
                f"{t['number']}{' (paper)' * t['baseline']}",
                t["model"],
                t["state"],
                t["epochs"],
                figure(t["value"]),
            ]
            for t in result["trials"]
        ]
        print_table(["trial", "model", "state", "epochs", f"validation {result['metric']}"], rows)
        settings = " ".join(f"{key}={brief(value)}" for key, value in result["best_params"].items())
        if members := result["members"]:
            print("The grader's members. Each row's scores are with those above it:")
            rows = [
                [
                    m["trial"],
                    m["member"],
                    figure(m["value"]),
                    figure(m["log_loss"]),
                    f"{m['seconds_per_answer'] * 1000:.0f}",
                ]
                for m in members
            ]
            print_table(
                ["trial", "member", f"validation {result['metric']}", "log loss", "ms an answer"], rows
            )
        else:
            print(f"Best: trial {result['best_trial']}, {settings}")
        if (averaged := result["averaged_trials"]) and not members:
            print(f"The grader, and its scores below, average trials {', '.join(map(str, averaged))}.")
    print_scores(result["metrics"])
    for promise in result["review"].values():
        _say(promise)
    print(
        f"Registered {result['model_uri']} in {result['tracking_uri']}, "
        f"with tagger {result['tagger_version']}."
    )
    print(f"To use it: gradetune grade {result['model_uri']} ANSWERS.csv")
    print(f"To judge it: gradetune report {result['name']}")
    print(f"To make it the champion: gradetune promote {result['name']} {result['version']}")


def of_plan(result: Result) -> None:
    def about(value: float | None) -> str:
        return "-" if value is None else f"~{value:.2f}" if value < 10 else f"~{value:.0f}"

    rows = [
        [
            model["label"],
            f"{model['parameters']:,}",
            "yes" if model["fits"] else "NO",
            f"{model['gpus_per_trial']:g}",
            f"{model['zero_stage']}{' offload' * model['offload_optimizer']}" if model["deepspeed"] else "-",
            f"{model['tokens_per_micro_batch']}{' recomputed' * model['activation_checkpointing']}",
            f"{model['gib_per_gpu']:.1f}",
            f"{model['host_gib_per_node']:.0f}",
            model["trials"],
            model["trials_at_once"],
            about(model["hours_per_trial"]),
            about(model["gpu_hours"]),
        ]
        for model in result["models"]
    ]
    layout = ["model", "parameters", "fits", "GPUs", "ZeRO", "micro-batch", "GiB/GPU", "host GiB"]
    print_table([*layout, "trials", "at once", "hours each (est.)", "GPU-hours (est.)"], rows)
    for remedy in dict.fromkeys(part["remedy"] for part in result["parts"] if part["remedy"]):
        print(remedy)
    if result["gpu_hours"] is not None:
        budget, verdict = result["budget_gpu_hours"], "within" if result["within_budget"] else "OVER"
        against = "" if budget is None else f", {verdict} the budget of {budget:g}"
        print(f"In all, an estimated {result['gpu_hours']:.3g} GPU-hours{against}.")
        print(f"Checkpoints take {result['checkpoint_gpu_hours'] / result['gpu_hours']:.1%} of that.")
    print("\nAssumptions:", *result["assumptions"], sep="\n- ")


def of_sweep(result: Result) -> None:
    from ..reports.sweep_words import conclusions, mean_and_spread, shown_splits

    for data in result["splits"]:
        splits = shown_splits(result, data)
        rows = [
            [cell["model"], cell["variant"], len(cell["seeds"])]
            + [mean_and_spread(cell["scores"].get(split, {}).get(result["metric"])) for split in splits]
            for cell in result["cells"]
            if cell["data"] == data
        ]
        print(f"{result['metric']} on {data}, as mean ± standard deviation over seeds:")
        print_table(["model", "variant", "seeds", *splits], rows)
    print(*map(printable, conclusions(result)), sep="\n")
    for winner in result["winners"]:
        if winner["model_uri"]:
            print(f"Registered {winner['model_uri']}: {winner['variant']}, seed {winner['seed']}.")
    print(f"Report: {result['report']}")


def of_services(result: Result) -> None:
    address = "" if result["dashboard_url"] == _DEFAULT_DASHBOARD else f" --address {result['dashboard_url']}"
    print(f"Ray:    {result['dashboard_url']}  (its token: ray get-auth-token)")
    print(f"MLflow: {result['mlflow_url']}")
    print(f"Next:   ray job submit{address} jobs/tune_lambda.py")


def of_down(result: Result) -> None:
    print("Stopped." if result["processes_ended"] else "Nothing was up.")


def print_scores(splits: Mapping[str, Mapping[str, Any]]) -> None:
    from ..evaluation.metrics import METRICS

    rows = []
    for split, scores in splits.items():
        slices = {f"  {name}": part for name, part in scores.get("slices", {}).items() if part["answers"]}
        for label, part in {split: scores, **slices}.items():
            interval = (part.get("intervals") or {}).get("accuracy")
            accuracy = figure(part["accuracy"]) + (
                f" ({interval[0]:.2f}-{interval[1]:.2f})" if interval else ""
            )
            rest = [figure(part[metric]) for metric in METRICS[1:]]
            rows.append(
                [label, part.get("answers", ""), accuracy, figure(part.get("majority_accuracy")), *rest]
            )
    print_table(["split", "answers", "accuracy (95%)", "majority", *METRICS[1:]], rows)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def printable(value: Any) -> str:
    """Users' text may hold a terminal's control codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*map(printable, headers), box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*map(printable, row))
    # Wide enough that no number is cut short. Grades are users' text, so they are never markup.
    Console(
        markup=False, emoji=False, highlight=False, width=max(shutil.get_terminal_size().columns, 160)
    ).print(table)


_EXAMPLES = 8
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
                [grade, *(_pair(s["per_grade"][grade], "precision", "recall") for s in splits.values())]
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
            _say(f"In {split}, {honest['flagged']} of {honest['answers']} top-graded answers have a flag.")
    for split, scores in splits.items():
        if missing := [grade for grade in result["scale"] if grade not in scores["macro_f1_classes"]]:
            _say(f"The macro-F1 of {split} leaves out {', '.join(missing)}, which no answer in it has.")
        for metric, why in scores["undefined"].items():
            _say(f"No {metric} for {split}. {why}")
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
        worst = sorted(questions, key=lambda pair: (pair[1]["accuracy"], -pair[1]["answers"]))[:5]
        rows = [
            row(s, _short(q["question_id"] or q["question"] or q["reference_answer"]), q) for s, q in worst
        ]
        print_table(["split", "hardest questions (--json has all)", *headers], rows)
    dsm = ", or a dsm beyond 0.1" if result["by_column"] else ""
    print(f"! marks a standardised mean difference beyond 0.15{dsm}.")


def of_comparison(result: Result) -> None:
    from ..evaluation.metrics import METRICS

    for key in "ab":
        _say(f"{key.upper()}: {result[key]['model']}")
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
                    _change(found),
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


def of_report(result: Result) -> None:
    _say(result["verdict"]["headline"])
    for point in result["verdict"]["points"]:
        _say(f"- {point['lead']} {point['text']}")
    for weakness in result["weaknesses"]:
        _say(f"- {weakness}")
    print(f"Wrote {result['output']}" + (f", and {result['artifact']}." if result["artifact"] else "."))


def _of_checks(checks: Iterable[Result]) -> None:
    for check in checks:
        status = check["status"].upper() if check["status"] in ("failed", "unchecked") else check["status"]
        head = f"{status:<10}{check['name']:<12} "
        print(textwrap.fill(printable(check["detail"]), 110, initial_indent=head, subsequent_indent=" " * 23))


def of_doctor(result: Result) -> None:
    _of_checks({**check, "detail": f"{check['node']}: {check['detail']}"} for check in result["checks"])
    failed = sum(check["status"] == "failed" for check in result["checks"])
    print(f"{failed} of {len(result['checks'])} checks failed." if failed else "No check failed.")
    if result["output"]:
        print(f"To plan with the measured speeds: gradetune plan CONFIG cluster.hardware={result['output']}")


def of_promotion(result: Result) -> None:
    _of_checks(result["checks"])
    for note in result["notes"]:
        _say(note)
    _of_taggers(result)
    version, previous = f"{result['name']} version {result['version']}", result["previous_champion"]
    if result["decision"] == "unchanged":
        print(f"{version} is the champion already.")
    elif result["decision"] == "refused":
        stays = f"Version {previous} stays the champion." if previous else "There is still no champion."
        print(f"The gate {'would refuse' if result['dry_run'] else 'refuses'} {version}. {stays}")
        print("To overrule it, add --force --reason 'WHY'.")
    else:
        how = ", against the gate" * (result["decision"] == "forced")
        print(f"{version} {'would become' if result['dry_run'] else 'is now'} the champion{how}.")
        if previous and not result["dry_run"]:
            print(f"To restore version {previous}: gradetune rollback {result['name']}")


def of_rollback(result: Result) -> None:
    _of_taggers(result)
    instead = f", in place of version {result['previous_champion']}" * bool(result["previous_champion"])
    verb = "would be" if result["dry_run"] else "is"
    print(f"{result['name']} version {result['version']} {verb} the champion again{instead}.")


def of_models(result: Result) -> None:
    if not result["models"]:
        print(f"MLflow at {result['tracking_uri']} has no models. Register one with `gradetune tune`.")
    for model in result["models"]:
        splits = list(dict.fromkeys(split for v in model["versions"] for split in v["scores"]))
        rows = [
            [
                version["version"],
                ", ".join(version["aliases"]),
                version["created"][:16].replace("T", " "),
                version["tagger_version"] or "-",
                (version["data_fingerprint"] or "-")[:8],
                *(_pair(version["scores"].get(split, {}), "accuracy", "qwk") for split in splits),
                version["decisions"][-1]["action"] if version["decisions"] else "",
            ]
            for version in model["versions"]
        ]
        print_table(
            [model["name"], "aliases", "created (UTC)", "tagger", "data", *splits, "last decision"], rows
        )
    if result["models"]:
        print(
            "Scores are accuracy / QWK on each version's own test splits. Compare them only on the same data."
        )


def _of_taggers(result: Result) -> None:
    if result["tagger_changed"]:
        _say(
            f"The tagger changes from {result['previous_tagger_version']} to {result['tagger_version']}, "
            "so the two versions' diff_tag columns cannot be compared."
        )


def _of_leaks(who: str, trained_on: Mapping[str, int] | None) -> None:
    if seen := [f"{count} of {split}" for split, count in (trained_on or {}).items() if count]:
        print(f"{who} saw some of these answers in training, so its scores are too high: {', '.join(seen)}.")


def _smd(scores: Result) -> str:
    return figure(scores["smd"]) + " !" * bool(scores["smd_flagged"])


def _pair(scores: Result, *keys: str) -> str:
    return " / ".join(figure(scores.get(key)) for key in keys)


def _change(found: Result) -> str:
    bounds: Sequence[float] | None = found["interval"]
    if found["difference"] is None:
        return "-"
    return f"{found['difference']:+z.3f}" + (f" ({bounds[0]:+z.3f} to {bounds[1]:+z.3f})" if bounds else "")


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def _say(text: str) -> None:
    print(printable(text))
