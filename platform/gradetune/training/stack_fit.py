"""A stack's trial: encode the answers once, cross-validate twice, and export. No network is trained."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from ..data.answers import Answer
from ..data.splits import TrainingData, unit_hash
from ..grader.calibration import nll
from ..grader.modeling.backbone import grading_dtype
from ..grader.modeling.entailment import FrozenEncoder
from ..grader.prompt import Encoded
from ..grader.spec import STACK
from ..grader.stack import Encoding, Stack
from ..signals.reading import Signals
from .engine import wants_bf16
from .failures import OutOfTime, TrialFailure
from .features import Features, pretrained_files
from .records import Epoch, Fit, Job, Progress
from .stacking import fit_stack
from .stop_signal import Heartbeat
from .validation import Validation

_CHUNK, _TIMED = 256, 48
_FEWEST_ENCODED = 1000
"""If time allows fewer training answers than this, and there are more, a smaller model is the better use."""
_BLOCKS, _FEWEST_QUESTIONS = 25, 10


@dataclass(frozen=True)
class _Rows:
    answers: Sequence[Answer]
    signals: Sequence[Signals]
    encoding: Encoding

    def __getitem__(self, rows: slice) -> "_Rows":
        return _Rows(self.answers[rows], self.signals[rows], self.encoding.rows(rows))


def stack_trial(job: Job) -> Generator[tuple[Progress, bool], None, None]:
    """Yields once, in the manner of the training loop. If the study is told to stop, it does not."""
    began, config, features = time.monotonic(), job.config, Features.of(job)
    data, held = features.data, len(features.data.validation)
    # The validation answers come first and the rest at random, so that any first part is a fair sample.
    shuffled = sorted(zip(data.train, features.train, strict=True), key=lambda pair: _draw("order", pair[0]))
    answers = [*data.validation, *(answer for answer, _ in shuffled)]
    signals = [*features.validation, *(read for _, read in shuffled)]
    wanted = min(len(answers), held + config.stack.answers)
    encoding, grading_seconds = Encoding.none(wanted), 0.0
    if config.model.name:
        if (encoded := _encode(job, answers[:wanted], signals[:wanted], held)) is None:
            return
        encoding, grading_seconds = encoded
    rows, candidates = _Rows(answers, signals, encoding), job.candidates or (config.nssc.coefficients,)

    stack, first, _ = _cross_validate(job, rows[held:], seed=0)
    logits = stack.logits(data.validation, features.validation, encoding.rows(slice(held)))
    fit, metrics = Validation(data, config.search).fit(1, logits, features.validation, candidates)
    merges = config.search.stack and config.search.refit
    refitted, fresh, more = _cross_validate(job, rows if merges else rows[held:], seed=1)
    learnt = {name: getattr(fresh, name) for name in ("coefficients", "calibration", "cut_points")}
    fit = fit.model_copy(update=learnt | {"fold_losses": first.fold_losses + fresh.fold_losses})
    if job.exports:
        with job.export(1).writing() as path:
            features.spec(job, fit).save(path)
            (refitted if merges else stack).save(path / STACK)
        job.export(1).seal()
    metrics |= {f"cross_{name}": value for name, value in more.items()}
    epoch = Epoch(number=1, losses={}, value=fit.value, metrics=metrics, seconds=time.monotonic() - began)
    limits = {"stack.answers": len(encoding.cut) - held} if len(encoding.cut) < wanted else {}
    yield Progress(epochs=(epoch,), best=fit, limits=limits, grading_seconds=grading_seconds), True


def _cross_validate(job: Job, rows: _Rows, seed: int) -> tuple[Stack, Fit, dict[str, float]]:
    """Each answer is scored twice: as an answer to a known question, and to a new one."""
    config, data = job.config, job.data()
    stack, known, new = fit_stack(rows.answers, rows.signals, rows.encoding, data.scale, seed)
    questions = len({answer.question_key for answer in data.train})
    count, times = len(known), 2 if questions > 1 or config.search.validation == "questions" else 1
    answers, logits = [*rows.answers[:count]] * times, np.concatenate([known, new][:times])
    unseen = np.arange(len(answers)) >= count
    validation = Validation(TrainingData(data.scale, [], answers), config.search, unseen)
    candidates = job.candidates or (config.nssc.coefficients,)
    fit, metrics = validation.fit(1, logits, [*rows.signals[:count]] * times, candidates)
    losses = nll(logits, fit.calibration.temperature, validation.truth.levels)
    draws = [
        unit_hash(a.question_key) if questions >= _FEWEST_QUESTIONS else _draw("block", a) for a in answers
    ]
    blocks = (
        ((np.array(draws) * _BLOCKS).astype(int) == block) & validation.counted for block in range(_BLOCKS)
    )
    means = tuple((int(own.sum()), float(losses[own].mean()) if own.any() else 0.0) for own in blocks)
    return stack, fit.model_copy(update={"fold_losses": (means,)}), metrics


def _draw(purpose: str, answer: Answer) -> float:
    return unit_hash(purpose, answer.question_key, answer.student_answer)


def _encode(
    job: Job, answers: Sequence[Answer], signals: Sequence[Signals], held: int
) -> tuple[Encoding, float] | None:
    """As many of the first answers as there is time for, and the seconds that grading one will take."""
    with pretrained_files(job) as files:
        encoder = FrozenEncoder(files, job.config.prompt.max_tokens, grading_dtype())
    inputs = encoder.inputs(answers, signals)
    each = grading_seconds = _seconds_each(encoder, inputs)
    if wants_bf16(job.config.train, encoder.device):
        encoder.network.backbone.to(torch.bfloat16)
        each = _seconds_each(encoder, inputs)
    heartbeat, fewest = Heartbeat(job.study, job.folder), min(len(inputs), held + _FEWEST_ENCODED)
    slower, chunks, spent, timed = grading_seconds / each, list[Encoding](), each * _TIMED, _TIMED
    for start in range(0, len(inputs), _CHUNK):
        part, saved = inputs[start : start + _CHUNK], job.folder / "checkpoints" / f"answers-{start}"
        if not saved.sealed:
            if heartbeat.stopped(start, len(inputs)):
                return None
            if job.seconds_left(grading_seconds) < each * max(fewest - start, len(part)):
                if start < fewest:
                    raise OutOfTime
                break
            began = time.monotonic()
            with saved.writing() as path:
                save_file(encoder.run(part)._asdict(), path / STACK)
            saved.seal()
            # The first timing is of few answers, and is often a fifth too long.
            spent, timed = spent + time.monotonic() - began, timed + len(set(part))
            each, grading_seconds = spent / timed, slower * spent / timed
        with saved.reading() as path:
            chunks.append(Encoding(**load_file(path / STACK)))
    encoding = Encoding(*map(np.concatenate, zip(*chunks, strict=True)))
    if not (np.isfinite(encoding.states).all() and np.isfinite(encoding.logits).all()):
        raise TrialFailure("The frozen model's output is not finite. Try train.precision=fp32.")
    return encoding, grading_seconds


def _seconds_each(encoder: FrozenEncoder, inputs: Sequence[Encoded]) -> float:
    """For an input of the mean length. The first pass is not timed, since it reads the weights from disk."""
    sample = list(dict.fromkeys(inputs[:: max(len(inputs) // _TIMED, 1)]))
    encoder.run(sample[:2])
    began = time.monotonic()
    encoder.run(sample)
    return (time.monotonic() - began) / sum(map(len, sample)) * sum(map(len, inputs)) / len(inputs)
