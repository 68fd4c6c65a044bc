"""NSSC as a grader of its own: a cosine of sentence embeddings, its score, and cut points."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from ..config.schema import Config
from ..data.answers import fingerprint
from ..evaluation.metrics import Floats, Labels
from ..modeling.batch import Batch
from ..modeling.calibration import Calibration, accuracy_above
from ..modeling.outputs import Outputs
from ..modeling.pretrained import BACKBONE, fetch, model_files
from ..signals import nssc
from ..signals.concepts import Frequencies, training_texts
from ..storage import Folder, link_or_copy
from ..training.cut_points import fit_cut_points
from ..training.records import Coefficients, Epoch, Fit, Job, Progress
from ..training.trial_data import TrialData, pretrained_files
from ..training.validation import Validation
from .base import Copy, Cost, DataSize, Epochs, Learner, Logits, Member, MemberSpec, Speeds

if TYPE_CHECKING:
    from ..training.engine import StartEngine

_embedded: dict[tuple[object, ...], tuple[Floats, Frequencies, float]] = {}
"""Embedding takes most of a trial's time, and few settings change it, so a reused actor keeps it."""


class NsscMember(Member):
    def __init__(self, spec: "NsscSpec", encoder: Path) -> None:
        from ..modeling.embedding import Embedder

        self.spec, self.embedder = spec, Embedder(encoder, spec.max_tokens)

    def logits(self, batch: Batch) -> Logits:
        """1 for the level that the score falls in, and 0 for the others."""
        references, texts = (
            [s.tagging.reference for s in batch.signals],
            [a.student_answer for a in batch.answers],
        )
        similarity, cut = self.embedder.compare(references, texts, self.spec.token_frequencies)
        levels = nssc.cut(nssc.score(similarity, batch.signals, self.spec.coefficients), self.spec.cut_points)
        return Logits(np.eye(len(self.spec.cut_points) + 1, dtype=np.float32)[levels], np.array(cut))


class NsscSpec(MemberSpec):
    FILES: ClassVar[tuple[str, ...]] = (BACKBONE,)
    HAS_PROBABILITIES: ClassVar[bool] = False
    kind: str = "nssc"
    max_tokens: int
    coefficients: Coefficients
    cut_points: tuple[float, ...]
    token_frequencies: Frequencies = Frequencies()
    revision: str | None = None
    is_stored: bool = True
    """Untrained NSSC has no files of its own until it is saved, and reads those of its base model."""

    @classmethod
    def of(cls, config: Config, cut_points: tuple[float, ...], **more: object) -> Self:
        own = {"max_tokens": config.prompt.max_tokens, "coefficients": config.nssc.coefficients}
        return cls.model_validate(own | more | {"base_model": config.model.name, "cut_points": cut_points})

    def load(self, folder: Path, kept: Outputs | None = None) -> NsscMember:
        return NsscMember(self, self.backbone(folder))

    def backbone(self, folder: Path) -> Path:
        return folder / BACKBONE if self.is_stored else fetch(self.base_model, self.revision)

    def stored_in(self, folder: str) -> Self:
        return self.model_copy(update={"folder": folder, "is_stored": True, "revision": None})

    def copy_files(self, folder: Path, target: Path, copy: Copy = link_or_copy) -> None:
        (target / BACKBONE).mkdir(parents=True, exist_ok=True)
        for file in model_files(self.backbone(folder)):
            copy(file, target / BACKBONE / file.name)


class NsscLearner(Learner):
    kind, method, spec = "nssc", "nssc", NsscSpec
    sections = ("prompt.max_tokens", "model.revision")

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        """Only a worker's first trial embeds the answers."""
        each = size.tokens / 2 * speeds.per_token(config.model.name)
        return Cost(grading=each, fitting=0.0005 * size.answers)

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        began, config, read = time.monotonic(), job.config, TrialData.of(job)
        data, count = read.data, len(read.data.train)
        similarity, frequencies, seconds = _similarities(job, read)
        scores = nssc.score(similarity, read.train + read.validation, config.nssc.coefficients)
        cut_points = fit_cut_points(scores[:count], Labels.of(data.train, data.scale), config.search.metric)
        fit, metrics = job.refit_of, dict[str, float]()
        if fit is None:
            validation, levels = Validation(data, config.search), nssc.cut(scores[count:], cut_points)
            right = levels == validation.truth.levels
            hits, given = (np.bincount(levels, weights, len(data.scale)) for weights in (right, None))
            precisions = (hits + 1) / (given + 2)  # so that a level seldom given is not trusted fully
            fit = Fit(
                epoch=1,
                value=validation.value(levels),
                coefficients=config.nssc.coefficients,
                calibration=Calibration(
                    1.0, tuple(precisions.tolist()), accuracy_above(precisions[levels], right)
                ),
                predictions=tuple(levels.tolist()),
            )
            metrics = validation.metrics(levels)
        if job.exports:
            with job.export(1).writing() as path:
                NsscSpec.of(config, cut_points, token_frequencies=frequencies).write(Folder.at(path))
            job.export(1).seal()
        value = None if job.refit_of else fit.value
        epoch = Epoch(number=1, losses={}, value=value, metrics=metrics, seconds=time.monotonic() - began)
        yield Progress(epochs=(epoch,), best=fit, grading_seconds=seconds), True


def _similarities(job: Job, read: TrialData) -> tuple[Floats, Frequencies, float]:
    """Of the training and then the validation answers, with the seconds that each took."""
    from ..modeling.embedding import Embedder

    config, data = job.config, read.data
    references = tuple(signals.tagging.reference for signals in read.train + read.validation)
    answers = (*data.train, *data.validation)
    settings = (config.model, config.prompt.max_tokens, config.nssc.similarity)
    key = (job.study, fingerprint(answers), len(data.train), settings, references)
    if key not in _embedded:
        with pretrained_files(job) as files:
            embedder = Embedder(files, config.prompt.max_tokens)
        weighted, began = config.nssc.similarity == "weighted", time.monotonic()
        frequencies = embedder.frequencies(training_texts(data.train)) if weighted else Frequencies()
        similarity, _ = embedder.compare(references, [a.student_answer for a in answers], frequencies)
        _embedded[key] = similarity, frequencies, (time.monotonic() - began) / len(answers)
    return _embedded[key]
