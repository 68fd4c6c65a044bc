"""The stack: linear models on n-grams, signals and a frozen encoder's states. No network is trained."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ..config.loading import Settings
from ..config.schema import Config
from ..data.answers import Answer
from ..modeling.batch import Batch, Encoding
from ..modeling.outputs import OUTPUTS, Outputs, input_key, save_outputs
from ..modeling.pretrained import BACKBONE
from ..modeling.stack import Stack
from ..signals.reading import Signals
from ..training.defences import fit_detectors, made_up_to_encode, stack_trains_on
from ..training.failures import OutOfTime, TrialFailure
from ..training.records import Job
from ..training.stacking import fit_stack
from ..training.stop_signal import Heartbeat
from ..training.training_set import TRAINING_SET
from ..training.trial_data import TrialData, pretrained_files
from .base import Cost, DataSize, Epochs, FitData, Learner, Logits, Member, MemberSpec, Refit, Speeds
from .cross_validation import cross_validated_trial, shuffled

if TYPE_CHECKING:
    from ..modeling.entailment import FrozenEncoder
    from ..modeling.prompt import Encoded
    from ..training.engine import StartEngine

STACK = "stack.safetensors"
_CHUNK, _TIMED = 256, 48
_FEWEST_ENCODED = 1000
"""If time allows fewer training answers than this, and there are more, a smaller model is the better use."""
_MINUTES_FOR_LARGER = 30
"""On CPUs, a larger frozen model grades only a few answers a second. Who asks for a short wait gets none."""
_MARGIN_FOR_LARGER = 1.25
_FITTING_SECONDS = 0.002
"""For each answer, on two cores. A frozen model's states double it."""


class StackMember(Member):
    def __init__(self, stack: Stack) -> None:
        self.stack = stack

    def logits(self, batch: Batch) -> Logits:
        return Logits(self.stack.logits(batch).astype(np.float32), batch.encoding.cut)

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_]:
        return self.stack.knows(answers)


class StackSpec(MemberSpec):
    FILES: ClassVar[tuple[str, ...]] = (STACK, BACKBONE)
    kind: str = "stack"
    max_tokens: int

    def load(self, folder: Path, kept: Outputs | None = None) -> StackMember:
        return StackMember(Stack.load(folder / STACK))

    def encoder(self, folder: Path, kept: Outputs | None = None) -> "FrozenEncoder | None":
        if not self.base_model:
            return None
        from ..modeling.entailment import FrozenEncoder

        return FrozenEncoder(folder / BACKBONE, self.max_tokens, kept)


class StackLearner(Learner):
    kind, method, spec, cross_validates = "stack", "stack", StackSpec, True
    sections = ("prompt.max_tokens", "model.revision", "stack.answers")

    def trials(self, config: Config, speeds: Speeds) -> list[Settings]:
        """The one with no frozen model comes first, so that any budget ends with a grader."""
        if not config.search.stack:
            return [{}] if config.method == self.method else []
        is_patient = speeds.on_gpus or (config.search.total_minutes or 0) >= _MINUTES_FOR_LARGER
        models = [m for m in config.stack.models if is_patient or not _is_larger(m, config, speeds)]
        return [{"method": "stack", "model.name": model} for model in ("", *models)]

    def label(self, config: Config) -> str:
        name = super().label(config)
        return f"stack with frozen {name}" if name else "stack of n-grams and signals"

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        model = config.model.name or ""
        each, others = size.tokens * speeds.per_token(model), size.validation + size.made_up
        whole = each * (others + min(size.answers, config.stack.answers))
        least = min(whole, each * (others + _FEWEST_ENCODED))
        # On only some of the answers, a larger model would not beat the first.
        least = whole * _MARGIN_FOR_LARGER if _is_larger(model, config, speeds) else least
        return Cost(whole, least, each, _FITTING_SECONDS * (size.answers + others) * (1 + bool(model)))

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        """Yields once. If the study is told to stop, it does not."""
        began, config, read = time.monotonic(), job.config, TrialData.of(job)
        data = read.data
        made = made_up_to_encode(data.train, data.scale, config.defence)
        answers = [*(one.answer for one in made), *data.validation, *shuffled(data.train)]
        first, signals = len(made) + len(data.validation), read.signals(answers)
        wanted = min(len(answers), first + config.stack.answers)
        encoding, grading_seconds = Encoding.none(wanted), 0.0
        if config.model.name:
            if (encoded := _encode(job, answers[:wanted], signals[:wanted], first)) is None:
                return
            encoding, grading_seconds = encoded
        everything = Batch(answers, signals, encoding)
        made_up, validation, train = (
            everything[: len(made)],
            everything[len(made) : first],
            everything[first:],
        )
        joining = stack_trains_on(made, train.encoded, config.defence)
        own = FitData(config, data.scale, train, made_up.only(joining), [made[n].source for n in joining])
        spec = StackSpec(base_model=config.model.name or "", max_tokens=config.prompt.max_tokens)
        kinds, missed = [one.kind for one in made], None
        if made:
            _, missed = fit_detectors(train, made_up, kinds, data.scale, config.defence.false_flags)
        progress = cross_validated_trial(job, self, spec, own, validation, began)
        assert progress.best
        changes = {
            "best": progress.best.model_copy(update={"missed_by_flags": missed}),
            "limits": {"stack.answers": train.encoded} if everything.encoded < wanted else {},
            "grading_seconds": grading_seconds,
        }
        yield progress.model_copy(update=changes), True

    def refit(self, spec: StackSpec, folder: Path, data: FitData) -> Refit:
        """The made-up answers are trained on, and never scored."""
        stack, known, new = fit_stack(data.made_up + data.batch, data.scale, data.seed, data.sources)
        stack.save(folder / STACK)
        return Refit(known[len(data.made_up) :], new[len(data.made_up) :])


def _is_larger(model: str, config: Config, speeds: Speeds) -> bool:
    """Than the first of `stack.models`."""
    first = next(iter(config.stack.models), model)
    return speeds.per_token(model) > speeds.per_token(first)


def _encode(
    job: Job, answers: Sequence[Answer], signals: Sequence[Signals], held: int
) -> tuple[Encoding, float] | None:
    """As many first answers as there is time for, and the seconds that grading one will take.

    The outputs are kept in the trial's folder, so that its refit need not run the model.
    """
    import torch

    from ..modeling.entailment import FrozenEncoder
    from ..training.engine import wants_bf16

    with pretrained_files(job) as files:
        encoder = FrozenEncoder(files, job.config.prompt.max_tokens)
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
    if not np.isfinite(rows := np.hstack([encoding.states, encoding.logits])).all():
        raise TrialFailure("The frozen model's output is not finite. Try train.precision=fp32.")
    with (job.folder / TRAINING_SET).writing() as path:
        save_outputs(path / OUTPUTS, {"0": dict(zip(map(input_key, inputs), rows, strict=False))})
    return encoding, grading_seconds


def _seconds_each(encoder: "FrozenEncoder", inputs: Sequence["Encoded"]) -> float:
    """For an input of the mean length. The first pass is not timed, since it reads the weights from disk."""
    sample = list(dict.fromkeys(inputs[:: max(len(inputs) // _TIMED, 1)]))
    encoder.run(sample[:2])
    began = time.monotonic()
    encoder.run(sample)
    return (time.monotonic() - began) / sum(map(len, sample)) * sum(map(len, inputs)) / len(inputs)
