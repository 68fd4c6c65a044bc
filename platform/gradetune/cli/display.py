"""Results as a person reads them."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

from .printing import Result, change, figure, pair, print_scores, print_table, printable, say

_DEFAULT_DASHBOARD = "http://127.0.0.1:8265"
_HEADER_WIDTH = 70


def of_check(result: Result) -> None:
    for file in result["files"]:
        say(f"{file['name']}, read as {file['read_as']}:")
        for column, headers in file["columns"].items():
            for header in headers if isinstance(headers, list) else [headers]:
                print(f"  {column} <- {header[:_HEADER_WIDTH]!r}{'...' * (len(header) > _HEADER_WIDTH)}")
    splits, scale = result["splits"], result["scale"] or []
    rows = [[count, *(split[count] for split in splits.values())] for count in ("answers", "questions")]
    grades = dict.fromkeys([*scale, *(grade for split in splits.values() for grade in split["grades"])])
    rows += [[grade, *(split["grades"].get(grade, 0) for split in splits.values())] for grade in grades]
    if any(split["ungraded"] for split in splits.values()):
        rows.append(["(no grade)", *(split["ungraded"] for split in splits.values())])
    rows += [
        [tag, *(split["tags"][tag] for split in splits.values())]
        for tag in next(iter(splits.values()))["tags"]
    ]
    print_table([result["name"], *splits], rows)
    ungraded = "No answer has a grade. If a column holds them, name it with data.columns.grade=HEADER."
    say(f"Scale, worst first: {', '.join(scale)}." if scale else ungraded)
    print(f"Language: {', '.join(result['languages'])}.")
    print(
        "A study would use: " + ", ".join(f"{n} {split}" for split, n in result["study_splits"].items()) + "."
    )
    for warning in result["warnings"]:
        print(f"\n{warning['kind']} ({warning['count']}): {printable(warning['message'])}")
        for example in warning["examples"]:
            say(f"  {example}")


def of_study(result: Result) -> None:
    from ..tuning.labels import brief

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
            if not t["screening"]
        ]
        print_table(["trial", "model", "state", "epochs", f"validation {result['metric']}"], rows)
        if heads := [t["state"] for t in result["trials"] if t["screening"]]:
            print(
                f"{len(heads)} more trials were DiffCL heads, of which {heads.count('pruned')} were pruned."
            )
        settings = " ".join(f"{key}={brief(value)}" for key, value in result["best_params"].items())
        say(f"Best: trial {result['best_trial']}, {settings}")
        if len(members := result["members"]) > 1:
            print("The grader's members. Each row's scores are those of the grader up to that row:")
            times = [m["seconds_per_answer"] for m in members]
            rows = [
                [
                    m["trial"],
                    m["member"],
                    figure(m["value"]),
                    figure(m["log_loss"]),
                    "" if s is None else f"{s * 1000:.0f}",
                ]
                for m, s in zip(members, times, strict=True)
            ]
            print_table(
                ["trial", "member", f"validation {result['metric']}", "log loss", "ms an answer"], rows
            )
    print_scores(result["metrics"])
    _of_registration(result)
    _of_findings(result)


def _of_findings(result: Result) -> None:
    from ..tuning.labels import brief

    if points := [point for point in result.get("curves", ()) if point["setting"] == "loss.lambda"]:
        print(
            "\nThe λ curve: the change in a head's log loss from λ = 0, with 95% intervals. Lower is better."
        )
        rows: dict[str, list[str]] = {}
        for point in points:
            rows.setdefault(brief(point["value"]), []).append(
                "{difference:+z.3f} ({low:+z.3f} to {high:+z.3f})".format(**point["log_loss"])
            )
        kinds = dict.fromkeys(f"{point['questions']} questions" for point in points)
        print_table(["λ", *kinds], [[value, *cells] for value, cells in rows.items()])
    for finding in result.get("findings", ()):
        print()
        say(f"{finding['question']} {finding['answer']}")


def of_review(result: Result) -> None:
    copies = f", {result['copies']} of them as copies of another answer" * bool(result["copies"])
    print(f"A person's grade holds for {result['by_person']} of {result['answers']} answers{copies}.")
    if not result["done"]:
        last = " If their audit passes, they are the last." * result["is_audit"]
        print(
            f"Round {result['round']} of at most {result['last_round']}: grade {result['to_grade']} of the "
            f"{result['left']} that are left.{last}"
        )
        say(
            f"In {result['output']}, fill in reviewed_grade wherever grade_next has a reason. Then run this "
            "command again with that file as DATA."
        )
        return
    if result["by_model"]:
        within = f" within {result['tolerance']:g}" * bool(result["tolerance"])
        print(
            f"The model graded the other {result['by_model']}. At 95% confidence, at least "
            f"{result['accuracy_at_least'] * 100:.4g}% of those are right{within}."
        )
    say(f"The review is done: every row of {result['output']} has a final_grade.")


def of_update(result: Result) -> None:
    answers = result["answers"]
    print(
        f"It learnt from {answers['learnt']} more answers, with {result['new_questions']} new questions "
        f"among them. {answers['held_out']} more are held out for the gate."
    )
    if answers["reviewed"]:
        print(
            f"{answers['reviewed']} are reviewed answers, which are the hard ones, and so set no threshold."
        )
    if left_out := [f"{count} {why.replace('_', ' ')}" for why, count in result["left_out"].items()]:
        print(f"Left out: {', '.join(left_out)}.")
    for network in result["networks"]:
        say(f"{network['model']} is {network['result']}.")
    rows = [
        [
            group.replace("_", " "),
            part["answers"],
            metric,
            figure(found["a"]),
            figure(found["b"]),
            change(found),
        ]
        for group, part in result["against_parent"].items()
        for metric, found in part["metrics"].items()
        if metric in ("accuracy", "qwk")
    ]
    versions = [f"version {result[key]}" for key in ("parent_version", "version")]
    print_table(["test answers to", "answers", "metric", *versions, "change (95%)"], rows)
    _of_registration(result)


def of_studies(result: Result) -> None:
    if result["studies"]:
        print_studies(result["studies"])
    else:
        say(f"There is no study in {result['storage']}. Begin one with `gradetune tune`.")


def print_studies(studies: Iterable[Result]) -> None:
    def row(one: Result) -> list[str]:
        progress = f"{one['ended']} of {one['planned']}" if one["planned"] else one["ended"]
        progress = f"{progress} {one['unit']}"
        read = (
            [progress, f"{one['minutes']:.1f}", f"{figure(one['best'])} {one['metric']}"]
            if one["unit"]
            else ["-"] * 3
        )
        return [one["name"], one["id"], one["kind"], one["state"], *read, f"{one['bytes'] / 2**20:,.0f}"]

    print_table(
        ["name", "id", "kind", "state", "ended", "minutes", "best on validation", "MiB"], map(row, studies)
    )


def of_stop(result: Result) -> None:
    if not result["stopped"]:
        print(f"{result['name']} is not running.")
    for one in result["stopped"]:
        say(f"{one['name']} has {one['state']}." + (f" To go on: {one['resume']}" if one["resume"] else ""))


def of_delete(result: Result) -> None:
    freed = f"Deleted {result['bytes'] / 2**20:,.0f} MiB. Registered versions and MLflow's runs stay,"
    freed += " and so do the versions' own copies of the answers, under answers/."
    print(freed if result["deleted"] else "Nothing was deleted.")


def of_features(result: Result) -> None:
    size, most, freed = (f"{result[key] / 2**20:,.0f}" for key in ("bytes", "most_bytes", "freed_bytes"))
    say(
        f"Deleted {freed} MiB. " * bool(result["freed_bytes"])
        + f"{result['folder']} holds {size} of at most {most} MiB."
    )


def of_serve(result: Result) -> None:
    print(f"Stopped serving on {result['url']}.")


def _of_registration(result: Result) -> None:
    for promise in result["review"].values():
        say(promise)
    print(
        f"Registered {result['model_uri']} in {result['tracking_uri']}, "
        f"with tagger {result['tagger_version']}."
    )
    print(f"To use it: gradetune grade {result['model_uri']} ANSWERS.csv")
    print(f"To judge it: gradetune report {result['name']}")
    print(f"To make it the champion: gradetune promote {result['name']} {result['version']}")


def _of_tasks(result: Result) -> None:
    unit, rows = f"{result['device'].upper()}s", []
    alike = defaultdict(list)
    for task in result["tasks"]:
        alike[task["name"]].append(task)
    for name, (first, *more) in alike.items():
        times = (f"{first[key] / 60:.1f}" for key in ("start", "seconds"))
        rows.append([f"{name}{f', {len(more) + 1} times' * bool(more)}", *times, f"{first['devices']:g}"])
    print_table(["task", "starts at minute", "minutes (est.)", unit], rows)
    print(f"In all, an estimated {result['seconds'] / 60:.1f} minutes on {result['devices']} {unit}.")
    if result["gpus_busy"] is not None:
        print(f"Models hold the GPUs for {result['gpus_busy']:.0%} of that time.")
    print()


def of_plan(result: Result) -> None:
    def about(value: float | None) -> str:
        return "-" if value is None else f"~{value:.2f}" if value < 10 else f"~{value:.0f}"

    if result["seconds"] is not None:
        _of_tasks(result)
    for data, size in result.get("detectable_accuracy", {}).items():
        say(f"On {data}, it could detect an estimated difference in accuracy of {size:g} between two cells.")
    if result["device"] == "cpu":
        print("Times are estimates. A study measures its own, and may then run more or less.")
        print("To plan for GPUs, give cluster.hardware=a800 and cluster.nodes.")
        return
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


def of_report(result: Result) -> None:
    say(result["verdict"]["headline"])
    for point in result["verdict"]["points"]:
        say(f"- {point['lead']} {point['text']}")
    for weakness in result["weaknesses"]:
        say(f"- {weakness}")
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
        say(note)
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
                *(pair(version["scores"].get(split, {}), "accuracy", "qwk") for split in splits),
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
        say(
            f"The tagger changes from {result['previous_tagger_version']} to {result['tagger_version']}, "
            "so the two versions' diff_tag columns cannot be compared."
        )
