"""Updating a registered grader."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, merge_settings, parse_config
from ..data.sources import TEXTS, read_corpus
from ..errors import InputError
from ..updating.new_answers import NewAnswers
from ..updating.parent import Parent
from .grading import keys_outside


def update(
    model: str,
    data: str | Path,
    *,
    minutes: float | None = None,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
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
    own = parent.training.config.data
    kept = {"data.html": parent.spec.html, "data.ways": own.ways, "data.test_share": own.test_share}
    reading = parse_config(kept | merge_settings(config, settings)).data
    corpus = read_corpus(data, reading, ("student_answer",) if parent.known else TEXTS)
    new = NewAnswers.of(corpus, parent, reading)
    from ..updating.update import run_update
    from .reporting import attach_report

    outcome = run_update(parent, new, minutes and began + 60 * minutes)
    attach_report(outcome["name"], outcome["version"], None)
    return outcome
