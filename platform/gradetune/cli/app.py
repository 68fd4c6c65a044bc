"""The commands. Each parses its arguments, calls one function and prints."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from .. import api
from ..environment import VERSION
from ..errors import GradetuneError, InputError, first_line, full_disk
from . import display, display_scores
from .options import (
    Data,
    DataOption,
    Json,
    Minutes,
    Model,
    Name,
    Output,
    Resume,
    Words,
    configuration,
    output_option,
    require_one_data,
)
from .printing import Result
from .streams import emit_rows, logging_to_stderr, only_results_on_stdout

app = typer.Typer(
    help="Find the best grader of students' short answers, and register it for production.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


_PREDICTOR = "models:/NAME@ALIAS, models:/NAME/VERSION, a grader's folder, nssc, or a file of predictions."
ModelName = Annotated[str, typer.Argument(metavar="NAME", help="The registered model's name.")]
Version = Annotated[str, typer.Argument(metavar="MODEL", help="models:/NAME@ALIAS or models:/NAME/VERSION.")]
StudyName = Annotated[str, typer.Argument(metavar="NAME", help="The name of a study or a sweep.")]
By = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="COLUMN", help="Also score each value of this column. May be repeated."),
]
SecondRater = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Another person's grades, for their agreement and PRMSE.")
]
HeldOut = Annotated[
    str | None,
    typer.Option("--data", metavar="DATA", help="Graded answers. Default: the version's test split."),
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Recorded with the decision.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]


def _command(
    show: Callable[[Result], None], fails: Callable[[Result, dict[str, Any]], bool] | None = None
) -> Callable[[Callable[..., Result]], Any]:
    """Make a command of a function, and add `--json`. Without that flag, `show` prints the result.

    The command exits 1 if `fails` is true of the result and the arguments.
    """

    def register(work: Callable[..., Result]) -> Any:
        @wraps(work)
        def run(as_json: bool, **arguments: Any) -> None:
            with only_results_on_stdout():
                result = work(**arguments)
            print(json.dumps(result, default=str, allow_nan=False)) if as_json else show(result)
            if fails and fails(result, arguments):
                raise typer.Exit(1)

        flag = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=Json)
        run.__signature__ = Signature([*signature(work).parameters.values(), flag])  # type: ignore[attr-defined]
        return app.command()(run)

    return register


def _print_version(asked: bool) -> None:
    if asked:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@_command(display.of_check)
def check(data: Data, words: Words = None) -> Result:
    """Show what is read from DATA: columns, splits, grades, tags, and problems in the data."""
    return api.check(data, **configuration(words))


@app.command()
def tag(data: Data, words: Words = None, output: Output = None, as_json: Json = False) -> None:
    """Add each answer's similarity, [DIFFn] tag, coverage and negation consistency."""
    from ..api.inspection import tagging

    emit_rows(tagging(data, output, **configuration(words)), output, as_json)


@app.command()
def split(data: Data, words: Words = None, output: Output = None, as_json: Json = False) -> None:
    """Add whether a study trains, validates or tests on each answer."""
    from ..api.inspection import splitting

    emit_rows(splitting(data, output, **configuration(words)), output, as_json)


@_command(display.of_study)
def train(words: Words = None, data: DataOption = None, name: Name = None, resume: Resume = False) -> Result:
    """Train one grader with the given settings, and register it."""
    return api.train(data=data, name=name, resume=resume, **configuration(words))


@_command(display.of_study)
def tune(
    words: Words = None,
    data: DataOption = None,
    name: Name = None,
    resume: Resume = False,
    minutes: Minutes = None,
) -> Result:
    """Search for the best grader, and register it as the challenger."""
    return api.tune(data=data, name=name, resume=resume, minutes=minutes, **configuration(words))


@_command(display.of_update)
def update(
    model: Version,
    data: Annotated[
        str, typer.Option("--data", metavar="DATA", help="More answers that people have graded.")
    ],
    words: Words = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Also train its networks further, within this time.")
    ] = None,
) -> Result:
    """Register a challenger that has learnt from more graded answers, with no new search."""
    return api.update(model, data, minutes=minutes, **configuration(words))


@_command(display.of_studies)
def studies(
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME] [cluster.storage=FOLDER]")] = None,
) -> Result:
    """List studies and sweeps, with their state, progress, best score and size."""
    given = list(words or ())
    is_name = given and "=" not in given[0] and not given[0].endswith((".yaml", ".yml"))
    return api.studies(given.pop(0) if is_name else None, **configuration(given))


