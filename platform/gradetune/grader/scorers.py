"""The ways from an answer and its signals to a level: a network, a stack, or NSSC alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..data.answers import Answer
from ..errors import GradetuneError, InputError
from ..modeling.arrays import reading
from ..modeling.backbone import best_device, grading_dtype, load_tokenizer, multiply_with_onednn
from ..modeling.calibration import Scored, decide, probabilities
from ..modeling.embedding import Embedder
from ..modeling.entailment import FrozenEncoder
from ..modeling.fast_path import CheckedPath, choose_path
from ..modeling.memory import Memory
from ..modeling.network import Network, choose_packer
from ..modeling.outputs import Outputs, once_each
from ..modeling.packing import TOKENS_PER_PASS, Packer
from ..modeling.pretrained import ADAPTER, BACKBONE
from ..modeling.prompt import Encoded, Prompt
from ..modeling.stack import Encoding, Stack
from ..signals import nssc
from ..signals.reading import Signals
from ..signals.tagger import Tagger
from .spec import MEMORY, STACK, GraderSpec

Logits = tuple[NDArray[np.float32], list[bool]]
"""[answers, levels], and whether each input was cut."""
_PER_FAST_PASS = 4 * TOKENS_PER_PASS


class Scorer(ABC):
    def encode(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> Encoding:
        """By its frozen model, if it has one. The detectors read this too."""
        return Encoding.none(len(answers))

    def keep_outputs(self, members: dict[int, Outputs]) -> None:
        """From now on, each of its models reads from and adds to its own place in `members`."""
        return

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_] | None:
        """Whether it has learnt from other answers to each one's question. None if it cannot tell."""
        return None

    @abstractmethod
    def __call__(
        self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding
    ) -> list[Scored]: ...


class LogitScorer(Scorer):
    """Adds its partners' logits to its own, and decides by the calibrated sum, under NSSC."""

    def __init__(self, spec: GraderSpec, folder: Path) -> None:
        self.spec = spec
        self.ensemble_members = [
            NetworkScorer(GraderSpec.load(own), own) for own in spec.ensemble_members(folder)
        ]
        if any(member.spec.scale != spec.scale for member in self.ensemble_members):
            raise InputError(f"The grader in {folder} has a partner with other grades. Copy it again.")

    @abstractmethod
    def own_logits(
        self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding
    ) -> Logits: ...

    def weights(self, answers: Sequence[Answer]) -> NDArray[np.float32]:
        """[answers or 1, members], with its own first."""
        return np.array([self.spec.weights or (1.0,)], dtype=np.float32)

    def keep_outputs(self, members: dict[int, Outputs]) -> None:
        for place, member in enumerate(self.ensemble_members, start=1):
            member.kept = members.setdefault(place, {})

    def __call__(
        self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding
    ) -> list[Scored]:
        spec, (own_weight, *weights) = self.spec, self.weights(answers).T[:, :, None]
        own, cut = self.own_logits(answers, signals, encoding)
        logits = own_weight * own
        for weight, member in zip(weights, self.ensemble_members, strict=True):
            theirs, cut_there = member.as_partner(answers, signals)
            logits = logits + weight * theirs
            cut = [here or there for here, there in zip(cut, cut_there, strict=True)]
        if not np.isfinite(logits).all():
            raise GradetuneError(
                "The network's output is not finite, so nothing was graded. Train the grader again."
            )
        calibrated = probabilities(logits, spec.calibration.temperature)
        levels = decide(calibrated, spec.scale.positions, spec.cut_points)
        levels = nssc.adjust(levels, signals, spec.coefficients, spec.scale)
        confidence = calibrated[np.arange(len(levels)), levels]
        return list(map(Scored, levels.tolist(), confidence.tolist(), cut, calibrated.tolist(), own.tolist()))


class StackScorer(LogitScorer):
    def __init__(self, spec: GraderSpec, folder: Path) -> None:
        with reading(folder):
            self.stack = Stack.load(folder / STACK)
        self.encoder = (
            FrozenEncoder(folder / BACKBONE, spec.prompt.max_tokens, grading_dtype())
            if spec.base_model
            else None
        )
        super().__init__(spec, folder)

    def encode(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> Encoding:
        return self.encoder.encode(answers, signals) if self.encoder else super().encode(answers, signals)

    def keep_outputs(self, members: dict[int, Outputs]) -> None:
        super().keep_outputs(members)
        if self.encoder:
            self.encoder.kept = members.setdefault(0, {})

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_]:
        return self.stack.knows(answers)

    def own_logits(self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding) -> Logits:
        return self.stack.logits(answers, signals, encoding).astype(np.float32), encoding.cut.tolist()

    def weights(self, answers: Sequence[Answer]) -> NDArray[np.float32]:
        known = super().weights(answers)
        new = np.array(self.spec.new_weights or known[0], dtype=np.float32)
        return np.where(self.stack.knows(answers)[:, None], known, new)


