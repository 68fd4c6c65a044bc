"""Which study's task Tune runs next. They are packed onto the cluster within the sweep's budget."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ray.tune import Callback

from ..cluster.layout import Capacity, waiting_for_a_node
from ..config.schema import ClusterConfig
from ..errors import InputError
from ..tuning.searcher import ExperimentSearcher, StudySearcher
from ..tuning.study import Study, write_failure
from ..tuning.trainable import Result, TuneTask
from .ledger import Ledger
from .record import Run, Sweep

log = logging.getLogger(__name__)
_WHOLE = 1 + 1e-9
_POLL_SECONDS = 2


def admits(share: float, running: Sequence[float], waiting: Sequence[float]) -> bool:
    """Whether a task may start, ahead of those that wait.

    It may pass a wider one only if the narrow ones, together, still leave that one its room. Else
    each GPU that came free would go to a narrow task, and the wide one would wait until the end.
    """
    return share + sum(running) <= _WHOLE and all(
        wide + share + sum(other for other in running if other < wide) <= _WHOLE
        for wide in waiting
        if wide > share
    )


class _Offer(NamedTuple):
    """A task that a run's searcher has handed out."""

    run: Run
    number: str
    config: dict[str, Any]
    cluster: ClusterConfig


class SweepSearcher(ExperimentSearcher):
    def __init__(self, sweep: Sweep, capacity: Capacity) -> None:
        super().__init__()
        self.sweep, self.capacity, self.ledger = sweep, capacity, Ledger(sweep)
        self.searchers: dict[Run, StudySearcher] = {}
        self._begun: list[StudySearcher] = []
        self._limit = sweep.description.settings.concurrency
        self._todo = sweep.unfinished()
        self._usual = {run.cell: sweep.nominal_cluster(run.cell, capacity) for run in self._todo}
        # Tune keeps a finished actor's GPU for the next task, on what may be the one node for a wide trial.
        widths = {cluster.workers for cluster in self._usual.values() if cluster.gpus_per_worker}
        self.reuses_actors = len(widths) < 2 or sum(kind.number for kind in capacity.nodes if kind.gpus) < 2
        rank = {seed: place for place, seed in enumerate((None, *sweep.description.settings.seeds))}
        # Within a seed the widest trials go first, and narrow ones then fill the gaps.
        self._todo.sort(key=lambda run: (rank[run.seed], -self._share(self._usual[run.cell])))
        self._held: dict[Run, _Offer] = {}
        self._running: dict[str, _Offer] = {}
        self._offers, self._next_look = 0, 0.0

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """None makes Tune ask again later. Little can change until something has ended."""
        offer = None
        if not self.should_stop() and time.monotonic() >= self._next_look:
            widths = {one.cluster.workers for one in self._running.values()} - {1}
            unplaced = max(widths & waiting_for_a_node(), default=0) if widths else 0
            if (offer := self._next(unplaced)) is None:
                self._next_look = time.monotonic() + _POLL_SECONDS if unplaced else math.inf
        if offer is None:
            return None if self._running else self.FINISHED
        self._running[trial_id] = offer
        return offer.config

    def on_trial_complete(self, trial_id: str, result: Result | None = None, error: bool = False) -> None:
        offer, self._next_look = self._running.pop(trial_id), 0.0
        self.ledger.close(trial_id)
        searcher = self.searchers[offer.run]
        searcher.on_trial_complete(offer.number, result, error)
        if searcher.failure and (held := self._held.pop(offer.run, None)):
            searcher.withdraw(held.number)

    def on_start(self, trial_id: str) -> None:
        if offer := self._running.get(trial_id):
            self.ledger.open(trial_id, offer.run, offer.cluster)

    def begun(self) -> list[StudySearcher]:
        return list(self._begun)

    def study_of(self, trial_id: str) -> Study:
        return self.searchers[self._running[trial_id].run].study

    def callbacks(self) -> list[Callback]:
        return [CostCallback(self)]

    def should_stop(self) -> bool:
        budget = self.sweep.description.settings.gpu_hours
        return self.interrupted or (budget is not None and self.ledger.total().gpu_hours >= budget)

    def save_clocks(self) -> None:
        self.ledger.save()
        super().save_clocks()

    def _next(self, unplaced: int) -> _Offer | None:
        """Work that has begun comes before new runs. A run that ends may free others, so look again then.

        While a trial of `unplaced` workers waits for room on one node, no narrower one may take that room.
        """
        running = [self._share(offer.cluster) for offer in self._running.values()]
        waiting: list[float] = []

        def fits(cluster: ClusterConfig) -> bool:
            below_limit = self._limit is None or len(running) < self._limit
            return (
                below_limit and cluster.workers >= unplaced and admits(self._share(cluster), running, waiting)
            )

        for run in [*self.searchers, *self._todo]:
            usual = self._usual[run.cell]
            if run not in self.searchers:
                if not self._may_begin(run):
                    continue
                if not fits(usual):
                    waiting.append(self._share(usual))
                    continue
                self._begin(run)
            # A search draws a trial only once it can start, to learn from all that ends before.
            idle = all(offer.run != run for offer in self._running.values())
            if run in self.searchers and run not in self._held and (idle or fits(usual)):
                self._ask(run)
            if run not in self.searchers:
                return self._next(unplaced)
            if run in self._held:
                if fits(self._held[run].cluster):
                    return self._held.pop(run)
                waiting.append(self._share(self._held[run].cluster))
        return None

    def _may_begin(self, run: Run) -> bool:
        for search in self.sweep.needs(run):
            has_ended = search not in self.searchers and search not in self._todo
            # A size can search without the one below, but its seeds need its own best settings.
            if not has_ended or (search.cell == run.cell and self.sweep.state(search) != "complete"):
                return False
        budget = self.sweep.description.settings.gpu_hours
        if budget is None or not self._usual[run.cell].gpus_per_worker:
            return True
        promised = sum(map(self.ledger.still_needed, [*self.searchers, run]))
        return self.ledger.total().gpu_hours + promised < budget

    def _begin(self, run: Run) -> None:
        self._todo.remove(run)
        try:
            study = self.sweep.study(run) or self.sweep.begin(run)
        except InputError as error:
            self._end(run, str(error))
            return
        usual = self._usual[run.cell]
        self.searchers[run] = StudySearcher(
            study, self.capacity, self._limit or round(1 / self._share(usual))
        )
        self._begun.append(self.searchers[run])

    def _ask(self, run: Run) -> None:
        searcher, number = self.searchers[run], str(self._offers)
        self._offers += 1
        config = searcher.suggest(number)
        if isinstance(config, dict):
            task: TuneTask = config["task"]
            cluster = task.job.config.cluster
            held = cluster if task.on_workers else cluster.model_copy(update={"workers": 1})
            self._held[run] = _Offer(run, number, config, held)
        elif config == self.FINISHED:
            del self.searchers[run]
            searcher.save_clocks()
            searcher.ended = True
            self._end(run, str(searcher.failure) if searcher.failure else None)

    def _end(self, run: Run, failure: str | None) -> None:
        if failure:
            log.warning("%s stopped. %s", self.sweep.label(run), failure)
            write_failure(self.sweep.run_folder(run), failure)
        with suppress(OSError):
            (self.sweep.run_folder(run) / "ray").remove()

    def _share(self, cluster: ClusterConfig) -> float:
        """How much of the cluster a trial takes, with each worker's CPUs and GPUs filled in."""
        room = self.capacity.workers(cluster.cpus_per_worker or 1, cluster.gpus_per_worker or 0)
        return cluster.workers / room


class CostCallback(Callback):
    """A task is charged from when its process is up, not while it waits for a node."""

    def __init__(self, searcher: SweepSearcher) -> None:
        self._searcher = searcher

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._searcher.on_start(trial.trial_id)
