"""A stack's trial: encode the answers once, cross-validate, and export. No network is trained."""

import time
from collections.abc import Generator, Sequence

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from ..data.answers import Answer
from ..data.splits import TrainingData, unit_hash
from ..grader.calibration import decide, nll, probabilities
from ..grader.flags import Detectors
from ..grader.modeling.backbone import grading_dtype
from ..grader.modeling.entailment import FrozenEncoder
from ..grader.prompt import Encoded
from ..grader.review import HeldOutGrades
from ..grader.spec import DETECTORS, HELD_OUT, STACK
from ..grader.stack import Encoding
from ..signals import nssc
from ..signals.reading import Signals
from .defences import fit_detectors, made_up_answers, trained_against
from .engine import wants_bf16
from .failures import OutOfTime, TrialFailure
from .features import Features, pretrained_files
from .records import Epoch, Fit, Job, Progress
from .safeguards_fit import held_out_grades
from .stacking import FittedStack, Rows, fit_stack
from .stop_signal import Heartbeat
from .validation import Validation

_CHUNK, _TIMED = 256, 48
_FEWEST_ENCODED = 1000
"""If time allows fewer training answers than this, and there are more, a smaller model is the better use."""
_MOST_JOINED = 5000
"""More real answers than this get no more made-up ones, since each must be encoded."""
_BLOCKS, _FEWEST_QUESTIONS = 25, 10


def stack_trial(job: Job) -> Generator[tuple[Progress, bool], None, None]:
    """Yields once, in the manner of the training loop. If the study is told to stop, it does not."""
    began, config, features = time.monotonic(), job.config, Features.of(job)
    data, held = features.data, len(features.data.validation)
    made = made_up_answers(data.train, data.scale, config.defence, min(len(data.train), _MOST_JOINED))
    # The training answers come last and at random, so that any first part of them is a fair sample.
    shuffled = sorted(zip(data.train, features.train, strict=True), key=lambda pair: _draw("order", pair[0]))
    answers = [*(one.answer for one in made), *data.validation, *(answer for answer, _ in shuffled)]
    signals = [
        *features.read(job, answers[: len(made)]),
        *features.validation,
        *(read for _, read in shuffled),
    ]
    first_trained = len(made) + held
    wanted = min(len(answers), first_trained + config.stack.answers)
    encoding, grading_seconds = Encoding.none(wanted), 0.0
    if config.model.name:
        if (encoded := _encode(job, answers[:wanted], signals[:wanted], first_trained)) is None:
            return
        encoding, grading_seconds = encoded
    everything = Rows(answers, signals, encoding)
    made_up, rows = everything[: len(made)], everything[len(made) :]
    sources = [one.source for one in trained_against(made, len(encoding.cut) - first_trained, config.defence)]

    def fitted(real: Rows, seed: int) -> FittedStack:
        """The made-up answers are trained on, and never scored."""
        both = made_up[: len(sources)] + real
        stack, known, new = fit_stack(both.answers, both.signals, both.encoding, data.scale, seed, sources)
        return FittedStack(stack, known[len(sources) :], new[len(sources) :])

    stack = (on_train := fitted(rows[held:], seed=0)).stack
    first, _ = _cross_validate(job, rows[held:], on_train)
    logits = stack.logits(data.validation, features.validation, rows[:held].encoding)
    candidates = job.candidates or (config.nssc.coefficients,)
    fit, metrics = Validation(data, config.search).fit(1, logits, features.validation, candidates)
    refits = config.search.stack and config.search.refit
    final = rows if refits else rows[held:]
    fresh, more = _cross_validate(job, final, refitted := fitted(final, seed=1))
    learnt = {name: getattr(fresh, name) for name in ("coefficients", "calibration", "cut_points")}
    fit = fit.model_copy(update=learnt | {"fold_losses": first.fold_losses + fresh.fold_losses})
    if job.exports:
        detectors, kinds = None, [one.kind for one in made]
        with job.export(1).writing() as path:
            (refitted if refits else on_train).stack.save(path / STACK)
            if made:
                detectors = fit_detectors(rows[held:], made_up, kinds, data.scale, config.defence.false_flags)
                detectors.save(path / DETECTORS)
            if config.grade.guarantee:  # on folds of its own, whose predictions steer no choice
                _held_out(job, final, fitted(final, seed=2), fit, detectors).save(path / HELD_OUT)
            held_out = "cross_validation" if config.grade.guarantee else None
            features.spec(job, fit, flags=bool(made), held_out=held_out).save(path)
        job.export(1).seal()
    metrics |= {f"cross_{name}": value for name, value in more.items()}
    epoch = Epoch(number=1, losses={}, value=fit.value, metrics=metrics, seconds=time.monotonic() - began)
    limits = {"stack.answers": len(encoding.cut) - first_trained} if len(encoding.cut) < wanted else {}
    yield Progress(epochs=(epoch,), best=fit, limits=limits, grading_seconds=grading_seconds), True


def _held_out(
    job: Job, rows: Rows, fitted: FittedStack, fit: Fit, detectors: Detectors | None
) -> HeldOutGrades:
    scale, scored = job.data().scale, rows[: len(fitted.known)]
    times = 2 if len({answer.question_key for answer in rows.answers}) > 1 else 1
    logits, temperature = np.concatenate([fitted.known, fitted.new][:times]), fit.calibration.temperature
    levels = decide(probabilities(logits, temperature), scale.positions, fit.cut_points)
    given = nssc.adjust(levels, [*scored.signals] * times, fit.coefficients, scale)
    is_new = np.arange(len(logits)) >= len(fitted.known)
    return held_out_grades(scored, logits, given, is_new, rows.answers, scale, fit, detectors)


def _cross_validate(job: Job, rows: Rows, fitted: FittedStack) -> tuple[Fit, dict[str, float]]:
    """Each answer is scored twice: as an answer to a known question, and to a new one."""
    config, data, (_, known, new) = job.config, job.data(), fitted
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
    return fit.model_copy(update={"fold_losses": (means,)}), metrics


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
    encoding = Encoding.joined(chunks)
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
