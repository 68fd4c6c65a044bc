"""The report on a registered version."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, merge_settings, parse_config, with_overrides
from ..config.presets import backbones
from ..config.schema import Config
from ..data.answers import Answer, fingerprint
from ..data.frames import Data
from ..data.sources import read_corpus
from ..errors import GradetuneError, InputError, first_line
from ..evaluation.predictions import Predictions
from ..evaluation.probes import probe_results
from ..evaluation.recorded_grades import RecordedGrades
from ..grader.spec import GraderSpec
from ..registry.evidence import rows_to_judge_by
from ..registry.learnt import learnt_by
from ..registry.models import REPORT_TAG, link_report, located, uri_of, version_at
from ..registry.store import client, fetched, reaching_mlflow, shown
from ..reports.held_out import held_out, nssc_baseline, promises
from ..reports.study import report_data, study_page
from ..signals.questions import QuestionIndex
from ..storage import scratch_folder
from ..tuning.experiment import checked_name
from ..tuning.registration import NoStudy, Origin
from .evaluation import groups, rated, require_on_scale
from .frames import takes_frames
from .grading import Grader
from .output import PAGES, check_output, writing

log = logging.getLogger(__name__)


@takes_frames
def report(
    name: str,
    output: str | Path | None = None,
    *,
    version: int | str = "latest",
    data: Data | None = None,
    by: Sequence[str] | str = (),
    second_rater: str | None = None,
    nssc: bool = True,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write an HTML page on a `version` of the model `name` to `output`, and log it to MLflow.

    Returns the page's figures. `data` replaces the study's test split; `by` and `second_rater` name its
    columns, as in `evaluate`. `nssc` runs the NSSC baseline, whose encoder is the setting `model.name`.
    """
    given, resolved = merge_settings(None, settings), parse_config(merge_settings(config, settings))
    free = ("cluster.storage", "model.name", *["data."] * (data is not None))
    if idle := [key for key in given if not key.startswith(free)]:
        raise InputError(
            f"{', '.join(idle)}: a report takes only cluster.storage, model.name for the NSSC baseline's "
            "encoder, and data.* with --data."
        )
    if data is None and (by or second_rater):
        raise InputError(
            "--by and --second-rater need --data: a study keeps none of its file's other columns."
        )
    output = str(output or f"{checked_name(name)}-report.html")
    check_output(output, data, resolved.data.questions, suffixes=PAGES)
    try:
        origin = Origin.find(name, version, resolved.cluster.storage)
    except NoStudy:
        if data is not None or (attached := _attached(name, version, output)) is None:
            raise
        return attached
    if data is None:
        answers, columns, other = origin.test_answers(), dict[str, list[str]](), None
    else:
        html, features = origin.study.config.data.html, GraderSpec.load(located(origin.uri)[0]).columns
        reading = with_overrides(
            resolved, {"data.html": given.get("data.html", html), "data.features": features}
        )
        answers, columns, other = _other_data(origin, data, reading, by, second_rater)
    content = _content(origin, answers, given.get("model.name"), nssc, columns, other)
    page = study_page(content)
    with writing(output) as file:
        file.write_bytes(page.encode(errors="replace"))
    return content | {"output": output, "artifact": _log(origin, content, page)}


def attach_report(name: str, version: int | str, storage: str | None) -> None:
    """Give a version its report in MLflow, unless it has one. The version stands even if this fails."""
    try:
        origin = Origin.find(name, version, storage)
        if REPORT_TAG not in origin.version.tags and origin.recorded_grades():
            _log(origin, _content(origin, origin.test_answers(), None, False, {}, None), None)
    except GradetuneError as error:
        log.warning("Version %s has no report yet. %s", version, error)


def _attached(name: str, version: int | str, output: str) -> dict[str, Any] | None:
    """The report that MLflow has of a version whose study is gone."""
    with reaching_mlflow():
        found = version_at(client(), uri_of(name, version))
        if not (page := found.tags.get(REPORT_TAG)):
            return None
        log.info("The study is gone, so this is the report that was attached to the version.")
        with fetched(page.rpartition("/")[0]) as folder, writing(output) as file:
            shutil.copyfile(folder / "report.html", file)
            return dict(json.loads((folder / "report.json").read_bytes())) | {
                "output": output,
                "artifact": None,
            }


