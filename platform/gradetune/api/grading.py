"""Grading and evaluating with any MODEL."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ..config.loading import Settings, build, gather
from ..config.schema import Config
from ..data.answers import Answer, Table
from ..data.scale import SEMEVAL, Scale, infer_scale, named_by
from ..data.sources import read_corpus
from ..errors import InputError
from ..evaluation.scores import evaluate_grader
from ..grader import grader
from ..grader.spec import SPEC
from ..registry.models import grader_folder, is_mlflow_uri
from ..registry.packaging import GRADER_PATH
from .inspection import ConfigSource
from .output import check_output, write_table

UNTRAINED = "nssc"


class Grader(grader.Grader):
    """A grader of short answers. `Grader.load("models:/NAME@challenger").grade(answers)`."""

    @classmethod
    def load(cls, model: str | Path) -> Self:
        """An MLflow URI, a grader's or an MLflow model's folder, or `nssc`, which needs no training."""
        if model == UNTRAINED:
            return cls.untrained(build({"method": "nssc"}), Scale.named(SEMEVAL[5]))
        folder = grader_folder(str(model)) if is_mlflow_uri(str(model)) else Path(model).expanduser()
        if not folder.is_dir():
            raise InputError(
                f"{model}: there is no folder {folder}. MODEL is models:/NAME@ALIAS, models:/NAME/VERSION, "
                "a grader's folder, or nssc."
            )
        return super().load(folder / GRADER_PATH if (folder / GRADER_PATH / SPEC).exists() else folder)


def grade(
    model: str | Path,
    data: str | Path,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> Table:
    """The input, row for row, with each answer's grade, confidence, need of review and signals."""
    given, resolved = _settings(model, config, settings)
    check_output(output, data)
    corpus = read_corpus(data, resolved.data)
    target = resolved.grade.target_accuracy if "grade.target_accuracy" in given else None
    graded = _load(model, resolved, corpus.answers).grade(corpus.answers, target)
    table = corpus.table.extended([one.columns() for one in graded])
    write_table(table, output, resolved.grade.escape_formulas)
    return table


def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Metrics for each split of the data, with 95% intervals and the negation slices."""
    _, resolved = _settings(model, config, settings)
    answers = read_corpus(data, resolved.data).answers
    loaded = _load(model, resolved, answers)
    return {
        "model": str(model),
        "tagger_version": loaded.tagger_version,
        "scale": list(loaded.scale.names),
        "splits": evaluate_grader(loaded, answers),
    }


def _settings(
    model: str | Path, config: ConfigSource, settings: Mapping[str, Any] | None
) -> tuple[Settings, Config]:
    given = gather(config, settings)
    if model == UNTRAINED:
        return given, build(given | {"method": "nssc"})
    resolved = build(given)
    if fixed := [key for key in gather(None, settings) if not key.startswith(("data.", "grade."))]:
        raise InputError(
            f"{', '.join(fixed)}: a trained grader keeps the settings that it was tested with. "
            "Only data.* and grade.* apply here; to change the rest, train a new one."
        )
    return given, resolved


def _load(model: str | Path, config: Config, answers: Sequence[Answer]) -> Grader:
    if model != UNTRAINED:
        return Grader.load(model)
    graded = [answer for answer in answers if answer.grade is not None]
    scale = named_by(config.data) or (infer_scale(graded, config.data) if graded else Scale.named(SEMEVAL[5]))
    return Grader.untrained(config, scale)
