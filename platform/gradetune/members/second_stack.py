"""A stack on a second, smaller frozen model. It errs differently from the lead, so their blend is better."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.loading import Settings
from ..config.schema import Config
from ..modeling.batch import Batch
from ..modeling.outputs import Outputs
from ..modeling.stack import Stack
from ..training.failures import OutOfTime
from ..training.records import Job
from .base import Cost, DataSize, Epochs, FitData, Logits, Member, Refit, Speeds
from .stack import STACK, StackLearner, StackMember, StackSpec

if TYPE_CHECKING:
    from ..modeling.entailment import FrozenEncoder
    from ..training.engine import StartEngine


def _read_by(encoder: "FrozenEncoder", batch: Batch) -> Batch:
    """The answers that the lead's model has read, as this one reads them."""
    count = batch.encoded
    return replace(batch, encoding=encoder.encode(batch.answers[:count], batch.signals[:count]))


@dataclass(frozen=True)
class SecondStackMember(Member):
    stack: StackMember
    encoder: "FrozenEncoder"

    def logits(self, batch: Batch) -> Logits:
        return self.stack.logits(_read_by(self.encoder, batch))


class SecondStackSpec(StackSpec):
    kind: str = "second_stack"

    def load(self, folder: Path, kept: Outputs | None = None) -> SecondStackMember:
        return SecondStackMember(StackMember(Stack.load(folder / STACK)), self.frozen_model(folder, kept))

    def encoder(self, folder: Path, kept: Outputs | None = None) -> None:
        return None


class SecondStackLearner(StackLearner):
    kind, method, spec, complements = "second_stack", None, SecondStackSpec, True

    def trials(self, config: Config, speeds: Speeds) -> list[Settings]:
        """The largest first. The scheduler takes one that is smaller than the lead's."""
        sizes = (None, "", *config.search.larger_models)  # those are read only to choose among them
        own = [one for one in super().trials(config, speeds) if one.get("model.name") not in sizes]
        return sorted(own, key=lambda one: -speeds.per_token(one["model.name"]))[1:]

    def label(self, config: Config) -> str:
        return f"second {super().label(config)}"

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        cost = super().estimate(config, size, speeds)
        return cost._replace(least=cost.passes)

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        for progress, is_last in super().fit(job, start_engine):
            if "stack.answers" in progress.limits:  # the rest would have to be read as the grader is made
                raise OutOfTime
            yield progress, is_last

    def refit(self, spec: StackSpec, folder: Path, data: FitData) -> Refit:
        encoder = spec.frozen_model(folder, data.kept)
        own = replace(data, batch=_read_by(encoder, data.batch), made_up=_read_by(encoder, data.made_up))
        return super().refit(spec, folder, own)
