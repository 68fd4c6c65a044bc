"""What a study or a sweep would run, and what that needs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from ..cluster.layout import Capacity, Nodes, lay_out
from ..config import presets
from ..config.loading import ConfigSource, flatten, merge_settings, with_overrides
from ..config.schema import Config
from ..config.search import TOTAL_MINUTES
from ..data.frames import Data
from ..data.sources import local_path
from ..errors import InputError
from ..members import LEARNERS
from ..members.base import DataSize, Speeds
from ..planning.forecast import Item, forecast, hardware_for
from ..planning.hardware import look_at_node
from ..planning.sizing import left_to_plan, model_corners
from ..planning.workload import recorded, stated
from ..sweeps.grid import Grid, is_sweep
from ..training.defences import made_up_count
from ..tuning.new_study import is_narrowed
from ..tuning.plan import ROUND, Plan, answers_to_test, data_size, make_plan
from ..tuning.request import StudyRequest
from ..tuning.scheduler import Scheduled, simulate
from ..tuning.staging import model_sizes
from ..tuning.study_data import StudyData
from .frames import takes_frames

Row = dict[str, Any]


@takes_frames
def plan(
    config: ConfigSource = None,
    *,
    data: Data | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
) -> dict[str, Any]:
    """Estimate the tasks of a study or a sweep, and their memory and time on GPUs. It needs no GPU or Ray.

    Returns what `gradetune plan --json` prints. A model that does not fit has `fits` false, and a `remedy`.
    """
    asked = Asked.of(config, data, settings, minutes)
    items = asked.items(on_gpus=True)
    result, hardware = forecast(items, asked.is_sweep, asked.gpu_hours), hardware_for(items[0].config)[0]
    cluster = items[0].config.cluster
    # Who names no model and no hardware asks what `tune` would do here.
    is_here = not (
        asked.is_sweep or is_narrowed(asked.given) or cluster.hardware or cluster.nodes or look_at_node()
    )
    if is_here or cluster.gpus_per_worker == 0:
        capacity = Capacity([Nodes(len(os.sched_getaffinity(0)), 0)])
    else:
        capacity = Capacity([Nodes(8 * hardware.gpus_per_node, hardware.gpus_per_node, hardware.nodes)])
    return result | asked.schedule(capacity, result["parts"] if capacity.gpus else [])


@dataclass(frozen=True)
class Asked:
    """The study or the sweep that `plan` and `doctor` are asked about. Nothing is downloaded for it."""

    config: ConfigSource
    data: str | Path | None
    settings: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        config: ConfigSource,
        data: str | Path | None,
        settings: Mapping[str, Any] | None,
        minutes: float | None,
    ) -> Self:
        return cls(
            config, data, flatten(settings or {}) | ({} if minutes is None else {TOTAL_MINUTES: minutes})
        )

    @cached_property
    def given(self) -> dict[str, Any]:
        return merge_settings(self.config, None) | dict(self.settings)

    @property
    def is_sweep(self) -> bool:
        return is_sweep(self.given)

    @property
    def gpu_hours(self) -> float | None:
        return self._grid.settings.gpu_hours if self.is_sweep else None

    @cached_property
    def _grid(self) -> Grid:
        return Grid.read(self.config, self.data, None, self.settings)

    @cached_property
    def _request(self) -> StudyRequest:
        """One model with no search is what `train` runs."""
        trains = is_narrowed(self.given) and not any(key.startswith("search.") for key in self.given)
        return StudyRequest("train" if trains else "tune", self.config, self.data, None, self.settings)

    @cached_property
    def _studies(self) -> dict[bool, tuple[Config, StudyData | None]]:
        return {}

    def _study(self, on_gpus: bool) -> tuple[Config, StudyData | None]:
        """Its config, and its data unless counts that are stated or recorded can stand in."""
        if on_gpus not in self._studies:
            request, data = self._request, None
            source = (
                request.config.data.source or (presets.ON_GPUS if on_gpus else presets.ON_CPUS)["data.source"]
            )
            if source == "sample" or local_path(source).exists():
                data = request.data or StudyData.read(with_overrides(request.config, {"data.source": source}))
            elif not (stated(request.config) or recorded(source)):
                with suppress(InputError):  # the forecast says what to do without it
                    data = request.data
            self._studies[on_gpus] = request.resolved(data, on_gpus, lambda _: True, quietly=True), data
        return self._studies[on_gpus]

    def items(self, on_gpus: bool) -> list[Item]:
        """The trials of the searched method, by model."""
        items = []
        if self.is_sweep:
            for cell in self._grid.cells:
                corners, part = (
                    model_corners(left_to_plan(cell.config, cell.given)),
                    f"{cell.data}, {cell.variant}",
                )
                for number, corner in enumerate(corners):
                    seeds = len(self._grid.settings.seeds) * (number == 0)
                    items.append(Item(cell.model, corner, cell.searches / len(corners), seeds, part))
            return items
        study = left_to_plan(self._study(on_gpus)[0], self._request.given)
        for number, corner in enumerate(corners := model_corners(study)):
            label = f"{corner.model.name}{' with LoRA' * corner.model.lora}"
            refits = self._request.command == "tune" and study.search.refit and number == 0
            items.append(Item(label, corner, 1 / len(corners), int(refits)))
        return items

    def schedule(self, capacity: Capacity, parts: list[Row]) -> Row:
        """The tasks in their order. `parts` are the forecast's, which times networks on GPUs."""
        on_gpus, rows = capacity.gpus > 0, {row["name"]: row for row in reversed(parts)}
        about = {"device": "gpu" if on_gpus else "cpu", "devices": capacity.gpus or capacity.cpus}
        if self.is_sweep:
            tasks = [
                {
                    "name": f"{row['label']}, {row['part']}",
                    "member": None,
                    "model": row["name"],
                    "start": None,
                }
                | {"seconds": 3600 * (row["hours_per_trial"] or 0), "devices": row["gpus_per_trial"]}
                for row in parts
                for _ in range(row["trials"])
            ]
            return about | {"tasks": tasks, "seconds": None}
        config, data = self._study(on_gpus)
        cluster, at_once = config.cluster, max((row["trials_at_once"] for row in parts), default=0)
        with suppress(InputError):  # the forecast, or the doctor's step, says what does not fit
            cluster, fitting = lay_out(cluster, capacity, config.search.concurrency, config.search.trials)
            at_once = at_once or fitting
        cpus = capacity.cpus // max(at_once, 1) // cluster.workers or 1
        speeds = Speeds.of(model_sizes(config), on_gpus, cpus)
        test = answers_to_test(config, data.training, data.test, speeds) if data else []
        size = data_size(config, data.training, test) if data else _size_without_data(config)
        planned = _as_forecast(make_plan(config, size, speeds, self._request.command == "tune"), rows)
        tasks = []
        for task, start, seconds in _with_rounds_joined(simulate(planned, max(at_once, 1))):
            gpus = (
                1
                if task.runs_alone
                else rows.get(task.model or config.model.name, {}).get("gpus_per_trial", 1)
            )
            own = gpus if on_gpus else capacity.cpus if task.runs_alone else cpus * cluster.workers
            named = {"name": task.name, "member": task.member or None, "model": task.model or None}
            tasks.append(named | {"start": round(start), "seconds": round(seconds), "devices": own})
        return about | {"tasks": tasks, "seconds": max(task["start"] + task["seconds"] for task in tasks)}


