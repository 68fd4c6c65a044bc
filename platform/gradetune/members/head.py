"""A head on the stack's frozen model, trained with DiffCL's loss. It adds nothing to the time to grade."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ..config.schema import Config, HeadConfig, LossConfig
from ..config.search import THRESHOLDS
from ..data.scale import Scale
from ..evaluation.metrics import Labels
from ..modeling.arrays import StoredArrays
from ..modeling.batch import Array, Batch
from ..modeling.head import Head, Projection
from ..modeling.outputs import Outputs
from ..signals.hashes import question_hashes
from ..training.encoding import read_encoded
from ..training.records import Job
from ..training.stacking import folds, out_of_fold
from .base import Cost, DataSize, Epochs, FitData, Learner, Logits, Member, MemberSpec, Refit, Speeds
from .cross_validation import cross_validated_trial

if TYPE_CHECKING:
    from ..training.engine import StartEngine

_FILE, _QUESTIONS = "head.safetensors", "questions.safetensors"
_FITTING_SECONDS, _LEAST_ANSWERS = 0.001, 1000
"""For each answer, on two cores. Fewer answers take as many steps."""
_FRESH_SEED = 9
"""The folds on which it won the search would flatter it."""


@dataclass(frozen=True)
class _Questions(StoredArrays):
    """The only ones on which a head has a say, where it cannot grade new ones."""

    hashes: NDArray[np.uint64]


@dataclass(frozen=True)
class HeadMember(Member):
    READS_ENCODING: ClassVar[bool] = True
    spec: "HeadSpec"
    head: Head
    only: _Questions | None

    def logits(self, batch: Batch) -> Logits:
        logits = self.head.logits(batch.encoding.outputs, self.spec.tags(batch))
        if self.only:
            logits = logits * np.isin(question_hashes(batch.answers), self.only.hashes)[:, None]
        return Logits(logits.astype(np.float32), batch.encoding.cut)


class HeadSpec(MemberSpec):
    FILES: ClassVar[tuple[str, ...]] = (_FILE, _QUESTIONS)
    kind: str = "head"
    head: HeadConfig
    loss: LossConfig
    thresholds: tuple[float, ...]
    """With none, it reads no tag. The tagger's other settings are the grader's."""

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(
            head=config.head, loss=config.loss, thresholds=config.tagger.thresholds * config.prompt.tag
        )

    def load(self, folder: Path, kept: Outputs | None = None) -> HeadMember:
        only = _Questions.load(folder / _QUESTIONS) if (folder / _QUESTIONS).exists() else None
        return HeadMember(self, Head.load(folder / _FILE), only)

    def tags(self, batch: Batch) -> NDArray[np.intp]:
        return np.array([read.tagging.level_under(self.thresholds) for read in batch.signals], np.intp)


def fit_heads(
    specs: Sequence[HeadSpec],
    inputs: Array,
    tags: NDArray[np.intp],
    levels: NDArray[np.intp],
    scale: Scale,
    seed: int,
) -> list[Head]:
    from ..training.heads import train_heads

    settings, tag_count = (
        [(one.head, one.loss) for one in specs],
        1 + max(len(one.thresholds) for one in specs),
    )
    return train_heads(inputs, tags, levels, settings, scale, seed, tag_count)


class HeadLearner(Learner):
    kind, spec, cross_validates, reads_tag = "head", HeadSpec, True, True
    sections = (
        "head.",
        "prompt.tag",
        THRESHOLDS,
        *(f"loss.{name}" for name in ("lambda", "tau", "nce", "distance", "sum_outside")),
    )

    def label(self, config: Config) -> str:
        return "DiffCL head"

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        return Cost(fitting=_FITTING_SECONDS * max(min(size.answers, config.stack.answers), _LEAST_ANSWERS))

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        assert job.base
        began, read = time.monotonic(), read_encoded(job.base)
        made_up, sources = read.trained_against(job.config.defence)
        seed = job.config.search.seed + job.config.train.seed + _FRESH_SEED
        data = FitData(job.config, job.data().scale, read.train, made_up, sources, seed)
        yield cross_validated_trial(job, self, HeadSpec.of(job.config), data, read.validation, began), True

    def refit(self, spec: HeadSpec, folder: Path, data: FitData) -> Refit:
        batch = data.made_up + data.batch[: data.batch.encoded]
        projection, levels = Projection.of(batch.encoding), Labels.of(batch.answers, data.scale).levels
        inputs, tags = projection(batch.encoding), spec.tags(batch)

        def fit(rows: NDArray[np.intp]) -> Head:
            return fit_heads([spec], inputs[rows], tags[None, rows], levels[rows], data.scale, data.seed)[0]

        projection.folded_into(fit(np.arange(len(batch)))).save(folder / _FILE)
        known, new = (
            out_of_fold(fold, len(data.scale), lambda rest, held: fit(rest).logits(inputs[held], tags[held]))
            for fold in folds(batch.answers, data.seed, data.sources)
        )
        (folder / _QUESTIONS).unlink(missing_ok=True)
        if not batch.has_references:
            _Questions(np.unique(question_hashes(batch.answers))).save(folder / _QUESTIONS)
            new = np.zeros_like(new)
        return Refit(known[len(data.made_up) :], new[len(data.made_up) :])
