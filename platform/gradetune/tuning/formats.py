"""Studies that earlier releases stored, read into today's shape. No other code knows that they differ."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ..config.schema import Config
from ..evaluation.recorded_grades import RecordedGrades
from ..grader.review import HeldOutGrades
from ..grader.spec import HELD_OUT
from ..members import learner_of
from ..members.cross_validation import read_out_of_fold
from ..modeling.batch import Array
from ..storage import Folder
from ..training.records import Job, Trial


def _without_later_safeguards(config: Any) -> Any:
    """A study that began before there were defences goes on without them."""
    if not isinstance(config, dict) or "defence" in config:
        return config
    return config | {
        "defence": {"enabled": False},
        "grade": config.get("grade", {}) | {"guarantee": False},
        "gate": config.get("gate", {}) | {"max_fooled": None},
    }


StoredConfig = Annotated[Config, BeforeValidator(_without_later_safeguards)]


def with_member(trial: Trial, config: Config) -> Trial:
    """A trial did not name its kind, and one that set the method also held constants that it never read."""
    if trial.member:
        return trial
    params = trial.params
    if "method" in params:
        params = {key: params[key] for key in ("method", "model.name")}
    return trial.model_copy(
        update={"member": learner_of(params.get("method", config.method)).kind, "params": params}
    )


def out_of_fold_logits(job: Job) -> tuple[Array, Array] | None:
    """They were kept only behind the export's promise, where any validation answers came first."""
    if (found := read_out_of_fold(job.folder)) or HELD_OUT not in job.export(1).names():
        return found
    with job.export(1).reading(lambda name: name == HELD_OUT) as path:
        stored = HeldOutGrades.load(path / HELD_OUT)
    first = len(job.data().validation) * bool(job.config.search.stack and job.config.search.refit)
    known, new = (stored.logits[stored.is_new == side][first:] for side in (False, True))
    return known, new if np.size(new) else known


def recorded_grades(winner_folder: Folder, last_job: Folder) -> RecordedGrades | None:
    """They were kept in the folder of the lead's last job."""
    return RecordedGrades.read(winner_folder) or RecordedGrades.read(last_job)