def _content(
    origin: Origin,
    answers: Sequence[Answer],
    encoder: str | None,
    nssc: bool,
    columns: Mapping[str, Sequence[str]],
    other: Mapping[str, Any] | None,
) -> dict[str, Any]:
    training, config = origin.study.data(), origin.study.config
    record = None if other else origin.recorded_grades()
    if record is None:
        log.info("Grading %d answers with %s.", len(answers), origin.uri)
        record = RecordedGrades.make(Grader.load(origin.uri), answers, training.train)
    baseline, missing = None, "It was left out. `gradetune report` runs it, unless --no-nssc is given."
    if nssc and answers:
        log.info("Running the NSSC baseline.")
        try:
            baseline = nssc_baseline(
                training, answers, encoder or backbones(config).small, config.search.metric
            )
        except InputError as error:
            if encoder:
                raise
            missing = str(error)
    graded = Predictions.of(answers, record.test, training.scale)
    tolerance, trained_on = config.grade.tolerance, training.merged() if origin.study.refits else training
    known = QuestionIndex.load(located(origin.uri)[0]) if origin.parent else QuestionIndex(trained_on.train)
    as_read = replace(graded, answers=[known.recognise(answer, quietly=True).answer for answer in answers])
    return report_data(
        origin,
        held_out(graded, record.test, baseline, columns, tolerance) if answers else None,
        probe_results(record.probes, record.probe_marks, training.scale),
        promises=promises(record, as_read, known.questions, tolerance),
        tolerance=tolerance,
        doubtful_share=record.doubtful_share,
        other_data=other,
        nssc_missing=None if baseline else missing,
    )


def _other_data(
    origin: Origin, data: str | Path, config: Config, by: Sequence[str] | str, second_rater: str | None
) -> tuple[list[Answer], dict[str, list[str]], dict[str, Any]]:
    """The answers that the version has not seen, their groups, and what the page says of their source."""
    training, corpus = origin.study.data(), read_corpus(data, config.data).graded()
    answers = rated(corpus, second_rater, config.data)
    learnt = learnt_by(origin.version) if origin.parent else QuestionIndex.of(training.merged().train)
    offered = rows_to_judge_by(answers)
    if not (rows := [row for row in offered if not learnt.has_seen(answers[row])]):
        raise InputError(
            f"{origin.uri} trained on all the answers of {data}. Give others, or leave out --data."
        )
    kept = [answers[row] for row in rows]
    kept = [answer if answer.split.startswith("test") else replace(answer, split="test") for answer in kept]
    require_on_scale(kept, training.scale, second_rater)
    columns = {header: [cells[row] for row in rows] for header, cells in groups(corpus, by).items()}
    source = {"name": corpus.name, "fingerprint": fingerprint(kept), "left_out": len(offered) - len(rows)}
    return kept, columns, source


def _log(origin: Origin, content: dict[str, Any], page: str | None) -> str | None:
    """Where MLflow has the page. Someone who may only read the registry still gets the file."""
    if not origin.study.config.gate.keep_answers:
        held = content["held_out"] and content["held_out"] | {"worst_errors": None}
        probes = {k: p | {"examples": []} if p["quotes"] else p for k, p in content["probes"].items()}
        content = content | {"held_out": held, "probes": probes}
        page = None
    page = page or study_page(content)
    other, run_id = content["other_data"], origin.version.run_id
    path = f"reports/version-{content['version']}" + (f"-on-{other['fingerprint']}" if other else "")
    try:
        with scratch_folder() as scratch:
            (scratch / "report.html").write_bytes(page.encode(errors="replace"))
            (scratch / "report.json").write_text(json.dumps(content, allow_nan=False))
            (mlflow := client()).log_artifacts(run_id, str(scratch), path)
        if not other:
            link_report(mlflow, origin.version, f"{path}/report.html")
    except Exception as error:
        log.warning("The report could not be logged to MLflow (%s).", shown(first_line(error)))
        return None
    return f"runs:/{run_id}/{path}/report.html"
