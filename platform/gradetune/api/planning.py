"""What a study or a sweep would run, and what that needs."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..cluster.layout import Capacity, Nodes
from ..config import presets
from ..config.loading import ConfigSource, flatten, merge_settings, with_overrides
from ..config.schema import Config
from ..config.search import TOTAL_MINUTES
from ..data.frames import Data
from ..data.sources import local_path
from ..errors import InputError
from ..members.base import DataSize, Speeds
from ..planning.forecast import Item, forecast, hardware_for, sizing_for
from ..planning.hardware import Hardware, look_at_node
from ..planning.sizing import left_to_plan, model_corners
from ..planning.workload import recorded, stated
from ..sweeps.grid import Cell, Grid, is_sweep
from ..sweeps.power import ASSUMPTION, detectable_accuracy
from ..training.defences import made_up_count
from ..tuning.new_study import is_narrowed
from ..tuning.placement import Placer
from ..tuning.plan import ROUND, Plan, answers_to_test, data_size, make_plan, most_pairs
from ..tuning.request import StudyRequest
from ..tuning.simulation import Scheduled, gpu_seconds, simulate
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
    items = asked.items(asked.gpus)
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
    result["assumptions"] += [ASSUMPTION] * asked.is_sweep
    return result | asked.schedule(
        capacity, hardware, result["parts"] if capacity.gpus or asked.is_sweep else []
    )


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

    @property
    def gpus(self) -> int:
        """Of the hardware that is named, found on this machine or assumed."""
        return hardware_for(self._grid.cells[0].config if self.is_sweep else self._request.config)[0].gpus

    @cached_property
    def _grid(self) -> Grid:
        return Grid.read(self.config, self.data, None, self.settings)

    @cached_property
    def _request(self) -> StudyRequest:
        """One model with no search is what `train` runs."""
        trains = is_narrowed(self.given) and not any(key.startswith("search.") for key in self.given)
        return StudyRequest("train" if trains else "tune", self.config, self.data, None, self.settings)

    @cached_property
    def _studies(self) -> dict[int, tuple[Config, StudyData | None]]:
        return {}

    def _study(self, gpus: int) -> tuple[Config, StudyData | None]:
        """Its config, and its data unless counts that are stated or recorded can stand in."""
        if gpus not in self._studies:
            request, data = self._request, None
            source = (
                request.config.data.source or (presets.ON_GPUS if gpus else presets.ON_CPUS)["data.source"]
            )
            if source == "sample" or local_path(source).exists():
                data = request.data or StudyData.read(with_overrides(request.config, {"data.source": source}))
            elif not (stated(request.config) or recorded(source)):
                with suppress(InputError):  # the forecast says what to do without it
                    data = request.data
            self._studies[gpus] = request.resolved(data, gpus, lambda _: True, quietly=True), data
        return self._studies[gpus]

    def items(self, gpus: int) -> list[Item]:
        """The trials of the searched method, by model."""
        items = []
        if self.is_sweep:
            for cell in self._grid.cells:
                corners, part = model_corners(left_to_plan(cell.config, cell.given)), _part(cell)
                for number, corner in enumerate(corners):
                    seeds = (
                        len(self._grid.settings.seeds)
                        * (1 + cell.fold_runs(self._grid.settings))
                        * (number == 0)
                    )
                    items.append(Item(cell.model, corner, cell.searches / len(corners), seeds, part))
            return items
        study = left_to_plan(self._study(gpus)[0], self._request.given)
        for number, corner in enumerate(corners := model_corners(study)):
            label = f"{corner.model.name}{' with LoRA' * corner.model.lora}"
            refits = self._request.command == "tune" and study.search.refit and number == 0
            items.append(Item(label, corner, 1 / len(corners), int(refits)))
        for model in study.search.larger_models[-1:]:  # the pairs and a refit, at the costliest size
            runs = 2 * most_pairs(study.search.trials or sys.maxsize) + 1
            items.append(
                Item(model, with_overrides(study, {"model.name": model, "model.revision": None}), 0, runs)
            )
        return items

    def schedule(self, capacity: Capacity, hardware: Hardware, parts: list[Row]) -> Row:
        """The tasks in their order. `parts` are the forecast's, which times a sweep's networks on GPUs."""
        on_gpus = capacity.gpus > 0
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
                for row in parts * on_gpus
                for _ in range(row["trials"])
            ]
            sizes = {
                cell.data: row["tokens"]
                for cell in self._grid.cells
                for row in parts
                if row["part"] == _part(cell)
            }
            found = {data: detectable_accuracy(own, self._grid.settings) for data, own in sizes.items()}
            return about | {"tasks": tasks, "seconds": None, "detectable_accuracy": found}
        planned = self.study_plan(capacity, hardware)
        schedule, tasks = simulate(planned), []
        for task, start, seconds in _with_rounds_joined(schedule):
            named = {"name": task.name, "member": task.member or None, "model": task.model or None}
            devices = task.devices or (1 if on_gpus else capacity.cpus)
            tasks.append(named | {"start": round(start), "seconds": round(seconds), "devices": devices})
        end = max(one.start + one.seconds for one in schedule)
        busy = gpu_seconds(schedule) / end / capacity.gpus if on_gpus else None
        return about | {"tasks": tasks, "seconds": round(end), "gpus_busy": busy}

    def study_plan(self, capacity: Capacity, hardware: Hardware) -> Plan:
        (config, data), sizing = self._study(capacity.gpus), None
        if capacity.gpus and config.method == "diffcl":
            sizing = sizing_for(config := left_to_plan(config, self._request.given), hardware)
        placer: Placer | None = Placer(config, capacity, sizing)
        if not (placer and placer.place(config, is_quick=True, has_model=True)):
            placer = None  # the forecast, or the doctor's step, says what does not fit
        cpus = placer.of_one_device.cpus_per_worker if placer else capacity.cpus
        speeds = Speeds.of(model_sizes(config), capacity.gpus > 0, cpus or 1)
        test = answers_to_test(config, data.training, data.test, speeds) if data else []
        size = data_size(config, data.training, test) if data else _size_without_data(config)
        return make_plan(config, size, speeds, self._request.command == "tune", placer=placer)


def _part(cell: Cell) -> str:
    return f"{cell.data}, {cell.variant}"


def _with_rounds_joined(schedule: Sequence[Scheduled]) -> Iterator[Scheduled]:
    """All rounds of heads are shown as one task."""
    rounds = [one for one in schedule if one.task.step == "heads"]
    for one in schedule:
        if one.task.step != "heads":
            yield one
        elif one is rounds[0]:
            task = replace(one.task, name=f"{len(rounds) * ROUND} DiffCL heads")
            yield Scheduled(task, one.start, sum(own.seconds for own in rounds))


def _size_without_data(config: Config) -> DataSize:
    """A reference is taken to be as long as an answer, and the test as large as validation."""
    known = stated(config) or recorded(config.data.source or "")
    assert known  # or the forecast would have refused
    made_up, question = made_up_count(known.answers, config.defence), max(known.prefix - known.suffix, 0)
    return DataSize(
        known.answers, known.held_out, made_up, 2 * known.suffix, question, known.held_out + made_up
    )
