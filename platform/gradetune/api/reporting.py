"""The report on a registered version."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, merge_settings, parse_config, with_overrides
from ..config.schema import SMALL_ENCODER, Config
from ..data.answers import Answer, fingerprint
from ..data.sources import read_corpus
from ..errors import InputError, first_line
from ..evaluation.predictions import Predictions
from ..evaluation.probes import QUOTING, probe_results
from ..evaluation.recorded_grades import RecordedGrades
from ..registry.evidence import row_hash, rows_to_judge_by
from ..registry.store import client, shown
from ..reports.held_out import held_out, nssc_baseline, promises
from ..reports.study import report_data, study_page
from ..storage import scratch_folder
from ..tuning.experiment import checked_name
from ..tuning.registration import Origin
from ..tuning.study import read_test_answers
from .evaluation import groups, rated, require_on_scale
from .grading import Grader
from .output import PAGES, check_output, writing

log = logging.getLogger(__name__)


def report(
    name: str,
    output: str | Path | None = None,
    *,
    version: int | str = "latest",
    data: str | Path | None = None,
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
    origin = Origin.find(name, version, resolved.cluster.storage)
    training = origin.study.data()
    if data is None:
        answers, columns, other = read_test_answers(origin.study.folder), dict[str, list[str]](), None
    else:
        reading = with_overrides(
            resolved, {"data.html": given.get("data.html", origin.study.config.data.html)}
        )
        answers, columns, other = _other_data(origin, data, reading, by, second_rater)
    record = None if other else origin.recorded_grades()
    if record is None:
        log.info("Grading %d answers with %s.", len(answers), origin.uri)
        record = RecordedGrades.make(Grader.load(origin.uri), answers, training.train)
    baseline, missing = None, "It was left out on request."
    if nssc and answers:
        log.info("Running the NSSC baseline.")
        try:
            encoder = given.get("model.name", SMALL_ENCODER)
            baseline = nssc_baseline(training, answers, encoder, origin.study.config.search.metric)
        except InputError as error:
            if "model.name" in given:
                raise
            missing = str(error)
    graded = Predictions.of(answers, record.test, training.scale)
    tolerance = origin.study.config.grade.tolerance
    content = report_data(
        origin,
        held_out(graded, record.test, baseline, columns, tolerance) if answers else None,
        probe_results(record.probes, record.probe_marks, training.scale),
        promises=promises(record, graded, training, origin.study.refits, tolerance),
        tolerance=tolerance,
        other_data=other,
        nssc_missing=None if baseline else missing,
    )
    page = study_page(content)
    with writing(output) as file:
        file.write_bytes(page.encode(errors="replace"))
    return content | {"output": output, "artifact": _log(origin, content, page)}


def _other_data(
    origin: Origin, data: str | Path, config: Config, by: Sequence[str] | str, second_rater: str | None
) -> tuple[list[Answer], dict[str, list[str]], dict[str, Any]]:
    """The answers that the version has not seen, their groups, and what the page says of their source."""
    training, corpus = origin.study.data(), read_corpus(data, config.data)
    answers, seen = rated(corpus, second_rater, config.data), {*map(row_hash, training.merged().train)}
    offered = rows_to_judge_by(answers)
    if not (rows := [row for row in offered if row_hash(answers[row]) not in seen]):
        raise InputError(
            f"{origin.uri} trained on all the answers of {data}. Give others, or leave out --data."
        )
    kept = [answers[row] for row in rows]
    kept = [answer if answer.split.startswith("test") else replace(answer, split="test") for answer in kept]
    require_on_scale(kept, training.scale, second_rater)
    columns = {header: [cells[row] for row in rows] for header, cells in groups(corpus, by).items()}
    source = {"name": corpus.name, "fingerprint": fingerprint(kept), "left_out": len(offered) - len(rows)}
    return kept, columns, source


def _log(origin: Origin, content: dict[str, Any], page: str) -> str | None:
    """Where MLflow has the page. Someone who may only read the registry still gets the file."""
    if not origin.study.config.gate.keep_answers:
        held = content["held_out"] and content["held_out"] | {"worst_errors": None}
        probes = {k: p | {"examples": []} if k in QUOTING else p for k, p in content["probes"].items()}
        content = content | {"held_out": held, "probes": probes}
        page = study_page(content)
    other, run_id = content["other_data"], origin.version.run_id
    path = f"reports/version-{content['version']}" + (f"-on-{other['fingerprint']}" if other else "")
    try:
        with scratch_folder() as scratch:
            (scratch / "report.html").write_bytes(page.encode(errors="replace"))
            (scratch / "report.json").write_text(json.dumps(content, allow_nan=False))
            client().log_artifacts(run_id, str(scratch), path)
    except Exception as error:
        log.warning("The report could not be logged to MLflow (%s).", shown(first_line(error)))
        return None
    return f"runs:/{run_id}/{path}/report.html"
