"""Running a trial's frozen model on as many answers as there is time for, and reading the result again."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..config.schema import DefenceConfig
from ..data.answers import Answer
from ..data.splits import shuffled, unit_hash
from ..evaluation.made_up import MadeUp
from ..modeling.batch import Batch, Encoding
from ..modeling.outputs import OUTPUTS, input_key, load_outputs, save_outputs
from .defences import made_up_to_encode, stack_trains_on
from .failures import OutOfTime, TrialFailure
from .records import Job
from .speed_limit import most_seconds, require_speed
from .stop_signal import Heartbeat
from .training_set import TRAINING_SET
from .trial_data import TrialData, pretrained_files

if TYPE_CHECKING:
    from ..modeling.entailment import FrozenEncoder
    from ..modeling.prompt import Encoded

FEWEST_ENCODED, LEAST_ENCODED = 1000, 300
"""Training answers. With time for fewer than the first, a smaller model is the better use of it. A model that
has begun, or that has no smaller one after it, makes do with the second."""
GRACE = 0.1
"""The share of its budget that a study may overrun, rather than lose its frozen model or its effects."""
_MADE_UP_FIRST, _MADE_UP_PACE = 0.25, 2.0
"""This share of the made-up answers is always encoded. The rest follow at half the pace of the real ones."""
_CHUNK, _TIMED, _HOPE = 256, 48, 0.75
_REDONE = 0.2
"""About this share of the answers that are graded in bf16 is done again in fp32."""
_HEADROOM = 0.9
"""A first timing may be that much too short."""
_FEWEST_LAYERS = 1 / 2
"""With less of its depth, a smaller model is the better use of the time."""
_ORDER = "encoded.json"


class EncodedData(NamedTuple):
    train: Batch
    """`shuffled`. Its encoding may cover only the first answers."""
    validation: Batch
    made: Sequence[MadeUp]
    made_up: Batch

    def trained_against(self, config: DefenceConfig) -> tuple[Batch, list[str]]:
        """With the real answer that each was made from."""
        joining = stack_trains_on(self.made, self.train.encoded, config)
        return self.made_up.only(joining), [self.made[n].source for n in joining]


class _Order:
    """Validation answers first. Any first part of the rest has a fair sample of real and of made-up ones."""

    def __init__(self, job: Job) -> None:
        self._read = TrialData.of(job)
        data = self._read.data
        self._made, self._train = (
            made_up_to_encode(data.train, data.scale, job.config.defence),
            shuffled(data.train),
        )
        real, made = self._train[: job.config.stack.answers], [one.answer for one in self._made]
        places = [
            *[-math.inf] * len(data.validation),
            *(n / len(self._train) for n in range(len(real))),
            *((unit_hash(a.question_key, a.student_answer) - _MADE_UP_FIRST) * _MADE_UP_PACE for a in made),
        ]
        self._order, self._ends = (
            np.argsort(places, kind="stable"),
            np.cumsum([len(data.validation), len(real)]),
        )
        every = [*data.validation, *real, *made]
        self.answers: list[Answer] = [every[n] for n in self._order]

    def to_reach(self, training_answers: int) -> int:
        """How many of the first answers hold so many of training's, or all of those."""
        last = min(self._ends[0] + training_answers, self._ends[1]) - 1
        return int(np.flatnonzero(self._order == last)[0]) + 1

    def data(self, encoding: Encoding) -> EncodedData:
        """`encoding` is of the first answers."""
        rows = np.argsort(done := self._order[: len(encoding.cut)])
        validation, real, of_made = np.split(rows, np.searchsorted(done[rows], self._ends))
        made = [self._made[n] for n in done[of_made] - self._ends[1]]

        def batch(answers: Sequence[Answer], own: np.ndarray) -> Batch:
            return Batch(answers, self._read.signals(answers), encoding.rows(own.tolist()))

        made_up = batch([one.answer for one in made], of_made)
        return EncodedData(
            batch(self._train, real), batch(self._read.data.validation, validation), made, made_up
        )


def encode(job: Job) -> tuple[EncodedData, float, int | None] | None:
    """With the seconds to grade an answer, and `stack.layers`. None if the study is told to stop.

    The outputs are kept in the trial's folder, so that heads and refits on any node need not run the model.
    """
    order = _Order(job)
    if not job.config.model.name:
        return order.data(Encoding.none(len(order.answers))), 0.0, job.config.stack.layers
    with pretrained_files(job) as files:
        encoder, inputs, layers, grading_seconds = _fast_enough(job, files, order.answers)
        if (encoded := _in_time(job, encoder, inputs, order, grading_seconds)) is None:
            return None
    encoding, grading_seconds = encoded
    if not np.isfinite(rows := encoding.outputs).all():
        raise TrialFailure("The frozen model's output is not finite. Try train.precision=fp32.")
    keys = [*map(input_key, inputs[: len(rows)])]
    with (job.folder / TRAINING_SET).writing() as path:
        save_outputs(path / OUTPUTS, {"0": dict(zip(keys, rows.astype(np.float16), strict=True))})
    job.folder.write(_ORDER, {"keys": keys, "cut": encoding.cut.tolist(), "states": encoding.states.shape[1]})
    return order.data(encoding), grading_seconds, layers


