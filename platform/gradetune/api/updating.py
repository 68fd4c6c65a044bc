"""Updating a registered grader."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config
from ..config.schema import DataConfig
from ..data.frames import Data
from ..data.headers import named
from ..data.questions import MOVABLE
from ..data.sources import TEXTS, open_source, read_corpus
from ..errors import InputError
from ..updating.new_answers import NewAnswers
from ..updating.parent import Parent
from .frames import takes_frames
from .grading import keys_outside

_KEPT = ("ways", "test_share", "ungraded", "decimal", "reference_separator", "split_names")


@takes_frames
def update(
    model: str,
    data: Data,
    *,
    minutes: float | None = None,
    config: ConfigSource = None,
    settings: Overrides = None,
) -> dict[str, Any]:
    """Register a challenger that is the version `model` after learning from the graded answers of `data`.

    No search is run. `minutes` also trains its networks further, and is the most that the call should take.
    Returns the new `version`, what was learnt and `left_out`, and its test scores `against_parent`.
    """
    began = time.time()
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes is a number above 0 (got {minutes}). Leave it out to train no network.")
    if fixed := keys_outside(["data"], settings):
        raise InputError(
            f"{', '.join(fixed)}: an update keeps its parent's settings. Only data.* applies here; to "
            "change the rest, run `gradetune tune`."
        )
    parent = Parent.of(str(model))
    reading = _reading(parent, data, merge_settings(config, settings))
    corpus = read_corpus(data, reading, ("student_answer",) if parent.known.questions else TEXTS)
    new = NewAnswers.of(corpus, parent, reading)
    from ..updating.update import run_update
    from .reporting import attach_report

    outcome = run_update(parent, new, minutes and began + 60 * minutes)
    attach_report(outcome["name"], outcome["version"], None)
    return outcome


def _reading(parent: Parent, data: str | Path, given: Mapping[str, Any]) -> DataConfig:
    """Cells mean what they did to the parent, and so do those of its headers that this data has."""
    own = parent.training.config.data
    kept = {"data.html": parent.spec.html, "data.features": parent.spec.columns} | {
        f"data.{key}": getattr(own, key) for key in _KEPT
    }
    columns = own.columns.model_dump()
    if any(columns.values()) or own.raters:
        answers_alone = dict.fromkeys(columns, "") | {"student_answer": columns["student_answer"]}
        plain = {f"data.columns.{column}": header for column, header in answers_alone.items()}
        with open_source(data, parse_config(plain | dict(given) | {"data.questions": None}).data) as source:
            headers = source.columns
        elsewhere = (*MOVABLE, "id") if given.get("data.questions") else ()
        columns = {c: h for c, h in columns.items() if not h or c in elsewhere or named(h, headers)}
        if own.raters and "data.columns.grade" not in given and any(named(h, headers) for h in own.raters):
            kept["data.raters"] = own.raters
    if "data.raters" in given:
        columns.pop("grade", None)
    return parse_config(kept | {f"data.columns.{c}": h for c, h in columns.items()} | dict(given)).data
