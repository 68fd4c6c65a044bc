"""What a trial is asked to do, and what it leaves in its folder. Nothing here imports torch."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter

from ..config.schema import Config
from ..data.splits import TrainingData
from ..errors import InputError
from ..evaluation.effects import Effect
from ..modeling.calibration import Calibration
from ..records import FrozenModel, Record
from ..storage import Folder

TEST_SCORES = "scores.json"
"""Written last, so it marks a winner's grader as whole."""

Coefficients = tuple[float, float, float]
State = Literal["running", "complete", "pruned", "failed"]


class Epoch(FrozenModel):
    number: int
    losses: dict[str, float]
    value: float | None = None
    """The objective on validation. None in a refit, which has no validation."""
    metrics: dict[str, float] = Field(default_factory=dict)
    seconds: float = 0.0


class Fit(FrozenModel):
    """What validation chose at one epoch."""

    RETIRED: ClassVar[tuple[str, ...]] = ("fold_losses",)
    epoch: int
    value: float
    coefficients: Coefficients
    calibration: Calibration
    predictions: tuple[int, ...]
    logits: tuple[tuple[float, ...], ...] = ()
    """With the memory's evidence. Older studies have them only if they averaged their trials."""
    cut_points: tuple[float, ...] = ()
    missed_by_flags: float | None = None
    """With defences: the share of the made-up tricks that get no flag, out of fold."""


class Selection(Record):
    """The trials whose members make a grader, the lead first, and what validation chose for their blend."""

    FILE: ClassVar[str] = "average.json"
    RETIRED: ClassVar[tuple[str, ...]] = ("refits",)
    trials: tuple[int, ...]
    fit: Fit
    metrics: dict[str, float]
    weights: tuple[float, ...] = ()
    """For known questions. A lone member has none."""
    new_weights: tuple[float, ...] = ()
    steps: tuple[dict[str, float], ...] = ()
    """The validation metrics of the lead alone, and then with each further member."""

    @classmethod
    def of_one(cls, trial: "Trial") -> Self:
        assert trial.best
        metrics = trial.epochs[trial.best.epoch - 1].metrics
        return cls(trials=(trial.number,), fit=trial.best, metrics=metrics, steps=(metrics,))


class Progress(Record):
    """How far training has come. A checkpoint holds this beside the engine's state."""

    FILE: ClassVar[str] = "progress.json"
    step: int = 0
    epochs: tuple[Epoch, ...] = ()
    best: Fit | None = None
    loss_sums: tuple[float, ...] = ()
    """Over this epoch's steps so far: the loss, and then each of its `LossTerms`."""
    seconds: float = 0.0
    limits: dict[str, int] = Field(default_factory=dict)
    grading_seconds: float | None = None
    path: str = ""


class Screening(FrozenModel):
    """A head's scores so far, blended with the stack, out of fold on the training answers."""

    folds: int = 0
    log_loss: float = 0.0
    value: float | None = None
    """By `search.metric`."""
    seconds: float = 0.0
    """Its share of its round's."""


class Trial(Record):
    FILE: ClassVar[str] = "trial.json"
    number: int
    member: str = ""
    """The kind of member that it fits."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The settings that the search chose, by dotted key."""
    draws: dict[str, Any] = Field(default_factory=dict)
    """The same point as Optuna saw it."""
    baseline: bool = False
    is_control: bool = False
    """A head that others are compared with, and that is never pruned."""
    base: int | None = None
    """The trial whose frozen model's outputs it reads."""
    screening: Screening | None = None
    """Of a head that is trained beside others, to be scored and not kept."""
    state: State = "running"
    reason: str = ""
    lost: bool = False
    """It failed for no known fault of its settings, so it keeps its checkpoint."""
    epochs: tuple[Epoch, ...] = ()
    best: Fit | None = None
    limits: dict[str, int] = Field(default_factory=dict)
    """The settings that it lowered to fit the study's time, by dotted key."""
    grading_seconds: float | None = None
    """How long its member takes to grade one answer."""
    path: str = ""
    """Which of the GPU's paths its network took, and why no faster one."""

    @property
    def out_of_time(self) -> bool:
        return self.state == "pruned" and bool(self.reason)

    @property
    def value(self) -> float | None:
        return self.best.value if self.best and self.state != "failed" else None

    def log_loss(self, part: str) -> float:
        """At its best epoch, on `validation` or in `cross_validation`. Infinite if it has none."""
        metrics = self.epochs[self.best.epoch - 1].metrics if self.best and self.state != "failed" else {}
        return metrics.get(f"{part}.log_loss", math.inf)


class Measured(Record):
    """What the search of heads has found. It lies in the folder of the stack whose encoding they read."""

    FILE: ClassVar[str] = "heads.json"
    trials: int
    """How many heads had been screened."""
    best: dict[str, Any] | None = None
    """The settings of the head that is worth most to the blend. None if the measuring failed."""
    contrastive: dict[str, Any] | None = None
    """Likewise, among those with λ > 0."""
    model: str = ""
    answers: int = 0
    over_questions: bool = True
    effects: tuple[Effect, ...] = ()
    curves: tuple[Effect, ...] = ()
    """The head's, with one setting moved at a time."""


@dataclass(frozen=True)
class Job:
    """One training run. It names no file outside the study's storage, so any node can take it."""

    config: Config
    study: Folder
    folder: Folder
    member: str
    """The kind of member that it fits."""
    staged_model: Folder | None = None
    """The study's copy of a model that the user gave as a local folder."""
    candidates: tuple[Coefficients, ...] = ()
    """NSSC coefficients to choose from after each epoch. The first is kept unless clearly beaten."""
    exports: bool = True
    """Whether to write the best epoch's member. A trial whose winner will be refitted need not."""
    refit_of: Fit | None = None
    """Train on the validation answers too, up to this fit's epoch, and keep what it chose."""
    to_beat: float | None = None
    """The best value among the trials that have ended. An epoch below it cannot win, and is not exported."""
    deadline: float | None = None
    """By this `time.time()` it must have ended, with time left to grade `answers_to_grade`."""
    answers_to_grade: float = 0.0
    is_optional: bool = False
    """The study can register a grader without it."""
    has_fallback: bool = False
    """A faster model can take its place."""
    base: "Job | None" = None
    """The job whose frozen model's outputs it reads."""
    neighbours: int = 1
    """How many trials, this one included, write to the storage at once."""
    continues: Path | None = None
    """The folder of a member whose network this goes on training, in place of a pretrained one."""

    def seconds_left(self, grading_seconds: float) -> float:
        return (self.deadline or math.inf) - time.time() - grading_seconds * self.answers_to_grade

    def trial(self) -> Trial:
        trial = Trial.read(self.folder)
        if trial is None:
            raise InputError(
                f"A node of the cluster cannot see {self.folder}. Set cluster.storage to a shared path "
                "or an s3:// URI that every node can read and write."
            )
        return trial

    @property
    def label(self) -> str:
        return f"{'The refit of trial' if self.refit_of else 'Trial'} {self.trial().number}"

    def data(self) -> TrainingData:
        data = read_training_data(self.study)
        return data.merged() if self.refit_of else data

    def export(self, epoch: int) -> Folder:
        return self.folder / "graders" / f"epoch-{epoch}"


def write_training_data(study: Folder, data: TrainingData) -> None:
    study.write("training.json", TypeAdapter(TrainingData).dump_python(data, mode="json"))
    read_training_data.cache_clear()


@lru_cache(maxsize=1)
def read_training_data(study: Folder) -> TrainingData:
    return TypeAdapter(TrainingData).validate_python(study.read("training.json"))
