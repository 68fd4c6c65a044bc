"""A sweep's folder: its cells, its data, and a study for each run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from ..cluster.layout import Capacity, lay_out
from ..config.loading import Settings, with_overrides
from ..config.schema import ClusterConfig, Config
from ..config.sweep import SweepConfig
from ..data.splits import shuffled
from ..errors import InputError
from ..planning.sizing import Sizing, chosen_settings, model_corners
from ..records import Record
from ..registry.packaging import code_version
from ..storage import Folder
from ..training.records import read_training_data
from ..training.stacking import folds
from ..tuning.experiment import Experiment
from ..tuning.study import Study, StudyDescription, read_failure, read_test_answers, write_failure
from .grid import Cell, registered_name

SEARCH_SEED = 2**31
"""None of the sweep's seeds, so that the luck which made a trial win is not counted again."""
State = Literal["waiting", "running", "complete", "failed"]


class ReadyCell(Cell):
    parameters: dict[str, int]
    """Of each model that it may train, of which there are several only if its search draws them."""
    revisions: dict[str, str]
    sizing: Sizing | None
    sizes: dict[str, int] = Field(default={})
    """As a study's."""


class SweepDescription(Record):
    FILE: ClassVar[str] = "sweep.json"
    id: str
    name: str
    settings: SweepConfig
    cells: list[ReadyCell]
    fingerprints: dict[str, str]
    """Of each data set, by its label, in the order of the folders under `data/`."""
    staged_models: dict[str, str]


class Run(NamedTuple):
    cell: int
    seed: int | None
    """None for the cell's search."""
    fold: int | None = None
    """Of the training answers, which this run holds out and is tested on."""

    @property
    def key(self) -> str:
        return f"{self.cell:03d}-{self.name.replace(' ', '-')}"

    @property
    def name(self) -> str:
        return (
            "search"
            if self.seed is None
            else f"seed {self.seed}" + f" fold {self.fold}" * (self.fold is not None)
        )