def logits_of(network: Network, packer: Packer, inputs: Sequence[Encoded]) -> NDArray[np.float32]:
    logits, device = (
        np.empty((len(inputs), network.head.out_features), np.float32),
        network.head.weight.device,
    )
    if parts := packer.split(
        inputs, range(len(inputs)), _PER_FAST_PASS if packer.varlen else TOKENS_PER_PASS
    ):
        found = [network(packer.pack([inputs[row] for row in part], device))[0] for part in parts]
        logits[np.concatenate(parts)] = torch.cat(found).cpu().numpy()  # the one wait for a GPU
    return logits


class NetworkScorer(LogitScorer):
    def __init__(self, spec: GraderSpec, folder: Path) -> None:
        self.device, tokenizer = best_device(), load_tokenizer(folder / BACKBONE)
        if spec.lora and not (folder / ADAPTER).exists():
            raise InputError(f"The grader in {folder} is incomplete (it lacks {ADAPTER}/). Copy it again.")
        with reading(folder):
            self.network = (
                Network.load(folder, grading_dtype(), spec.pooling).to(self.device).requires_grad_(False)
            )
            self.memory = Memory.load(folder / MEMORY) if spec.calibration.memory_weight else None
        multiply_with_onednn(self.network.backbone)
        self.path: CheckedPath | None = None
        self.kept: Outputs | None = None
        architecture = self.network.backbone.config
        self.prompt = Prompt(spec.prompt, tokenizer, architecture)
        shared = self.network.causal or spec.shared_prefix
        self.packer = choose_packer(self.network, self.network, tokenizer, shared, self.prompt.limit)
        if spec.shared_prefix and not self.network.causal and self.packer.mode != "shared":
            raise GradetuneError(
                f"The grader in {folder} needs the shared-prefix mask, which this version of transformers "
                "does not pass on. Install the versions in the registered model's requirements.txt."
            )
        super().__init__(spec, folder)

    @torch.no_grad()
    def logits(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> Logits:
        """The network's own. Equal inputs are run once."""
        inputs = self.prompt.encode(answers, [read.tagging for read in signals], self.spec.exemplars)
        logits = once_each(
            inputs, lambda own: logits_of(self.network, self._checked_packer(own), own), self.kept
        )
        return logits, [one.cut for one in inputs]

    def as_partner(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> Logits:
        """With the tags of its own tagger."""
        tagger = Tagger(self.spec.tagger)
        tagged = [replace(read, tagging=tagger.of(a)) for a, read in zip(answers, signals, strict=True)]
        return self.own_logits(answers, tagged, Encoding.none(len(answers)))

    def keep_outputs(self, members: dict[int, Outputs]) -> None:
        super().keep_outputs(members)
        self.kept = members.setdefault(0, {})

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_] | None:
        return self.memory.knows(answers) if self.memory else None

    def _checked_packer(self, inputs: Sequence[Encoded]) -> Packer:
        """It compiles nothing, so that a server starts at once."""
        if not inputs:
            return self.packer
        if self.path is None:
            batch = [inputs[row] for row in self.packer.split(inputs, range(len(inputs)), TOKENS_PER_PASS)[0]]
            is_bf16 = self.network.backbone.dtype == torch.bfloat16
            self.path = choose_path(
                self.network, self.network, self.packer, batch, self.prompt.limit, bf16=is_bf16
            )
        return self.path.packer

    def own_logits(self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding) -> Logits:
        logits, cut = self.logits(answers, signals)
        if self.memory:
            logits = logits + self.spec.calibration.memory_weight * self.memory.evidence(answers)
        return logits, cut


class NsscScorer(Scorer):
    def __init__(self, spec: GraderSpec, encoder: Path) -> None:
        self.spec, self.embedder = spec, Embedder(encoder, spec.prompt.max_tokens)

    def __call__(
        self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding
    ) -> list[Scored]:
        similarity, cut = self.embedder.compare(
            [s.tagging.reference for s in signals],
            [a.student_answer for a in answers],
            self.spec.token_frequencies,
        )
        levels = nssc.cut(
            nssc.score(similarity, signals, self.spec.coefficients), self.spec.cut_points
        ).tolist()
        precisions = self.spec.calibration.precisions
        return list(map(Scored, levels, [precisions[level] if precisions else None for level in levels], cut))
