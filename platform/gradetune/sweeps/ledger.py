"""What a sweep has spent, and what its runs are expected to."""

from contextlib import suppress
from statistics import mean
from time import monotonic
from typing import NamedTuple

from ..config.loading import with_overrides
from ..config.schema import ClusterConfig
from ..errors import InputError
from ..planning.sizing import model_corners
from ..planning.timing import trials_within
from .record import Run, Sweep

_FILE = "costs.json"


class DeviceHours(NamedTuple):
    gpu_hours: float = 0.0
    cpu_hours: float = 0.0

    def plus(self, cluster: ClusterConfig, seconds: float) -> "DeviceHours":
        hours = cluster.workers * seconds / 3600
        return DeviceHours(
            self.gpu_hours + hours * (cluster.gpus_per_worker or 0),
            self.cpu_hours + hours * (cluster.cpus_per_worker or 0),
        )


class Ledger:
    """Counts the time for which tasks hold their devices, over all resumes."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._ended = {key: DeviceHours(*cost) for key, cost in (sweep.folder.read(_FILE) or {}).items()}
        self._open: dict[str, tuple[Run, ClusterConfig, float]] = {}
        self._planned: dict[tuple[int, bool], float] = {}

    def open(self, task: str, run: Run, cluster: ClusterConfig) -> None:
        self._open.setdefault(task, (run, cluster, monotonic()))

    def close(self, task: str) -> None:
        if task in self._open:
            run, cluster, since = self._open.pop(task)
            self._ended[run.key] = self._ended.get(run.key, DeviceHours()).plus(cluster, monotonic() - since)

    def costs(self) -> dict[str, DeviceHours]:
        """By each run's key. Another thread may call this."""
        costs = dict(self._ended)
        for run, cluster, since in list(self._open.values()):
            costs[run.key] = costs.get(run.key, DeviceHours()).plus(cluster, monotonic() - since)
        return costs

    def total(self) -> DeviceHours:
        return DeviceHours(*map(sum, zip(*self.costs().values(), strict=True)))

    def save(self) -> None:
        self._sweep.folder.write(_FILE, self.costs())

    def still_needed(self, run: Run) -> float:
        """In GPU-hours: by the cell's finished seeds if it has any, else by the plan, else nothing."""
        sweep, costs = self._sweep, self.costs()
        alike = [r for r in sweep.runs(run.cell) if None not in (r.seed, run.seed) and r.key in costs]
        done = [costs[r.key].gpu_hours for r in alike if sweep.state(r) == "complete"]
        whole = mean(done) if done else self.planned(run)
        return max(whole - costs.get(run.key, DeviceHours()).gpu_hours, 0)

    def planned(self, run: Run) -> float:
        cell, key = self._sweep.cells[run.cell], (run.cell, run.seed is None)
        if key not in self._planned:
            self._planned[key], search = 0.0, cell.config.search
            if cell.sizing and cell.sizing.hardware.bf16_tflops:
                with suppress(InputError):
                    config = with_overrides(
                        model_corners(cell.config)[0], self._sweep.best_settings(run.cell) or {}
                    )
                    choice = cell.sizing.choice(config)
                    trials = 1 if run.seed is not None else trials_within(search, choice.seconds)
                    self._planned[key] = trials * choice.gpus * choice.seconds / 3600
        return self._planned[key]