@_command(display.of_stop)
def stop(name: StudyName, words: Words = None) -> Result:
    """Stop a running study or sweep at a checkpoint, also one that runs as a Ray job."""
    return api.stop(name, **configuration(words))


@_command(display.of_delete)
def delete(
    name: StudyName,
    words: Words = None,
    id: Annotated[str | None, typer.Option("--id", help="Default: all of this name.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> Result:
    """Delete a study's or a sweep's folder. Its registered versions keep working."""

    def confirm(found: Sequence[Result]) -> bool:
        display.print_studies(found)
        try:
            return typer.confirm("Delete them? They cannot be resumed afterwards.", err=True)
        except typer.Abort:
            raise InputError(
                "Nothing was deleted, since there was no answer. --yes deletes without asking."
            ) from None

    return api.delete(name, confirm=yes or confirm, id=id, **configuration(words))


@_command(display.of_features)
def features(
    words: Words = None, clear: Annotated[bool, typer.Option("--clear", help="Empty it.")] = False
) -> Result:
    """Show the size of the feature store, which keeps frozen models' outputs for later studies."""
    return api.features(clear=clear, **configuration(words))


@_command(display.of_plan)
def plan(words: Words = None, data: DataOption = None, minutes: Minutes = None) -> Result:
    """Estimate a study's tasks, and its memory and time on GPUs, without weights, GPUs or Ray."""
    return api.plan(data=data, minutes=minutes, **configuration(words))


@_command(display.of_doctor, fails=lambda result, _: not result["passed"])
def doctor(
    words: Words = None,
    data: DataOption = None,
    output: Annotated[
        str | None, output_option("Write the measured speeds as a YAML file for cluster.hardware.")
    ] = None,
    minutes: Minutes = None,
) -> Result:
    """Prove this machine, or the cluster, before a study. Exits 1 if a check fails."""
    return api.doctor(data=data, minutes=minutes, output=output, **configuration(words))


@_command(display.of_sweep, fails=lambda result, given: result["state"] == "failed" and not given["report"])
def sweep(
    words: Words = None,
    data: DataOption = None,
    name: Annotated[str | None, typer.Option("--name", help="Default: the name in CONFIG.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the newest sweep of this name.")] = False,
    report: Annotated[bool, typer.Option("--report", help="Only report on the runs so far.")] = False,
    output: Annotated[str | None, output_option("Also write the HTML report here.")] = None,
) -> Result:
    """Run models x data sets x variants x seeds, report on them, and register each size's winner."""
    return api.sweep(
        data=data, name=name, resume=resume, report_only=report, output=output, **configuration(words)
    )


@app.command()
def grade(
    model: Model,
    data: Data,
    words: Words = None,
    output: Output = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Grade on Ray's workers, with Ray Data.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column with each grade's probability.")
    ] = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="Give a learning platform's export back in its own shape.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each grade's reason, and similar graded answers.")
    ] = False,
    gradebook: Annotated[
        str | None,
        typer.Option(
            metavar="PLATFORM", help="Write final totals for canvas, moodle or blackboard to import."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Add each answer's predicted grade, its confidence, and whether it needs review."""
    from ..api.grading import grading

    flags = {"probabilities": probabilities, "wide": wide, "explain": explain, "gradebook": gradebook}
    given = configuration(
        [*(words or ()), *(f"grade.{name}={value}" for name, value in flags.items() if value)]
    )
    emit_rows(grading(model, data, output, cluster=cluster, **given), output, as_json)


@_command(display.of_review)
def review(
    model: Model,
    data: Data,
    output: Annotated[
        str, output_option("The file to fill in, best .xlsx. From the second round on it may be DATA.")
    ],
    words: Words = None,
) -> Result:
    """Mark the rows that a person should grade next, until an audit proves the model on the rest."""
    return api.review(model, data, output, **configuration(words))


@app.command()
def suspects(model: Version, output: Output = None, as_json: Json = False) -> None:
    """List a version's training answers, the most doubtful grade first."""
    from ..api.reviewing import suspecting

    emit_rows(suspecting(model, output), output, as_json)


@_command(display.of_serve)
def serve(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="models:/NAME@ALIAS, a version or a folder.")],
    words: Words = None,
    port: Annotated[int, typer.Option(help="The port to listen on.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback it needs GRADETUNE_SERVE_TOKEN.")
    ] = "127.0.0.1",
    replicas: Annotated[
        int | None, typer.Option(help="Processes that each hold the grader. Default: 1.")
    ] = None,
) -> Result:
    """Grade over HTTP, and follow the alias when it moves."""
    given = configuration([*(words or ()), *[f"serve.replicas={replicas}"] * (replicas is not None)])
    return api.serve(model, port=port, host=host, **given)


@_command(display_scores.of_evaluation)
def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_PREDICTOR)],
    data: Data,
    words: Words = None,
    by: By = None,
    second_rater: SecondRater = None,
    probes: Annotated[bool, typer.Option(help="Try answers that deserve no top marks.")] = True,
    predicted: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Where a file has its predictions. Default: predicted_grade."),
    ] = None,
) -> Result:
    """Score a grader on each split of DATA, with 95% intervals."""
    return api.evaluate(
        model,
        data,
        by=by or (),
        second_rater=second_rater,
        probes=probes,
        predicted=predicted,
        **configuration(words),
    )


