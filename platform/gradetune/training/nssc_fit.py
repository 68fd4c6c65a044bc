"""Fitting NSSC as a grader of its own: IDF weights and cut points. No network is trained."""

import time
from collections.abc import Generator

import numpy as np

from ..data.answers import fingerprint
from ..evaluation.metrics import Floats, Truth
from ..grader.calibration import Calibration, accuracy_above
from ..grader.embedding import Embedder
from ..signals import nssc
from ..signals.concepts import Frequencies, training_texts
from .cut_points import fit_cut_points
from .examples import Examples, pretrained_files
from .records import Epoch, Fit, Job, Progress
from .validation import Validation

_embedded: dict[tuple[object, ...], tuple[Floats, Frequencies]] = {}
"""Embedding takes most of a trial's time, and few settings change it, so a reused actor keeps it."""


def fit_nssc(job: Job) -> Generator[tuple[Progress, bool], None, None]:
    """Yields once, in the manner of the training loop."""
    began, config, examples = time.monotonic(), job.config, Examples.of(job)
    data = examples.data
    coefficients = config.nssc.coefficients
    similarity, token_frequencies = _similarities(job, examples)
    scores = nssc.score(similarity, examples.train + examples.validation, coefficients)
    cut_points = fit_cut_points(
        scores[: len(data.train)], Truth.of(data.train, data.scale), config.search.metric
    )
    fit, metrics = job.refit_of, dict[str, float]()
    if fit is None:
        validation = Validation(data, config.search)
        levels = nssc.cut(scores[len(data.train) :], cut_points)
        right = levels == validation.truth.levels
        # Laplace's rule, so that a level seldom given on validation is not trusted fully.
        precisions = (np.bincount(levels, right, len(data.scale)) + 1) / (
            np.bincount(levels, None, len(data.scale)) + 2
        )
        fit = Fit(
            epoch=1,
            value=validation.value(levels),
            coefficients=coefficients,
            calibration=Calibration(
                1.0, tuple(precisions.tolist()), accuracy_above(precisions[levels], right)
            ),
            predictions=tuple(levels.tolist()),
        )
        metrics = validation.metrics(levels)
    if job.exports:
        with job.export(1).writing() as path:
            examples.spec(job, fit, cut_points=cut_points, token_frequencies=token_frequencies).save(path)
        job.export(1).seal()
    value = None if job.refit_of else fit.value
    epoch = Epoch(number=1, losses={}, value=value, metrics=metrics, seconds=time.monotonic() - began)
    yield Progress(epochs=(epoch,), best=fit), True


def _similarities(job: Job, examples: Examples) -> tuple[Floats, Frequencies]:
    config, data = job.config, examples.data
    references = tuple(signals.tagging.reference for signals in examples.train + examples.validation)
    answers = (*data.train, *data.validation)
    settings = (config.model, config.prompt.max_tokens, config.nssc.similarity)
    key = (job.study, fingerprint(answers), len(data.train), settings, references)
    if key not in _embedded:
        with pretrained_files(job) as files:
            embedder = Embedder(files, config.prompt.max_tokens)
        weighted = config.nssc.similarity == "weighted"
        frequencies = embedder.frequencies(training_texts(data.train)) if weighted else Frequencies()
        texts = [answer.student_answer for answer in answers]
        _embedded[key] = embedder.compare(references, texts, frequencies)[0], frequencies
    return _embedded[key]
