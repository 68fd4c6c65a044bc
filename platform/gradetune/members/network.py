"""A fine-tuned network, with its own tagger and any memory. `training/loop.py` trains it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..config.loading import with_overrides
from ..config.network import Pooling
from ..config.presets import for_model
from ..config.schema import ClusterConfig, Config, PromptConfig, SearchConfig, TaggerConfig
from ..data.answers import Answer
from ..data.splits import TrainingData, shuffled, unit_hash
from ..evaluation.metrics import Labels
from ..modeling.batch import Batch
from ..modeling.calibration import FEWEST_ANSWERS, fit_temperature, nll
from ..modeling.exemplars import Exemplars
from ..modeling.memory import MEMORY, Memory
from ..modeling.outputs import Outputs, once_each
from ..modeling.pretrained import ADAPTER, BACKBONE, HEAD
from ..signals.tagger import Tagger
from ..storage import Folder, copy_tree, scratch_folder
from ..training.failures import OutOfTime
from ..training.records import Job, Trial, write_training_data
from .base import Cost, DataSize, Epochs, FitData, Learner, Logits, Member, MemberSpec, Refit, Speeds

if TYPE_CHECKING:
    from ..training.engine import StartEngine

log = logging.getLogger(__name__)
_FURTHER_EPOCHS, _SLOWER, _VALIDATION_SHARE = 3, 0.5, 0.15
_PASSES_IN_A_STEP = 4.0
"""A training step, with its dropout and its optimizer, takes about as long as so many forward passes."""


class NetworkMember(Member):
    def __init__(self, spec: "NetworkSpec", folder: Path, kept: Outputs | None) -> None:
        from ..modeling.inference import Inference

        if spec.lora and not (folder / ADAPTER).exists():
            raise FileNotFoundError(f"it lacks {ADAPTER}/")
        self.spec, self.kept, self.tagger = spec, kept, Tagger(spec.tagger)
        self.inference = Inference(folder, spec.prompt, spec.pooling, spec.shared_prefix, spec.fp32)
        self.memory = Memory.load(folder / MEMORY) if spec.memory_weight else None

    def logits(self, batch: Batch) -> Logits:
        """Equal inputs are run once."""
        answers, spec = batch.answers, self.spec
        inputs = self.inference.prompt.encode(answers, [*map(self.tagger.of, answers)], spec.exemplars)
        logits = once_each(inputs, self.inference.logits, self.kept)
        if self.memory:
            logits = logits + spec.memory_weight * self.memory.evidence(answers)
        return Logits(logits, np.array([one.cut for one in inputs], bool))

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_] | None:
        return self.memory.knows(answers) if self.memory else None


class NetworkSpec(MemberSpec):
    FILES: ClassVar[tuple[str, ...]] = (BACKBONE, ADAPTER, HEAD, MEMORY)
    kind: str = "network"
    tagger: TaggerConfig
    prompt: PromptConfig
    shared_prefix: bool = False
    """For an encoder this is another function than full attention, so grading must use the same."""
    pooling: Pooling | None = None
    exemplars: Exemplars = Field(default={})
    lora: bool = False
    """The backbone is the pretrained one, and what it learnt is in the adapter."""
    memory_weight: float = 0.0

    def load(self, folder: Path, kept: Outputs | None = None) -> NetworkMember:
        return NetworkMember(self, folder, kept)


class NetworkLearner(Learner):
    kind, method, spec = "network", "diffcl", NetworkSpec
    distributed = remembers = reads_tag = True
    sections = ("prompt.", "model.", "loss.", "train.")

    def most(self, config: Config) -> int:
        return config.search.average

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        most = config.prompt.max_question_tokens
        question = size.question_tokens if most is None else min(size.question_tokens, most)
        each = (size.tokens + question) * speeds.per_token(config.model.name)
        trained = size.answers * (1 + config.defence.made_up_share)
        step = _PASSES_IN_A_STEP * (2 / 3 if config.model.frozen_layers else 1)
        epoch = each * (step * trained + size.validation) / config.cluster.workers
        return Cost(epoch * config.train.epochs, epoch, each)

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        from ..training.loop import train

        def describe(**learnt: Any) -> NetworkSpec:
            config, model = job.config, job.config.model
            own = {
                "tagger": config.tagger,
                "prompt": config.prompt,
                "pooling": model.pooling,
                "lora": model.lora,
                "fp32": config.train.precision == "fp32",
            }
            return NetworkSpec.model_validate(own | learnt | {"base_model": model.name})

        return train(job, start_engine, describe)

    def refit(self, spec: NetworkSpec, folder: Path, data: FitData) -> Refit:
        """Given time, train it further, and keep the new weights if they help on some of the new answers.

        As many old answers as new ones are trained on, lest it forget them.
        """
        if data.deadline is None:
            return Refit()
        from ..training.engine import TorchEngine

        held = {
            id(a) for a in data.new if unit_hash("validation", a.question_key, a.wording) < _VALIDATION_SHARE
        }
        validation = data.batch.only([n for n, a in enumerate(data.batch.answers) if id(a) in held])
        train, new = [a for a in data.new if id(a) not in held], {*map(id, data.new)}
        if len(validation) < FEWEST_ANSWERS // 2 or not train:
            return Refit(note="kept: there are too few new answers to tell whether training helps")
        again = shuffled([a for a in data.batch.answers if id(a) not in new])[: len(train)]
        log.info(
            "Training %s further, for up to %.1f minutes.",
            spec.base_model,
            (data.deadline - time.time()) / 60,
        )
        with scratch_folder(folder.parent) as scratch:
            study, best = Folder.at(scratch), None
            write_training_data(study, TrainingData(data.scale, [*train, *again], validation.answers))
            Trial(number=0).write(study / "trial")
            job = Job(
                _further(data.config, spec),
                study,
                study / "trial",
                self.kind,
                Folder.at(folder / BACKBONE),
                deadline=data.deadline,
                answers_to_grade=data.to_test + 2 * len(validation),
                continues=folder,
            )
            with suppress(OutOfTime):
                for progress, _ in self.fit(job, TorchEngine):
                    best = progress.best
            if best is None:
                return Refit(note="kept: not one epoch, with the test, fits in the time")
            copy_tree(folder, trained := scratch / "trained")
            with job.export(best.epoch).reading() as export:
                spec.copy_files(export, trained)  # its memory and examples stay the parent's
            levels = Labels.of(validation.answers, data.scale).levels
            logits = (spec.load(own).logits(validation).values for own in (folder, trained))
            before, after = (float(nll(own, fit_temperature(own, levels), levels).mean()) for own in logits)
            change = f"log loss on new answers {before:.3f} to {after:.3f}"
            if after >= before:
                return Refit(note=f"kept: training did not help ({change})")
            copy_tree(trained, folder)
        return Refit(note=f"trained for {best.epoch} more epochs: {change}", is_changed=True)


def _further(config: Config, spec: NetworkSpec) -> Config:
    """One process, on the inputs that the network knows, at half of its learning rates."""
    is_own = config.method == NetworkLearner.method
    own = {} if is_own and config.model.name == spec.base_model else for_model(spec.base_model, (), ())
    rate = own.get("train.learning_rate", config.train.learning_rate)
    head_rate = own.get("train.head_learning_rate", config.train.head_learning_rate) or rate
    parts = {
        "tagger": spec.tagger,
        "prompt": spec.prompt,
        "cluster": ClusterConfig(),
        "search": SearchConfig(),
    }
    return with_overrides(
        config.model_copy(update=parts),
        {
            "method": NetworkLearner.method,
            "model.name": spec.base_model,
            "model.pooling": spec.pooling,
            "model.shared_prefix": spec.shared_prefix,
            "model.memory": False,
            "loss.layer": -1,
            "loss.lambda": config.loss.lambda_ * is_own,
            "train.epochs": _FURTHER_EPOCHS,
            "train.learning_rate": rate * _SLOWER,
            "train.head_learning_rate": head_rate * _SLOWER,
            "train.tokens_per_micro_batch": config.train.tokens_per_micro_batch,
            "train.activation_checkpointing": config.train.activation_checkpointing,
        },
    )