@_command(display_scores.of_comparison)
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_PREDICTOR)],
    b: Annotated[str, typer.Argument(metavar="B", help="As for A. Differences are B minus A.")],
    data: Data,
    words: Words = None,
    output: Annotated[str | None, output_option("A table of the answers on which they differ.")] = None,
) -> Result:
    """Compare two graders on the same answers, with paired 95% intervals."""
    return api.compare(a, b, data, output, **configuration(words))


@_command(display.of_report)
def report(
    name: ModelName,
    words: Words = None,
    output: Annotated[str | None, output_option("Default: NAME-report.html.")] = None,
    version: Annotated[
        str, typer.Option("--version", metavar="VERSION", help="A number, or an alias: champion.")
    ] = "latest",
    data: HeldOut = None,
    by: By = None,
    second_rater: SecondRater = None,
    nssc: Annotated[bool, typer.Option(help="Run the NSSC baseline, which needs a sentence encoder.")] = True,
) -> Result:
    """Write the evidence on a version and its study as one HTML page, and log it to MLflow."""
    return api.report(
        name,
        output,
        version=version,
        data=data,
        by=by or (),
        second_rater=second_rater,
        nssc=nssc,
        **configuration(words),
    )


@_command(display.of_promotion, fails=lambda result, _: result["decision"] == "refused")
def promote(
    name: ModelName,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="A number, or an alias: challenger.")],
    words: Words = None,
    data: HeldOut = None,
    dry_run: DryRun = False,
    force: Annotated[bool, typer.Option("--force", help="Overrule the gate. Needs --reason.")] = False,
    reason: Reason = None,
) -> Result:
    """Make a version the champion if it passes the gate. Exits 1 if the gate refuses."""
    return api.promote(
        name, version, data=data, dry_run=dry_run, force=force, reason=reason, **configuration(words)
    )


@_command(display.of_rollback)
def rollback(name: ModelName, reason: Reason = None, dry_run: DryRun = False) -> Result:
    """Restore the previous champion."""
    return api.rollback(name, reason=reason, dry_run=dry_run)


@_command(display.of_models)
def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: every model.")] = None,
) -> Result:
    """List registered versions, with their aliases, tagger versions and scores."""
    return api.models(name)


@_command(display.of_services)
def up(
    dashboard_port: Annotated[int, typer.Option(help="The port of Ray's dashboard and jobs server.")] = 8265,
    mlflow_port: Annotated[int, typer.Option(help="The port of MLflow's UI.")] = 5000,
) -> Result:
    """Start a local Ray head and the MLflow UI, on loopback."""
    return api.up(dashboard_port, mlflow_port)


@_command(display.of_down)
def down() -> Result:
    """Stop the processes that `up` started, and no others."""
    return api.down()


def main(arguments: Sequence[str] | None = None) -> None:
    from ..cluster.local import restore_home

    restore_home()
    try:
        require_one_data(sys.argv[1:] if arguments is None else arguments)
        with logging_to_stderr():
            app(arguments, prog_name="gradetune")
    except GradetuneError as error:
        print(f"error: {error}" if error.exit_code != 130 else error, file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception as error:
        if not (told := full_disk(error) or (isinstance(error, OSError) and first_line(error))):
            raise
        print(f"error: {told}", file=sys.stderr)
        sys.stdout = None  # or Python would try its unwritten output again as it ends
        sys.exit(1)
