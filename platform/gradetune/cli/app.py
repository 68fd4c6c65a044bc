"""The commands. Each parses its arguments, calls one function and prints."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from ..api import services, studies
from ..errors import GradetuneError
from . import display, sweeps
from .options import Data, DataOption, Json, Model, Name, Output, Resume, Words, configuration
from .streams import emit_json, emit_rows, logging_to_stderr, only_results_on_stdout

app = typer.Typer(
    help="Find the best grader of students' short answers, and register it for production.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


_PREDICTOR = "models:/NAME@ALIAS, models:/NAME/VERSION, a grader's folder, nssc, or a file of predictions."
ModelName = Annotated[str, typer.Argument(metavar="NAME", help="Of the registered model.")]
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


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def check(data: Data, words: Words = None, as_json: Json = False) -> None:
    """Show what is read from DATA: columns, splits, grades, tags, and what will hurt."""
    from ..api import inspection

    with only_results_on_stdout():
        result = inspection.check(data, **configuration(words))
    emit_json(result) if as_json else display.of_check(result)


@app.command()
def tag(data: Data, words: Words = None, output: Output = None, as_json: Json = False) -> None:
    """Add each answer's similarity, [DIFFn] tag, coverage and negation consistency."""
    from ..api.inspection import tagging

    emit_rows(tagging(data, output, **configuration(words)), output, as_json)


@app.command()
def train(
    words: Words = None,
    data: DataOption = None,
    name: Name = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Train one grader with the given settings, and register it."""
    with only_results_on_stdout():
        result = studies.train(data=data, name=name, resume=resume, **configuration(words))
    emit_json(result) if as_json else display.of_study(result)


@app.command()
def tune(
    words: Words = None,
    data: DataOption = None,
    name: Name = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Search for the best grader, and register it as the challenger."""
    with only_results_on_stdout():
        result = studies.tune(data=data, name=name, resume=resume, **configuration(words))
    emit_json(result) if as_json else display.of_study(result)


@app.command()
def grade(
    model: Model,
    data: Data,
    words: Words = None,
    output: Output = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Grade on Ray's workers, with Ray Data.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add each answer's predicted grade, confidence and need of review."""
    from ..api.grading import grading

    emit_rows(grading(model, data, output, cluster=cluster, **configuration(words)), output, as_json)


app.add_typer(sweeps.commands)


@app.command()
def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_PREDICTOR)],
    data: Data,
    words: Words = None,
    by: By = None,
    second_rater: SecondRater = None,
    probes: Annotated[bool, typer.Option(help="Try answers that deserve no top marks.")] = True,
    as_json: Json = False,
) -> None:
    """Score a grader on each split of DATA, with 95% intervals."""
    from ..api import evaluation

    with only_results_on_stdout():
        result = evaluation.evaluate(
            model, data, by=by or (), second_rater=second_rater, probes=probes, **configuration(words)
        )
    emit_json(result) if as_json else display.of_evaluation(result)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_PREDICTOR)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same. Differences are B less A.")],
    data: Data,
    words: Words = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="A table of the answers on which they differ."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare two graders on the same answers, with paired 95% intervals."""
    from ..api import evaluation

    with only_results_on_stdout():
        result = evaluation.compare(a, b, data, output, **configuration(words))
    emit_json(result) if as_json else display.of_comparison(result)


@app.command()
def report(
    name: ModelName,
    words: Words = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: NAME-report.html.")
    ] = None,
    version: Annotated[
        str, typer.Option("--version", metavar="VERSION", help="A number, or an alias: champion.")
    ] = "latest",
    data: HeldOut = None,
    by: By = None,
    second_rater: SecondRater = None,
    nssc: Annotated[bool, typer.Option(help="Run the NSSC baseline, which needs a sentence encoder.")] = True,
    as_json: Json = False,
) -> None:
    """Write the evidence on a version and its study as one HTML page, and log it to MLflow."""
    from ..api import reporting

    with only_results_on_stdout():
        result = reporting.report(
            name,
            output,
            version=version,
            data=data,
            by=by or (),
            second_rater=second_rater,
            nssc=nssc,
            **configuration(words),
        )
    emit_json(result) if as_json else display.of_report(result)


@app.command()
def promote(
    name: ModelName,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="A number, or an alias: challenger.")],
    words: Words = None,
    data: HeldOut = None,
    dry_run: DryRun = False,
    force: Annotated[bool, typer.Option("--force", help="Overrule the gate. Needs --reason.")] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Make a version the champion if it passes the gate. Exits 1 if the gate refuses."""
    from ..api import promotion

    with only_results_on_stdout():
        result = promotion.promote(
            name, version, data=data, dry_run=dry_run, force=force, reason=reason, **configuration(words)
        )
    emit_json(result) if as_json else display.of_promotion(result)
    raise typer.Exit(int(result["decision"] == "refused"))


@app.command()
def rollback(name: ModelName, reason: Reason = None, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Restore the previous champion."""
    from ..api import promotion

    with only_results_on_stdout():
        result = promotion.rollback(name, reason=reason, dry_run=dry_run)
    emit_json(result) if as_json else display.of_rollback(result)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: every model.")] = None,
    as_json: Json = False,
) -> None:
    """List registered versions, with their aliases, tagger versions and scores."""
    from ..api import promotion

    with only_results_on_stdout():
        result = promotion.models(name)
    emit_json(result) if as_json else display.of_models(result)


@app.command()
def up(
    dashboard_port: Annotated[int, typer.Option(help="Of Ray's dashboard and jobs server.")] = 8265,
    mlflow_port: Annotated[int, typer.Option(help="Of MLflow's UI.")] = 5000,
    as_json: Json = False,
) -> None:
    """Start a local Ray head and the MLflow UI, on loopback."""
    with only_results_on_stdout():
        result = services.up(dashboard_port, mlflow_port)
    emit_json(result) if as_json else display.of_services(result)


@app.command()
def down(as_json: Json = False) -> None:
    """End what `up` started, and nothing else."""
    result = services.down()
    emit_json(result) if as_json else print("Stopped." if result["processes_ended"] else "Nothing was up.")


def main(arguments: Sequence[str] | None = None) -> None:
    from ..cluster.local import restore_home

    restore_home()
    try:
        with logging_to_stderr():
            app(arguments, prog_name="gradetune")
    except GradetuneError as error:
        print(f"error: {error}" if error.exit_code != 130 else error, file=sys.stderr)
        sys.exit(error.exit_code)
