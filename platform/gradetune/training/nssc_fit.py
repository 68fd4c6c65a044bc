"""Fitting NSSC as a grader of its own: IDF weights and cut points. No network is trained."""

import time
from collections.abc import Generator

import numpy as np

from ..data.answers import fingerprint
from ..evaluation.metrics import Floats, Labels, merit
from ..modeling.calibration import Calibration, accuracy_above
from ..modeling.embedding import Embedder
from ..signals import nssc
from ..signals.concepts import Frequencies, training_texts
from .features import Features, pretrained_files
from .records import Epoch, Fit, Job, Progress
from .validation import Validation

_embedded: dict[tuple[object, ...], tuple[Floats, Frequencies]] = {}
"""Embedding takes most of a trial's time, and few settings change it, so a reused actor keeps it."""


def fit_nssc(job: Job) -> Generator[tuple[Progress, bool], None, None]:
    """Yields once, in the manner of the training loop."""
    began, config, features = time.monotonic(), job.config, Features.of(job)
    data = features.data
    coefficients = config.nssc.coefficients
    similarity, token_frequencies = _similarities(job, features)
    scores = nssc.score(similarity, features.train + features.validation, coefficients)
    cut_points = fit_cut_points(
        scores[: len(data.train)], Labels.of(data.train, data.scale), config.search.metric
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
            features.spec(job, fit, cut_points=cut_points, token_frequencies=token_frequencies).save(path)
        job.export(1).seal()
    value = None if job.refit_of else fit.value
    epoch = Epoch(number=1, losses={}, value=value, metrics=metrics, seconds=time.monotonic() - began)
    yield Progress(epochs=(epoch,), best=fit), True


def _similarities(job: Job, features: Features) -> tuple[Floats, Frequencies]:
    config, data = job.config, features.data
    references = tuple(signals.tagging.reference for signals in features.train + features.validation)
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


_PLACES = 64


def fit_cut_points(scores: Floats, truth: Labels, metric: str) -> tuple[float, ...]:
    """Start from the cuts that reproduce the grades' shares, then move each while the metric improves."""
    k = len(truth.scale)
    if np.ptp(truth.values) == 0:
        metric = "accuracy"  # on a single grade, QWK is undefined just where every answer is right
    inner = np.unique(np.quantile(scores, np.linspace(0, 1, _PLACES + 1)[1:-1]))
    # The outer places lie beyond any score that is likely, so that a level can go unused.
    places = np.concatenate([[scores.min() - 1], inner, [scores.max() + 1]])
    bins = np.searchsorted(places, scores + 1e-9, side="right")
    # [level, bin]: the tally of a bin's answers if they were all given that level.
    tallies = np.array([truth.tally(np.full(len(scores), level), bins) for level in range(k)])
    every_bin = np.arange(tallies.shape[1])

    def merit_of(cuts: list[int]) -> float:
        return float(merit(metric, tallies[np.searchsorted(cuts, every_bin), every_bin].sum(0)))

    shares_below = np.cumsum(np.bincount(truth.levels, minlength=k))[:-1] / len(scores)
    cuts = [int(abs(places - np.quantile(scores, min(share, 1))).argmin()) for share in shares_below]
    best, improved = merit_of(cuts), True
    while improved:
        improved = False
        for moved in range(k - 1):
            for place in range(len(places)):
                below, above = cuts[:moved], cuts[moved + 1 :]
                passing = sorted([*below, place, *above])
                # The cuts around an unused level coincide, and gain only by moving together.
                pushing = [*(min(cut, place) for cut in below), place, *(max(cut, place) for cut in above)]
                for trial in (passing, pushing):
                    if (found := merit_of(trial)) > best + 1e-12:
                        cuts, best, improved = trial, found, True
    return tuple(places[cuts].tolist())
