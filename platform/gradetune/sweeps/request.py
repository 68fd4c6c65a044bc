"""From what a user asks for to a sweep: a new one, or the one to resume."""

import logging
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from ..cluster.layout import Capacity, described, lay_out
from ..config.loading import corners, merge_settings, parse_config, settings_of, with_overrides
from ..config.presets import backbones
from ..config.schema import ClusterConfig
from ..errors import InputError
from ..modeling.pretrained import is_hub_id
from ..planning.shapes import read_shape
from ..planning.sizing import Sizing, cluster_hardware, left_to_plan
from ..registry.store import reaching_mlflow
from ..training.validation import Validation
from ..tuning.experiment import new_identity
from ..tuning.mlflow_sync import MlflowSync
from ..tuning.new_study import can_fetch
from ..tuning.registration import register_winner
from ..tuning.request import Request, StudyRequest
from ..tuning.resuming import FREE_OF_CLUSTER, differences, refuse_changes
from ..tuning.staging import model_sizes, pinned_revisions, stage_models
from ..tuning.study import data_fingerprint, write_answers
from ..tuning.study_data import StudyData
from .grid import Cell, Grid, default_name, read_section, without_sweep
from .ledger import Ledger
from .record import ReadyCell, Run, Sweep, SweepDescription
from .summary import REGISTERED, summarise

if TYPE_CHECKING:
    from .searcher import SweepSearcher

log = logging.getLogger(__name__)
_FREE_OF_SWEEP = ("seeds", "gpu_hours", "concurrency", "published", "gpu_hour_price")
CPU_STACK = "CPU stack"
_AS_THE_SIZES = (
    "data.",
    "defence.",
    "search.metric",
    "search.validation",
    "cluster.storage",
    "cluster.max_failures",
)
_FREE = (*(f"sweep.{key}" for key in _FREE_OF_SWEEP), *FREE_OF_CLUSTER)


