"""Running a trial's frozen model on as many answers as there is time for, and reading the result again."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from ..config.schema import DefenceConfig
from ..data.answers import Answer
from ..data.splits import shuffled, unit_hash
from ..evaluation.made_up import MadeUp
from ..modeling.batch import Batch, Encoding
from ..modeling.outputs import OUTPUTS, input_key, load_outputs, save_outputs
from .defences import made_up_to_encode, stack_trains_on
from .failures import OutOfTime, TrialFailure
from .records import Job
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
_ORDER, _CHUNK_FILE = "encoded.json", "encoding.safetensors"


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


def encode(job: Job) -> tuple[EncodedData, float] | None:
    """With the seconds that grading an answer will take. None if the study is told to stop.

    The outputs are kept in the trial's folder, so that heads and refits need not run the model.
    """
    order = _Order(job)
    if not job.config.model.name:
        return order.data(Encoding.none(len(order.answers))), 0.0
    import torch

    from ..modeling.entailment import FrozenEncoder
    from .engine import wants_bf16

    with pretrained_files(job) as files:
        encoder = FrozenEncoder(files, job.config.prompt.max_tokens)
    inputs = encoder.inputs(order.answers, TrialData.of(job).signals(order.answers))
    each = grading_seconds = _seconds_each(encoder, inputs)
    if wants_bf16(job.config.train, encoder.device):
        encoder.network.backbone.to(torch.bfloat16)
        each = _seconds_each(encoder, inputs)
    heartbeat, grace = Heartbeat(job.study, job.folder), GRACE * 60 * (job.config.search.total_minutes or 0)
    slower, chunks, spent, timed = grading_seconds / each, list[Encoding](), each * _TIMED, _TIMED
    for start in range(0, len(inputs), _CHUNK):
        part, saved = inputs[start : start + _CHUNK], job.folder / "checkpoints" / f"encoded-{start}"
        if not saved.sealed:
            if heartbeat.stopped(start, len(inputs)):
                return None
            # The first timing is often a fifth too long, so only a hopeless model gives up on it.
            hope, may_yield = 1 if start else _HOPE, job.has_fallback and start <= _CHUNK
            left = job.seconds_left(hope * grading_seconds)
            needed = order.to_reach(FEWEST_ENCODED if may_yield else LEAST_ENCODED) - start
            if needed > 0 and left + grace * (not may_yield) < hope * each * needed:
                raise OutOfTime
            if needed <= 0 and left < each * len(part):
                break
            began = time.monotonic()
            with saved.writing() as path:
                save_file(encoder.run(part)._asdict(), path / _CHUNK_FILE)
            saved.seal()
            spent, timed = spent + time.monotonic() - began, timed + len(set(part))
            each, grading_seconds = spent / timed, slower * spent / timed
        with saved.reading() as path:
            chunks.append(Encoding(**load_file(path / _CHUNK_FILE)))
    encoding = Encoding.joined(chunks)
    if not np.isfinite(rows := encoding.outputs).all():
        raise TrialFailure("The frozen model's output is not finite. Try train.precision=fp32.")
    keys = [*map(input_key, inputs[: len(rows)])]
    with (job.folder / TRAINING_SET).writing() as path:
        save_outputs(path / OUTPUTS, {"0": dict(zip(keys, rows.astype(np.float16), strict=True))})
    job.folder.write(_ORDER, {"keys": keys, "cut": encoding.cut.tolist(), "states": encoding.states.shape[1]})
    return order.data(encoding), grading_seconds


def read_encoded(job: Job) -> EncodedData:
    """What `encode` gave the job."""
    stored = job.folder.read(_ORDER)
    with (job.folder / TRAINING_SET).reading() as path:
        kept = load_outputs(path / OUTPUTS)["0"]
    states, logits = np.split(
        np.array([kept[key] for key in stored["keys"]], np.float32), [stored["states"]], 1
    )
    return _Order(job).data(Encoding(states, logits, np.array(stored["cut"])))


def _seconds_each(encoder: "FrozenEncoder", inputs: Sequence["Encoded"]) -> float:
    """For an input of the mean length. The first pass is not timed, since it reads the weights from disk."""
    sample = list(dict.fromkeys(inputs[:: max(len(inputs) // _TIMED, 1)]))
    encoder.run(sample[:2])
    began = time.monotonic()
    encoder.run(sample)
    return (time.monotonic() - began) / sum(map(len, sample)) * sum(map(len, inputs)) / len(inputs)