def _with_rounds_joined(schedule: Sequence[Scheduled]) -> Iterator[Scheduled]:
    """All rounds of heads are shown as one task."""
    for are_rounds, alike in groupby(schedule, lambda one: one.task.step == "heads"):
        own = list(alike)
        if are_rounds:
            task = replace(own[0].task, name=f"{len(own) * ROUND} DiffCL heads")
            own = [Scheduled(task, own[0].start, sum(one.seconds for one in own))]
        yield from own


def _size_without_data(config: Config) -> DataSize:
    """A reference is taken to be as long as an answer, and the test as large as validation."""
    known = stated(config) or recorded(config.data.source or "")
    assert known  # or the forecast would have refused
    made_up, question = made_up_count(known.answers, config.defence), max(known.prefix - known.suffix, 0)
    return DataSize(
        known.answers, known.held_out, made_up, 2 * known.suffix, question, known.held_out + made_up
    )


def _as_forecast(plan: Plan, rows: Mapping[str, Row]) -> Plan:
    def timed(task: Any) -> Any:
        hours = task and LEARNERS[task.member].distributed and rows.get(task.model, {}).get("hours_per_trial")
        return replace(task, cost=task.cost._replace(passes=3600 * hours, least=0)) if hours else task

    return replace(plan, trials=[*map(timed, plan.trials)], drawn=timed(plan.drawn))