class SweepRequest(Request[Sweep]):
    @cached_property
    def grid(self) -> Grid:
        return Grid.read(self.source, None, self.name, self.overrides)

    @cached_property
    def data(self) -> dict[str, StudyData]:
        sets: dict[str, StudyData] = {}
        for cell in self.grid.cells:
            if cell.data not in sets:
                sets[cell.data] = StudyData.read(cell.config)
            Validation(sets[cell.data].training, cell.config.search)  # each cell may have its own metric
        return sets

    @property
    def cluster(self) -> ClusterConfig:
        return self.grid.cells[0].config.cluster

    def check_data(self) -> None:
        log.info("The sweep has %d cells, on %s.", len(self.grid.cells), ", ".join(self.data))

    def begin(self, capacity: Capacity, identity: str | None = None) -> Sweep:
        grid, cells, problems = self.grid, [], []
        shape_of, hardware_of = cache(read_shape), {}
        for cell in [*grid.cells, *self._cpu_stacks(capacity)]:
            config = with_overrides(cell.config, self.data[cell.data].settings(cell.given))
            sizing = None
            try:
                revisions = pinned_revisions(config)
                lay_out(config.cluster, capacity, None, None)
                wish = config.method, config.cluster.gpus_per_worker, config.cluster.auto, config.train.auto
                if wish not in hardware_of:
                    hardware_of[wish] = cluster_hardware(config, capacity)
                if hardware := hardware_of[wish]:
                    config = left_to_plan(config, cell.given)
                    sizing = Sizing.measure(config, self.data[cell.data].training, hardware, None)
                names = corners(config, "model.name")
                parameters = {name: shape_of(name, config.model.revision).parameters for name in names}
            except InputError as error:
                problems.append(str(error))
                continue
            known = {
                "config": config,
                "parameters": parameters,
                "revisions": revisions,
                "sizing": sizing,
                "sizes": model_sizes(config),
            }
            cells.append(ReadyCell(**dict(cell) | known))
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems)))
        identity = identity or new_identity()
        folder = Sweep.folders(cells[0].config.cluster.storage) / grid.name / identity
        description = SweepDescription(
            id=identity,
            name=grid.name,
            settings=grid.settings,
            cells=cells,
            fingerprints=self._fingerprints(),
            staged_models=stage_models([cell.config for cell in cells], folder / "models"),
        )
        sweep = Sweep(folder, description)
        for label, data in self.data.items():
            write_answers(sweep.data_folder(label), data.training, data.test)
        description.write(folder)  # last, so that a sweep which was cut short here does not exist
        return sweep

    def _cpu_stacks(self, capacity: Capacity) -> Iterator[Cell]:
        """For each data set, the grader that needs no GPU. Unless asked, only beside sizes from a hub."""
        grid, wanted = self.grid, self.grid.settings.cpu_stack
        if wanted is None:
            models = {cell.config.model.name or "" for cell in grid.cells}
            wanted = len(models) > 1 and any(map(is_hub_id, models)) and not grid.settings.published
        for label, like in {cell.data: cell.config for cell in grid.cells[::-1] if wanted}.items():
            facts = self.data[label].settings(())
            model = backbones(with_overrides(like, facts)).frozen[0]
            shared = {key: value for key, value in settings_of(like).items() if key.startswith(_AS_THE_SIZES)}
            own = {
                "method": "stack",
                "model.name": model,
                "tagger.reference": "closest",
                "cluster.gpus_per_worker": 0,
            }
            own["cluster.cpus_per_worker"] = (
                max(capacity.cpus // capacity.gpus, 1) if capacity.gpus else like.cluster.cpus_per_worker
            )
            if can_fetch(model):
                config = StudyRequest("train", shared, None, None, own).with_defaults(False, quietly=True)
                labels = {"model": CPU_STACK, "data": label, "variant": "base"}
                yield Cell(**labels, config=config, given=(), searches=False, is_cpu_stack=True)

    def find(self) -> Sweep:
        config, name = self.source, self.name
        base = merge_settings(config, None)
        storage = parse_config(without_sweep(base | self.overrides))
        if config is None and name is None:
            raise InputError("Give the sweep's CONFIG, or its --name.")
        named = read_section(base, self.overrides if config else {})
        return Sweep.latest(name or default_name(config, named), "sweep", storage.cluster.storage)

    def apply(self, sweep: Sweep) -> None:
        about = sweep.description
        if self.source is None:
            fixed = {*_FREE, "cluster.storage"}
            differing = [f"{key} is given without CONFIG" for key in self.overrides if key not in fixed]
            asked = about.settings if differing else read_section({}, self.overrides)
            free = [{key: self.overrides[key] for key in FREE_OF_CLUSTER if key in self.overrides}]
            free *= sum(not cell.is_cpu_stack for cell in about.cells)
        else:
            differing, asked = self._differences(sweep), self.grid.settings
            free = [
                {key: settings_of(cell.config)[key] for key in FREE_OF_CLUSTER if key in cell.given}
                for cell in self.grid.cells
            ]
        free += [{} for cell in about.cells if cell.is_cpu_stack]
        changes = {key: getattr(asked, key) for key in _FREE_OF_SWEEP if key in asked.model_fields_set}
        if not set(changes.get("seeds", about.settings.seeds)) >= set(about.settings.seeds):
            differing.append(f"sweep.seeds was {list(about.settings.seeds)}, and can only grow")
        refuse_changes(sweep, differing, _FREE)
        cells = [
            cell.model_copy(update={"config": with_overrides(cell.config, own)})
            for cell, own in zip(about.cells, free, strict=True)
        ]
        sweep.description = about.model_copy(
            update={"settings": about.settings.model_copy(update=changes), "cells": cells}
        )
        for run in sweep.runs():
            if free[run.cell] and sweep.state(run) != "complete" and (study := sweep.study(run)):
                study.change(config=with_overrides(study.config, free[run.cell]))

    def announce(self, sweep: Sweep, capacity: Capacity) -> None:
        left, ledger, budget = sweep.unfinished(), Ledger(sweep), sweep.description.settings.gpu_hours
        cells = dict.fromkeys(run.cell for run in left)
        sizes = [
            (sweep.cells[cell].model, described(sweep.nominal_cluster(cell, capacity))) for cell in cells
        ]
        log.info(
            "%s: %d of %d runs to go, in %s.", sweep.title, len(left), len([*sweep.runs()]), sweep.folder
        )
        for size in dict.fromkeys(sizes):
            log.info("%s: each trial has %s.", *size)
        if needed := sum(map(ledger.still_needed, left)):
            log.info("They take an estimated %.3g GPU-hours, or fewer if trials are pruned.", needed)
        if budget is not None and needed > budget - ledger.total().gpu_hours:
            log.warning(
                "That is more than is left of sweep.gpu_hours=%g, so later seeds may be left out.", budget
            )

    def searcher(self, sweep: Sweep, capacity: Capacity) -> "SweepSearcher":
        from .searcher import SweepSearcher

        return SweepSearcher(sweep, capacity)

    def register(self, sweep: Sweep, mlflow: MlflowSync) -> dict[str, Any]:
        summary, registered = summarise(sweep), sweep.folder.read(REGISTERED) or {}
        with reaching_mlflow("`--report` shows the results without it."):
            mlflow.sync(sweep.studies(), "KILLED")
        for winner in summary["winners"]:
            study = sweep.study(run := Run(winner["cell"], winner["seed"]))
            assert study is not None
            winner["model_uri"] = registered[run.key] = register_winner(study, mlflow)["model_uri"]
            sweep.folder.write(REGISTERED, registered)
        return summary

    def _differences(self, sweep: Sweep) -> list[str]:
        about = sweep.description
        cells = [cell for cell in about.cells if not cell.is_cpu_stack]
        if [cell.labels for cell in self.grid.cells] != [cell.labels for cell in cells]:
            return ["it had other models, data sets or variants"]
        if self.grid.settings.folds != about.settings.folds:
            return [f"sweep.folds was {about.settings.folds}"]
        differing = dict.fromkeys(
            difference
            for asked, stored in zip(self.grid.cells, cells, strict=True)
            for difference in differences(
                asked.config,
                stored.config,
                {*asked.given, *stored.given}.difference(FREE_OF_CLUSTER),
                stored.config.model.name in about.staged_models,
            )
        )
        return [*differing] or ["the data had other answers"] * (self._fingerprints() != about.fingerprints)

    def _fingerprints(self) -> dict[str, str]:
        return {label: data_fingerprint(data.training, data.test) for label, data in self.data.items()}
