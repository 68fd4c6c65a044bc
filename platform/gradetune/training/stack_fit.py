"""A stack's trial: encode the answers once, cross-validate, and export. No network is trained."""

import time
from collections.abc import Generator, Sequence

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from ..data.answers import Answer
from ..grader.spec import DETECTORS, HELD_OUT, STACK
from ..modeling.backbone import grading_dtype
from ..modeling.entailment import FrozenEncoder
from ..modeling.outputs import OUTPUTS, Outputs, input_key, save_outputs
from ..modeling.prompt import Encoded
from ..modeling.stack import Encoding
from ..signals.reading import Signals
from .cross_validation import cross_validate, draw, out_of_fold_grades
from .defences import fit_detectors, made_up_answers, stack_trains_on
from .engine import wants_bf16
from .failures import OutOfTime, TrialFailure
from .features import Features, pretrained_files
from .records import Epoch, Job, Progress
from .stacking import FittedStack, Rows, fit_stack
from .stop_signal import Heartbeat
from .training_set import TRAINING_SET, TrainingSet
from .validation import Validation

_CHUNK, _TIMED = 256, 48
_FEWEST_ENCODED = 1000
"""If time allows fewer training answers than this, and there are more, a smaller model is the better use."""
_MOST_JOINED = 5000
"""More real answers than this get no more made-up ones, since each must be encoded."""


def stack_trial(job: Job) -> Generator[tuple[Progress, bool], None, None]:
    """Yields once, in the manner of the training loop. If the study is told to stop, it does not."""
    began, config, features = time.monotonic(), job.config, Features.of(job)
    data, held = features.data, len(features.data.validation)
    made = made_up_answers(data.train, data.scale, config.defence, min(len(data.train), _MOST_JOINED))
    # The training answers come last and at random, so that any first part of them is a fair sample.
    shuffled = sorted(zip(data.train, features.train, strict=True), key=lambda pair: draw("order", pair[0]))
    answers = [*(one.answer for one in made), *data.validation, *(answer for answer, _ in shuffled)]
    signals = [
        *features.read(job, answers[: len(made)]),
        *features.validation,
        *(read for _, read in shuffled),
    ]
    first_trained = len(made) + held
    wanted = min(len(answers), first_trained + config.stack.answers)
    encoding, grading_seconds, outputs = Encoding.none(wanted), 0.0, Outputs()
    if config.model.name:
        if (encoded := _encode(job, answers[:wanted], signals[:wanted], first_trained)) is None:
            return
        encoding, grading_seconds, outputs = encoded
    everything = Rows(answers, signals, encoding)
    made_up, rows = everything[: len(made)], everything[len(made) :]
    places = stack_trains_on(made, len(encoding.cut) - first_trained, config.defence)
    joining = [made[place] for place in places]
    sources, questions = [one.source for one in joining], len({answer.question_key for answer in data.train})
    candidates = job.candidates or (config.nssc.coefficients,)

    def fitted(real: Rows, seed: int) -> FittedStack:
        """The made-up answers are trained on, and never scored."""
        both = made_up.only(places) + real
        stack, known, new = fit_stack(both.answers, both.signals, both.encoding, data.scale, seed, sources)
        return FittedStack(stack, known[len(sources) :], new[len(sources) :])

    stack = (on_train := fitted(rows[held:], seed=0)).stack
    first, _ = cross_validate(rows[held:], on_train, data.scale, config.search, candidates, questions)
    logits = stack.logits(data.validation, features.validation, rows[:held].encoding)
    fit, metrics = Validation(data, config.search).fit(1, logits, features.validation, candidates)
    refits = config.search.stack and config.search.refit
    final = rows if refits else rows[held:]
    refitted = fitted(final, seed=1)
    fresh, more = cross_validate(final, refitted, data.scale, config.search, candidates, questions)
    learnt = {name: getattr(fresh, name) for name in ("coefficients", "calibration", "cut_points")}
    detectors, missed, kinds = None, None, [one.kind for one in made]
    if made:
        detectors, missed = fit_detectors(rows[held:], made_up, kinds, data.scale, config.defence.false_flags)
    fit = fit.model_copy(
        update=learnt | {"fold_losses": first.fold_losses + fresh.fold_losses, "missed_by_flags": missed}
    )
    if job.exports:
        with job.export(1).writing() as path:
            (refitted if refits else on_train).stack.save(path / STACK)
            if detectors:
                detectors.save(path / DETECTORS)
            if config.grade.guarantee:  # on folds of its own, whose predictions steer no choice
                out_of_fold_grades(final, fitted(final, seed=2), data.scale, fit, detectors).save(
                    path / HELD_OUT
                )
            held_out = "cross_validation" if config.grade.guarantee else None
            features.spec(job, fit, flags=bool(made), held_out=held_out).save(path)
        job.export(1).seal()
        with (job.folder / TRAINING_SET).writing() as path:
            save_outputs(path / OUTPUTS, {0: outputs})
        TrainingSet(config=config, answers=(), made_up=joining).write(job.folder / TRAINING_SET)
    metrics |= {f"cross_{name}": value for name, value in more.items()}
    epoch = Epoch(number=1, losses={}, value=fit.value, metrics=metrics, seconds=time.monotonic() - began)
    limits = {"stack.answers": len(encoding.cut) - first_trained} if len(encoding.cut) < wanted else {}
    yield Progress(epochs=(epoch,), best=fit, limits=limits, grading_seconds=grading_seconds), True


def _encode(
    job: Job, answers: Sequence[Answer], signals: Sequence[Signals], held: int
) -> tuple[Encoding, float, Outputs] | None:
    """As many first answers as there is time for, the seconds that grading one will take, and them by key."""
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
    rows = np.hstack([encoding.states, encoding.logits])
    return encoding, grading_seconds, dict(zip(map(input_key, inputs), rows, strict=False))


def _seconds_each(encoder: FrozenEncoder, inputs: Sequence[Encoded]) -> float:
    """For an input of the mean length. The first pass is not timed, since it reads the weights from disk."""
    sample = list(dict.fromkeys(inputs[:: max(len(inputs) // _TIMED, 1)]))
    encoder.run(sample[:2])
    began = time.monotonic()
    encoder.run(sample)
    return (time.monotonic() - began) / sum(map(len, sample)) * sum(map(len, inputs)) / len(inputs)