class Sweep(Experiment[Study]):
    KIND, FOLDER = "sweep", "sweeps"

    def __init__(self, folder: Folder, description: SweepDescription) -> None:
        self.folder, self._stored = folder, description
        self.description: SweepDescription = description
        self._studies: dict[Run, Study] = {}
        self._complete: set[Run] = set()

    @classmethod
    def open(cls, folder: Folder) -> Self | None:
        description = SweepDescription.read(folder)
        return cls(folder, description) if description else None

    @property
    def command(self) -> str:
        return "sweep"

    @property
    def config(self) -> Config:
        return self.cells[0].config

    def studies(self) -> list[Study]:
        return [study for run in self.runs() if (study := self.study(run))]

    def hub_models(self) -> dict[str, str]:
        cells = (self.cells[run.cell] for run in self.unfinished())
        return {name: commit for cell in cells for name, commit in cell.revisions.items()}

    @property
    def cells(self) -> list[ReadyCell]:
        return self.description.cells

    def runs(self, cell: int | None = None) -> Iterator[Run]:
        """Searches first, then seed by seed, so that a sweep cut short has something of each cell."""
        settings = self.description.settings
        for seed in (None, *settings.seeds):
            for number, one in enumerate(self.cells):
                # No seed changes the CPU stack, so it runs once.
                has_seed = (
                    one.searches if seed is None else not one.is_cpu_stack or seed == min(settings.seeds)
                )
                if cell in (None, number) and has_seed:
                    folds = range(0 if seed is None else one.fold_runs(settings))
                    yield from (Run(number, seed, fold) for fold in (None, *folds))

    def label(self, run: Run) -> str:
        """With those labels only that tell the sweep's cells apart."""
        own = self.cells[run.cell].labels
        labels = [label for axis, label in own.items() if any(c.labels[axis] != label for c in self.cells)]
        return ", ".join([*labels, run.name])

    def data_folder(self, label: str) -> Folder:
        return self.folder / "data" / str(list(self.description.fingerprints).index(label))

    def run_folder(self, run: Run) -> Folder:
        return self.folder / "runs" / run.key

    def study(self, run: Run) -> Study | None:
        """None until the run has begun."""
        if run not in self._studies and (study := Study.open(self.run_folder(run))):
            labels = self.cells[run.cell].labels | {"id": self.description.id}
            study.label, study.tags = self.label(run), {f"sweep.{key}": text for key, text in labels.items()}
            self._studies.setdefault(run, study)
        return self._studies.get(run)

    def state(self, run: Run) -> State:
        if run in self._complete:
            return "complete"
        if self.failure(run):
            return "failed"
        if (study := self.study(run)) is None:
            return "waiting"
        if not study.is_finished():
            return "running"
        self._complete.add(run)
        return "complete"

    def failure(self, run: Run) -> str | None:
        if study := self.study(run):
            return study.failure()
        search = Run(run.cell, None)
        search_failed = run != search and self.cells[run.cell].searches and self.failure(search)
        return read_failure(self.run_folder(run)) or ("Its search failed." if search_failed else None)

    def unfinished(self) -> list[Run]:
        """The runs that wait or run, or that a resume tries again."""
        return [
            run for run in self.runs() if self.state(run) in ("waiting", "running") or self._is_retried(run)
        ]

    def has_work(self) -> bool:
        return bool(self.unfinished())

    def progress(self) -> tuple[int, int | None, str]:
        runs = [*self.runs()]
        return len(runs) - len(self.unfinished()), len(runs), "runs"

    def reopen(self) -> None:
        if self.description != self._stored:
            self._stored = self.description.write(self.folder)
        for run in self.runs():
            if study := self.study(run):
                study.save() if self._is_settled(run) else study.reopen()
            if read_failure(self.run_folder(run)):
                write_failure(self.run_folder(run), None)
        self._complete.clear()

    def _is_retried(self, run: Run) -> bool:
        """A resume tries again what was stopped from outside, or lost with a node, but not bad settings."""
        study = self.study(run)
        return bool(
            read_failure(self.run_folder(run)) or (study and not self._is_settled(run) and study.retryable())
        )

    def _is_settled(self, run: Run) -> bool:
        """Once seeds train with a search's best settings, those must stay its best."""
        return run.seed is None and any(self.study(other) for other in self.runs(run.cell) if other != run)

    def nominal_cluster(self, number: int, capacity: Capacity) -> ClusterConfig:
        """The resources of a cell's trials, unless its search draws others."""
        cell = self.cells[number]
        config = cell.config
        for corner in reversed(model_corners(cell.config)):
            with suppress(InputError):
                config = with_overrides(corner, chosen_settings(corner, cell.sizing))
        at_once = self.description.settings.concurrency or config.search.concurrency
        return lay_out(config.cluster, capacity, at_once, None)[0]

    def best_settings(self, cell: int) -> Settings | None:
        """What a cell's search found, once it has ended."""
        search = Run(cell, None)
        if not self.cells[cell].searches or self.state(search) != "complete":
            return None
        study = self.study(search)
        return study.params(winner) if study and (winner := study.winner()) else None

    def below(self, cell: int) -> list[int]:
        """The smaller sizes that search on the same data and variant, the largest of them first."""
        own = self.cells[cell]
        smaller = [
            (max(other.parameters.values()), number)
            for number, other in enumerate(self.cells)
            if other.searches
            and (other.data, other.variant, other.config.method) == (own.data, own.variant, own.config.method)
            and max(other.parameters.values()) < max(own.parameters.values())
        ]
        return [number for _, number in sorted(smaller, reverse=True)]

    def needs(self, run: Run) -> list[Run]:
        """The searches that must end before the run can begin."""
        if run.seed is None:
            return [Run(cell, None) for cell in self.below(run.cell)]
        return [Run(run.cell, None)] if self.cells[run.cell].searches else []

    def begin(self, run: Run) -> Study:
        about, cell, start = self.description, self.cells[run.cell], None
        if run.seed is None:
            config = with_overrides(cell.config, {"train.seed": SEARCH_SEED})
            start = next((s for s in map(self.best_settings, self.below(run.cell)) if s is not None), None)
        else:
            one = {"search.space": {}, "search.trials": 1, "search.minutes": None, "train.seed": run.seed}
            config = with_overrides(cell.config, (self.best_settings(run.cell) or {}) | one)
        description = StudyDescription(
            id=f"{about.id}-{run.key}",
            name=registered_name(about.name, cell, self.cells),
            command="tune" if run.seed is None else "train",
            config=config,
            data_fingerprint=about.fingerprints[cell.data],
            code_version=code_version(),
            revisions=cell.revisions,
            staged_models=about.staged_models,
            sweep=about.id,
            sizes=cell.sizes,
            start=start,
        )
        data, test = (
            read_training_data(self.data_folder(cell.data)),
            read_test_answers(self.data_folder(cell.data)),
        )
        if run.fold is not None:
            answers = shuffled(data.train)
            is_held = (folds(answers, 0)[0] == run.fold).tolist()
            test = [replace(a, split="test") for a, held in zip(answers, is_held, strict=True) if held]
            data = replace(data, train=[a for a, held in zip(answers, is_held, strict=True) if not held])
        Study.write(self.run_folder(run), description, data, test, cell.sizing)
        study = self.study(run)
        assert study is not None
        return study
