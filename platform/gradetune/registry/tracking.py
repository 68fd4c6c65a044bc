"""Writing runs to MLflow, so that writing one again changes nothing."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..errors import InputError
from ..storage import state_folder
from .store import client, every_page, ignoring, tracking_uri

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
STUDY_TAG, _KEY_TAG, _EPOCH = "gradetune.study", "gradetune.run", "epoch"
_LONGEST_VALUE, _MOST_COLUMNS = 5000, 30
NOTE, _KIND = "mlflow.note.content", "mlflow.experimentKind"
_SHARED_VIEW, _VIEW_KEY = "mlflow.sharedViewState", "trials"
_VIEW = "[Show the trials with their searched settings and scores]"


class MlflowRun(NamedTuple):
    key: str
    """Identifies the run within its study."""
    name: str
    status: Status
    params: Mapping[str, Any]
    """MLflow cannot change a parameter, so each keeps the value that it was first sent with."""
    tags: Mapping[str, str]
    curves: Sequence[Mapping[str, float]] = ()
    """The metrics of each epoch."""
    metrics: Mapping[str, float] = {}


class View(NamedTuple):
    """What MLflow's table of runs should show."""

    columns: Sequence[str]
    """As MLflow's queries name them. The runs are sorted by the first, which also unfolds the child runs."""
    ascending: bool


@dataclass
class _Sent:
    id: str
    status: str
    params: set[str]
    tags: dict[str, str]
    metrics: dict[str, float]


class Tracker:
    """The runs of one study, in the experiment of its name."""

    def __init__(self, experiment: str, study: str, view: View | None = None) -> None:
        self._name, self._study, self._view = experiment, study, view
        self._sent: dict[str, _Sent] | None = None

    def log(self, run: MlflowRun, parent: str | None = None) -> str:
        """Send what MLflow lacks of a run, and return its id."""
        if self._sent is None:
            self._sent = self._connect()
        from mlflow.entities import Metric, Param, RunTag

        if run.key not in self._sent:
            identity = {STUDY_TAG: self._study, _KEY_TAG: run.key}
            identity |= {"mlflow.parentRunId": parent} if parent else {}
            created = self._client.create_run(self._experiment, tags=identity, run_name=run.name)
            self._sent[run.key] = _Sent(created.info.run_id, "RUNNING", set(), {}, {})
        sent, now = self._sent[run.key], int(time.time() * 1000)
        params = {key: _text(value) for key, value in run.params.items() if key not in sent.params}
        tags = {
            key: _text(value) for key, value in run.tags.items() if sent.tags.get(key, "") != _text(value)
        }
        metrics = {key: value for key, value in run.metrics.items() if sent.metrics.get(key) != value}
        points = [Metric(key, value, now, 0) for key, value in metrics.items()]
        for epoch in range(int(sent.metrics.get(_EPOCH, 0)) + 1, len(run.curves) + 1):
            points += [
                Metric(key, value, now, epoch)
                for key, value in {**run.curves[epoch - 1], _EPOCH: epoch}.items()
            ]
            metrics[_EPOCH] = epoch
        if points or params or tags:
            self._client.log_batch(
                sent.id,
                points,
                [Param(*p) for p in params.items()],
                [RunTag(*t) for t in tags.items()],
                synchronous=True,
            )
            sent.params.update(params)
            sent.tags.update(tags)
            sent.metrics.update(metrics)
        if sent.status not in (run.status, "FINISHED"):  # its results stand, whatever a later resume meets
            if run.status == "RUNNING":
                self._client.update_run(sent.id, "RUNNING")
            else:
                self._client.set_terminated(sent.id, run.status)
            sent.status = run.status
        return sent.id

    def _connect(self) -> dict[str, _Sent]:
        self._client = client()
        self._experiment = experiment_id(self._client, self._name)
        if self._view:
            self._describe(self._view)
        runs = every_page(
            self._client.search_runs, [self._experiment], f"tags.`{STUDY_TAG}` = '{self._study}'"
        )
        return {
            data.tags[_KEY_TAG]: _Sent(info.run_id, info.status, {*data.params}, data.tags, data.metrics)
            for info, data in ((run.info, run.data) for run in runs)
        }

    def _describe(self, view: View) -> None:
        """MLflow shows no setting or metric unasked, so the description links to a view that does."""
        tags = self._client.get_experiment(self._experiment).tags
        columns = view.columns[:_MOST_COLUMNS]
        state = {"selectedColumns": columns, "orderByKey": columns[0], "orderByAsc": view.ascending}
        self._client.set_experiment_tag(self._experiment, f"{_SHARED_VIEW}.{_VIEW_KEY}", json.dumps(state))
        if tags.get(NOTE, _VIEW).startswith(_VIEW):  # a user's own description stays
            note = f"{_VIEW}(#/experiments/{self._experiment}/runs?viewStateShareKey={_VIEW_KEY})"
            self._client.set_experiment_tag(self._experiment, NOTE, note)
        if _KIND not in tags:  # or its pages open on traces, of which there are none
            self._client.set_experiment_tag(self._experiment, _KIND, "custom_model_development")


def experiment_id(mlflow: Any, name: str) -> str:
    """Creates the experiment if need be."""
    if mlflow.get_experiment_by_name(name) is None:
        # A server has its own place for artifacts. A bare database would use ./mlruns, wherever that is.
        served = tracking_uri().startswith(("http:", "https:", "databricks"))
        artifacts = None if served else Path(str(state_folder(None, "artifacts")), name).as_uri()
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            return str(mlflow.create_experiment(name, artifacts))
    experiment = mlflow.get_experiment_by_name(name)
    if experiment.lifecycle_stage != "active":
        raise InputError(f"MLflow's experiment {name} was deleted. Restore it, or choose another --name.")
    return str(experiment.experiment_id)


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:_LONGEST_VALUE]
