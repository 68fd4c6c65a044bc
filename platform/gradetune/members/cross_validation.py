"""The trial of a learner that cross-validates: its own refit on the training answers, and then the scores."""

import time
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file, save_file

from ..config.schema import SearchConfig
from ..data.scale import Scale
from ..data.splits import TrainingData
from ..modeling.batch import Array, Batch
from ..storage import Folder
from ..training.records import Coefficients, Epoch, Fit, Job, Progress
from ..training.validation import Validation
from .base import FitData, Learner, MemberSpec

OUT_OF_FOLD, _FILE = "out_of_fold", "logits.safetensors"


def cross_validated_trial(
    job: Job,
    learner: Learner,
    spec: MemberSpec,
    data: FitData,
    validation: Batch,
    began: float,
    exported: MemberSpec | None = None,
) -> Progress:
    """`data` holds the training answers, `shuffled`. `began` is the trial's `time.monotonic()`.

    `exported` describes the member in a grader, if `spec` does not.
    """
    config, candidates = job.config, job.candidates or (job.config.nssc.coefficients,)
    with job.export(1).writing() as path:
        known, new, *_ = learner.refit(spec, path, data)
        (exported or spec).write(Folder.at(path))
        logits = spec.load(path).logits(validation).values
    job.export(1).seal()
    assert known is not None and new is not None
    with (job.folder / OUT_OF_FOLD).writing() as path:
        save_file({"known": np.ascontiguousarray(known), "new": np.ascontiguousarray(new)}, path / _FILE)
    fit, metrics = Validation(job.data(), config.search).fit(1, logits, validation.signals, candidates)
    # The folds hold far more answers than validation does, so they choose how logits become grades.
    of_folds, more = fit_out_of_fold(data.batch, known, new, data.scale, config.search, candidates)
    learnt = {name: getattr(of_folds, name) for name in ("coefficients", "calibration", "cut_points")}
    metrics |= {f"cross_{name}": value for name, value in more.items()}
    epoch = Epoch(number=1, losses={}, value=fit.value, metrics=metrics, seconds=time.monotonic() - began)
    return Progress(epochs=(epoch,), best=fit.model_copy(update=learnt), grading_seconds=0.0)


def read_out_of_fold(trial: Folder) -> tuple[Array, Array] | None:
    if not (trial / OUT_OF_FOLD).names():
        return None
    with (trial / OUT_OF_FOLD).reading() as path:
        stored = load_file(path / _FILE)
    return stored["known"], stored["new"]


def fit_out_of_fold(
    batch: Batch,
    known: Array,
    new: Array,
    scale: Scale,
    config: SearchConfig,
    candidates: Sequence[Coefficients],
) -> tuple[Fit, dict[str, float]]:
    """The first answers are scored as answers to known questions, and then again as answers to new ones."""
    has_new = len({answer.question_key for answer in batch.answers}) > 1 or config.validation == "questions"
    count, times = len(known), 1 + has_new
    answers, logits = [*batch.answers[:count]] * times, np.concatenate([known, new][:times])
    validation = Validation(TrainingData(scale, [], answers), config, np.arange(len(answers)) >= count)
    return validation.fit(1, logits, [*batch.signals[:count]] * times, candidates)