class Chunks:
    """What `encode` will read, in parts that any worker can put into the feature store beforehand."""

    def __init__(self, job: Job) -> None:
        self._job, self._answers, self._files = job, _Order(job).answers, ExitStack()

    def __len__(self) -> int:
        return math.ceil(len(self._answers) / _CHUNK)

    @cached_property
    def _model(self) -> "FrozenEncoder":
        files = self._files.enter_context(pretrained_files(self._job))
        if (encoder := _encoder(self._job, files, self._job.config.stack.layers)).prompt.causal:
            self._answers.sort(key=lambda answer: answer.question_key)
        return encoder

    def __call__(self, number: int) -> None:
        from .engine import wants_bf16

        encoder, answers = self._model, self._answers[number * _CHUNK : (number + 1) * _CHUNK]
        bf16 = wants_bf16(self._job.config.train, encoder.device)
        encoder.encode(answers, TrialData.of(self._job).signals(answers), bf16)


def _encoder(job: Job, files: Path, layers: int | None) -> "FrozenEncoder":
    from ..modeling.entailment import FrozenEncoder

    fp32 = job.config.train.precision == "fp32"
    return FrozenEncoder(files, job.config.prompt.max_tokens, layers=layers, stores=True, fp32=fp32)


def _fast_enough(
    job: Job, files: Path, answers: Sequence[Answer]
) -> tuple["FrozenEncoder", list["Encoded"], int | None, float]:
    """The model with as many layers as the speed limit allows, its inputs, and its time to grade one."""
    layers, most, inputs = job.config.stack.layers, _HEADROOM * most_seconds(job), None
    while True:
        encoder = _encoder(job, files, layers)
        inputs = inputs or encoder.inputs(answers, TrialData.of(job).signals(answers))
        seconds = _seconds_each(encoder, inputs, False)
        if encoder.gains_from_bf16:
            seconds = min(seconds, _seconds_each(encoder, inputs, True) + _REDONE * seconds)
        if seconds <= most:
            return encoder, inputs, layers, seconds
        layers = min(math.floor((layers or encoder.layers) * most / seconds), encoder.depth)
        if layers < max(encoder.layers * (_FEWEST_LAYERS if job.has_fallback else 0), 1):
            require_speed(job, seconds, most)


def _in_time(
    job: Job, encoder: "FrozenEncoder", inputs: Sequence["Encoded"], order: _Order, grading_seconds: float
) -> tuple[Encoding, float] | None:
    """Of the first inputs, with a better estimate of the time to grade. What is stored takes no time."""
    from .engine import wants_bf16

    bf16 = wants_bf16(job.config.train, encoder.device)
    each = _seconds_each(encoder, inputs, bf16) if bf16 or encoder.gains_from_bf16 else grading_seconds
    heartbeat, grace = Heartbeat(job.study, job.folder), GRACE * 60 * (job.config.search.total_minutes or 0)
    slower, chunks, spent, timed = grading_seconds / each, list[Encoding](), each * _TIMED, _TIMED
    # Where there is time for them all, their order is free, and a causal model can share its prefixes.
    rows = [*range(len(inputs))]
    if is_sorted := encoder.prompt.causal and job.seconds_left(grading_seconds) > each * len(inputs):
        rows.sort(key=lambda row: encoder.order(inputs[row]))
        inputs = [inputs[row] for row in rows]
    firsts = {one: place for place, one in reversed([*enumerate(inputs)])}
    is_stored = encoder.store(bf16).has(inputs)
    work = np.cumsum([0, *(firsts[one] == n and not is_stored[n] for n, one in enumerate(inputs))])
    for start in range(0, len(inputs), _CHUNK):
        if heartbeat.stopped(start, len(inputs)):
            return None
        # The first timing is often a fifth too long, so only a hopeless model gives up on it.
        hope, may_yield = 1 if start else _HOPE, job.has_fallback and start <= _CHUNK
        left, stop = job.seconds_left(hope * grading_seconds), min(start + _CHUNK, len(inputs))
        least = len(inputs) if is_sorted else order.to_reach(FEWEST_ENCODED if may_yield else LEAST_ENCODED)
        own = work[stop] - work[start]
        if least > start and left + grace * (not may_yield) < hope * each * (work[least] - work[start]):
            raise OutOfTime
        if least <= start and own and left < each * own:
            break
        began = time.monotonic()
        chunks.append(encoder.run(inputs[start:stop], bf16))
        if own:
            spent, timed = spent + time.monotonic() - began, timed + int(own)
            each, grading_seconds = spent / timed, slower * spent / timed
    encoding = Encoding.joined(chunks)
    return encoding.rows(np.argsort(rows).tolist()) if is_sorted else encoding, grading_seconds


def read_encoded(job: Job) -> EncodedData:
    """What `encode` gave the job."""
    stored = job.folder.read(_ORDER)
    with (job.folder / TRAINING_SET).reading() as path:
        kept = load_outputs(path / OUTPUTS)["0"]
    states, logits = np.split(
        np.array([kept[key] for key in stored["keys"]], np.float32), [stored["states"]], 1
    )
    return _Order(job).data(Encoding(states, logits, np.array(stored["cut"])))


def _seconds_each(encoder: "FrozenEncoder", inputs: Sequence["Encoded"], bf16: bool) -> float:
    """For an input of the mean length. The first pass is not timed, since it reads the weights from disk."""
    sample = list(dict.fromkeys(inputs[:: max(len(inputs) // _TIMED, 1)]))
    encoder.outputs([max(sample, key=len)], bf16)
    began = time.monotonic()
    encoder.outputs(sample, bf16)
    return (time.monotonic() - began) / sum(map(len, sample)) * sum(map(len, inputs)) / len(inputs)
