"""The stack: linear models on n-grams, signals and a frozen encoder's states. No network is trained."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..config.loading import Settings
from ..config.schema import Config
from ..data.answers import Answer
from ..modeling.batch import Batch
from ..modeling.outputs import Outputs
from ..modeling.pretrained import BACKBONE
from ..modeling.stack import Stack
from ..training.defences import fit_detectors
from ..training.encoding import FEWEST_ENCODED, encode
from ..training.records import Job
from ..training.stacking import fit_stack
from .base import Cost, DataSize, Epochs, FitData, Learner, Logits, Member, MemberSpec, Refit, Speeds
from .cross_validation import cross_validated_trial

if TYPE_CHECKING:
    from ..modeling.entailment import FrozenEncoder
    from ..training.engine import StartEngine

STACK = "stack.safetensors"
_MINUTES_FOR_LARGER = 30
"""On CPUs, a larger frozen model grades only a few answers a second. Who asks for a short wait gets none."""
_MARGIN_FOR_LARGER = 1.25
_FITTING_SECONDS = 0.002
"""For each answer, on two cores. A frozen model's states double it."""


class StackMember(Member):
    READS_ENCODING: ClassVar[bool] = True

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
    layers: int | None = None
    """Its frozen model ends after so many."""

    def load(self, folder: Path, kept: Outputs | None = None) -> Member:
        return StackMember(Stack.load(folder / STACK))

    def encoder(self, folder: Path, kept: Outputs | None = None) -> "FrozenEncoder | None":
        return self.frozen_model(folder, kept) if self.base_model else None

    def prepare(self, folder: Path) -> None:
        from ..modeling.vocabulary import Vocabulary

        Vocabulary.load(folder / BACKBONE).save(folder / BACKBONE)

    def frozen_model(self, folder: Path, kept: Outputs | None) -> "FrozenEncoder":
        from ..modeling.entailment import FrozenEncoder

        return FrozenEncoder(
            folder / BACKBONE, self.max_tokens, kept, self.layers, kept is not None, self.fp32
        )


class StackLearner(Learner):
    kind, spec, cross_validates = "stack", StackSpec, True
    method: ClassVar[str | None] = "stack"
    sections = ("prompt.max_tokens", "model.revision", "stack.answers", "stack.layers")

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
        least = min(whole, each * (size.validation + FEWEST_ENCODED + size.made_up / 2))
        # On only some of the answers, a larger model would not beat the first.
        least = whole * _MARGIN_FOR_LARGER if _is_larger(model, config, speeds) else least
        return Cost(whole, least, each, _FITTING_SECONDS * (size.answers + others) * (1 + bool(model)))

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        """Yields once. If the study is told to stop, it does not."""
        began, config, scale = time.monotonic(), job.config, job.data().scale
        if (encoded := encode(job)) is None:
            return
        (train, validation, made, made_up), grading_seconds, layers = encoded
        own = FitData(config, scale, train, *encoded[0].trained_against(config.defence))
        spec = StackSpec(
            base_model=config.model.name or "",
            max_tokens=config.prompt.max_tokens,
            layers=layers,
            fp32=config.train.precision == "fp32",
        )
        kinds, missed = [one.kind for one in made], None
        if made:
            _, missed = fit_detectors(train, made_up, kinds, scale, config.defence.false_flags)
        exported = self.spec(**spec.model_dump(exclude={"kind"}))
        progress = cross_validated_trial(job, StackLearner(), spec, own, validation, began, exported)
        assert progress.best
        limits = {"stack.layers": layers} if layers != config.stack.layers else {}
        limits |= (
            {"stack.answers": train.encoded} if train.encoded < min(len(train), config.stack.answers) else {}
        )
        changes = {
            "best": progress.best.model_copy(update={"missed_by_flags": missed}),
            "limits": limits,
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
