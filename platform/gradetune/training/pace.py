"""Fitting a network's training into the time that its study has left."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import mean

import torch

from ..modeling.prompt import Encoded
from .engine import Engine, wants_bf16
from .records import Job, Progress

_TIMED_STEPS, _TIMED_ANSWERS = 8, 32
_TIMED_READINGS = 3
"""On a GPU, each is the mean of several steps."""
_HOPELESS = 1.5
_MARGIN = 1.12
"""For checkpoints and exports, and for steps that are slower than the timed ones."""
_FP32_ON_CPUS = 2.2
"""About how much longer grading takes on a CPU that trains in bf16."""


class Pace:
    """Times a trial's first steps, which are still in the warm-up, and then settles its number of epochs."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        steps_per_epoch: int,
        validation: Sequence[Encoded],
        predict: Callable[[Sequence[Encoded]], torch.Tensor],
    ) -> None:
        self._job, self._engine, self._steps_per_epoch = job, engine, steps_per_epoch
        self._validation, self._predict = validation, predict
        self._steps: list[float] = []

    def after_step(self, progress: Progress, seconds: float) -> Progress | None:
        """The progress, with any limit that time sets. None if time has run out. Every rank must call it."""
        self._steps.append(seconds)
        readings = _TIMED_READINGS if self._engine.device.type == "cuda" else _TIMED_STEPS
        is_timed = len(self._steps) >= readings or progress.step >= self._steps_per_epoch
        if progress.grading_seconds is None and is_timed:
            progress = self._settled(progress)
        left = self._job.seconds_left(progress.grading_seconds or 0)
        if progress.grading_seconds is None and self._is_hopeless(left):
            return None
        return progress if left > 0 and progress.limits.get("train.epochs", 1) else None

    def _is_hopeless(self, left: float) -> bool:
        """On a CPU, slow steps would take minutes to time. Not even the fastest so far would do."""
        is_telling = self._engine.device.type == "cpu" and len(self._steps) > 1
        return is_telling and min(self._steps) * self._steps_per_epoch > _HOPELESS * left

    def _settled(self, progress: Progress) -> Progress:
        config, validation, device = self._job.config, self._validation, self._engine.device
        sample = validation[:: max(len(validation) // _TIMED_ANSWERS, 1)]
        self._engine.network.eval()
        began = time.monotonic()
        self._predict(sample).cpu()
        share = sum(map(len, sample)) / sum(map(len, validation))
        validating = (time.monotonic() - began) / share
        self._engine.network.train()
        # One worker grades, though all of them validate.
        grading = validating / len(validation) * config.cluster.workers
        grading *= _FP32_ON_CPUS if device.type == "cpu" and wants_bf16(config.train, device) else 1
        # A GPU's first steps also compile its layers.
        step = min(self._steps) if device.type == "cuda" else mean(self._steps[2:] or self._steps)
        epoch = (step * self._steps_per_epoch + validating) * _MARGIN
        fitting = (self._job.seconds_left(grading) + step * progress.step) / epoch
        limits = {"train.epochs": max(math.floor(fitting), 0)} if fitting < config.train.epochs else {}
        return progress.model_copy(update={"grading_seconds": grading, "limits": limits})
