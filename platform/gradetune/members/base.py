"""What every kind of member has: a stored description, a way to give logits, and a learner that fits it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..config.loading import Settings
from ..config.schema import Config
from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import TrainingData
from ..modeling.batch import Array, Batch
from ..modeling.outputs import Outputs
from ..modeling.pretrained import BACKBONE
from ..records import Record
from ..storage import link_or_copy
from ..training.records import Job, Progress

if TYPE_CHECKING:
    from ..modeling.entailment import FrozenEncoder
    from ..training.engine import StartEngine

_FLOPS_OF_A_CORE, _FLOPS_OF_A_GPU = 70e9, 50e12
"""What a plan assumes. The first was measured on an AMD EPYC with AVX2, and the second is an estimate."""
Copy = Callable[[Path, Path], object]
Epochs = Generator[tuple[Progress, bool], None, None]
"""The progress after each epoch, and whether that was the last."""


class Logits(NamedTuple):
    values: Array
    """[answers, levels]"""
    cut: NDArray[np.bool_] | bool = False
    """Whether each answer, or its reference, lost tokens to the length limit."""


class Member(ABC):
    """A fitted member, in memory."""

    READS_ENCODING: ClassVar[bool] = False

    @abstractmethod
    def logits(self, batch: Batch) -> Logits: ...

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_] | None:
        """Whether it has learnt from other answers to each one's question. None if it cannot tell."""
        return None


class MemberSpec(Record):
    """Everything about a member except its weights and tokenizer."""

    FILE: ClassVar[str] = "member.json"
    FILES: ClassVar[tuple[str, ...]] = ()
    """The files and folders that hold the rest."""
    HAS_PROBABILITIES: ClassVar[bool] = True
    kind: str
    folder: str = Field(".", pattern=r"^(\.|\w+/[\w-]+)$")
    """Where its files are, within the grader's folder."""
    base_model: str = ""
    columns: tuple[str, ...] = ()
    """Those of `data.features` that it reads."""
    fp32: bool = Field(False, exclude_if=operator.not_)
    """Its model never grades in bf16."""

    @abstractmethod
    def load(self, folder: Path, kept: Outputs | None = None) -> Member:
        """Its model does not run on inputs that `kept` has, and adds its outputs for the others."""

    def encoder(self, folder: Path, kept: Outputs | None = None) -> "FrozenEncoder | None":
        """The frozen model whose encoding it needs in each `Batch`."""
        return None

    def prepare(self, folder: Path) -> None:
        """Write whatever lets it load sooner, once its pretrained files are in `folder`."""
        return

    def backbone(self, folder: Path) -> Path:
        return folder / BACKBONE

    def stored_in(self, folder: str) -> Self:
        return self.model_copy(update={"folder": folder})

    def copy_files(self, folder: Path, target: Path, copy: Copy = link_or_copy) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for file in (path for name in self.FILES for path in (folder / name, *(folder / name).rglob("*"))):
            if file.is_file():
                (own := target / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
                copy(file, own)


class DataSize(NamedTuple):
    answers: int
    """To train on."""
    validation: int
    made_up: int
    tokens: float
    """Of a mean answer and its reference."""
    question_tokens: float
    to_test: float
    """The test answers and the probes, counted in answers of the mean length."""


class Speeds(NamedTuple):
    flops: float
    """That one device reaches on short texts, each second."""
    sizes: Mapping[str, int]
    """Of each model: its layers times their width squared."""
    on_gpus: bool = False

    @classmethod
    def of(cls, sizes: Mapping[str, int], on_gpus: bool, cpus: int) -> Self:
        return cls(_FLOPS_OF_A_GPU if on_gpus else _FLOPS_OF_A_CORE * cpus, sizes, on_gpus)

    def on_cores(self, cores: float) -> "Speeds":
        return self._replace(flops=_FLOPS_OF_A_CORE * cores)

    def per_token(self, model: str | None) -> float:
        """Seconds of a forward pass. A layer has about 12 width² weights, each with two operations."""
        return 24 * self.sizes.get(model or "", 0) / self.flops


class Cost(NamedTuple):
    """Estimates in seconds. All but `fitting` are a model's passes, and scale with its measured speed."""

    passes: float = 0.0
    least: float = 0.0
    """With less time for its passes, a trial is not worth starting."""
    grading: float = 0.0
    """For one answer."""
    fitting: float = 0.0


@dataclass(frozen=True)
class FitData:
    """The answers that a grader's members are refitted on."""

    config: Config
    scale: Scale
    batch: Batch
    made_up: Batch
    sources: Sequence[str] = ()
    """For each made-up answer, the real one that it was made from."""
    seed: int = 0
    """Of the folds."""
    new: Sequence[Answer] = ()
    """In an update, those of `batch` that no member has learnt."""
    deadline: float | None = None
    """The `time.time()` until which a slow member may train, less the time to grade `to_test` answers."""
    to_test: int = 0
    kept: Outputs | None = None
    """What the member's own frozen model has given before."""


class Refit(NamedTuple):
    known: Array | None = None
    """The first answers' logits, from fits that saw only other answers to their question."""
    new: Array | None = None
    """Likewise, from fits that saw no answer to their question."""
    note: str = ""
    """What a slow member tells the user."""
    is_changed: bool = False
    """Whether its model's kept outputs no longer hold."""


class Learner(ABC):
    """Makes one kind of member."""

    kind: ClassVar[str]
    spec: ClassVar[type[MemberSpec]]
    method: ClassVar[str | None] = None
    """The `method` of a grader that it leads. With none, it only joins others."""
    cross_validates: ClassVar[bool] = False
    """It fits so quickly that `refit` also gives out-of-fold logits. Such a learner's trials run first, one
    at a time in one process, and do not count toward `search.trials`."""
    complements: ClassVar[bool] = False
    """It runs a smaller model than the lead's on the same answers. One is tried, after the heads."""
    distributed: ClassVar[bool] = False
    """Its trials may run on several workers, under DeepSpeed."""
    remembers: ClassVar[bool] = False
    """Its members keep what they have learnt when they are refitted without their training answers."""
    reads_tag: ClassVar[bool] = False
    """Its trials search DiffCL's settings, and the grader's tag follows the first such member's."""
    sections: ClassVar[tuple[str, ...]] = ()
    """The settings that it reads, and that its model card shows."""

    @property
    def leads_out_of_fold(self) -> bool:
        """Its trials are alternatives, of which one leads."""
        return self.cross_validates and self.method is not None

    def trials(self, config: Config, speeds: Speeds) -> list[Settings]:
        """What a study should try of it, in this order, apart from any search."""
        return []

    def most(self, config: Config) -> int:
        """How many of its members one grader may have."""
        return 1

    def check(self, config: Config, data: TrainingData) -> None:
        """Refuse data that it must not learn from."""
        return

    def label(self, config: Config) -> str:
        return (config.model.name or "").rpartition("/")[2]

    @abstractmethod
    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost: ...

    @abstractmethod
    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        """Run a trial: score it on validation, and write the member to `job.export`."""

    def refit(self, spec: Any, folder: Path, data: FitData) -> Refit:
        """Have the member in `folder` learn from more answers, with no new search."""
        return Refit()
