"""The two ways from an answer and its signals to a level: a network under NSSC, or NSSC alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..data.answers import Answer
from ..errors import GradetuneError, InputError, first_line
from ..signals import nssc
from ..signals.reading import Signals
from ..signals.tagger import Tagger, Tagging
from .calibration import probabilities
from .memory import Memory
from .modeling.backbone import best_device, load_tokenizer
from .modeling.embedding import Embedder
from .modeling.network import Network, choose_packer
from .prompt import Prompt
from .spec import ADAPTER, BACKBONE, MEMORY, GraderSpec

_TOKENS_PER_PASS = 2048


class Scored(NamedTuple):
    level: int
    confidence: float | None
    cut: bool


class NetworkScorer:
    def __init__(self, spec: GraderSpec, folder: Path) -> None:
        self.spec, self.device = spec, best_device()
        tokenizer = load_tokenizer(folder / BACKBONE)
        dtype = (
            torch.bfloat16 if self.device.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float32
        )
        if spec.lora and not (folder / ADAPTER).exists():
            raise InputError(f"The grader in {folder} is incomplete (it lacks {ADAPTER}/). Copy it again.")
        try:
            self.network = Network.load(folder, dtype, spec.pooling).to(self.device)
            self.memory = Memory.load(folder / MEMORY) if spec.calibration.memory_weight else None
        except (SafetensorError, OSError, ValueError, KeyError) as error:
            raise InputError(
                f"The grader in {folder} is incomplete ({first_line(error)}). Copy it again."
            ) from error
        architecture = self.network.backbone.config
        self.prompt = Prompt(spec.prompt, tokenizer, architecture)
        shared = self.network.causal or spec.shared_prefix
        self.packer = choose_packer(self.network, self.network, tokenizer, shared, self.prompt.limit)
        if spec.shared_prefix and not self.network.causal and self.packer.mode != "shared":
            raise GradetuneError(
                f"The grader in {folder} needs the shared-prefix mask, which this version of transformers "
                "does not pass on. Install the versions in the registered model's requirements.txt."
            )
        self.ensemble_members = [
            NetworkScorer(GraderSpec.load(own), own) for own in spec.ensemble_members(folder)
        ]
        if any(member.spec.scale != spec.scale for member in self.ensemble_members):
            raise InputError(f"The grader in {folder} has a partner with other grades. Copy it again.")

    def logits(
        self, answers: Sequence[Answer], signals: Sequence[Signals]
    ) -> tuple[NDArray[np.float32], list[bool]]:
        """The network's logits, and which inputs were cut. Equal inputs are run once."""
        return self._logits(answers, [s.tagging for s in signals])

    @torch.no_grad()
    def _logits(
        self, answers: Sequence[Answer], taggings: Sequence[Tagging]
    ) -> tuple[NDArray[np.float32], list[bool]]:
        inputs = self.prompt.encode(answers, taggings, self.spec.exemplars)
        rows = {one: row for row, one in enumerate(dict.fromkeys(inputs))}
        distinct = list(rows)
        logits = np.empty((len(distinct), len(self.spec.scale)), dtype=np.float32)
        for part in self.packer.split(distinct, range(len(distinct)), _TOKENS_PER_PASS):
            logits[part] = (
                self.network(self.packer.pack([distinct[i] for i in part], self.device))[0].cpu().numpy()
            )
        if not np.isfinite(logits).all():
            raise GradetuneError(
                "The network's output is not finite, so nothing was graded. Train the grader again."
            )
        return logits[[rows[one] for one in inputs]], [one.cut for one in inputs]

    def _with_memory(self, logits: NDArray[np.float32], answers: Sequence[Answer]) -> NDArray[np.float32]:
        if not self.memory:
            return logits
        return logits + self.spec.calibration.memory_weight * self.memory.evidence(answers)

    def __call__(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> list[Scored]:
        logits, cut = self.logits(answers, signals)
        own_weight, *weights = self.spec.weights or (1.0,)
        logits = own_weight * self._with_memory(logits, answers)
        for weight, member in zip(weights, self.ensemble_members, strict=True):
            tagger = Tagger(member.spec.tagger)
            taggings = [tagger.tag(answer.references, answer.student_answer) for answer in answers]
            theirs, cut_there = member._logits(answers, taggings)
            logits = logits + weight * member._with_memory(theirs, answers)
            cut = [here or there for here, there in zip(cut, cut_there, strict=True)]
        levels = nssc.adjust(logits.argmax(1), signals, self.spec.coefficients, self.spec.scale)
        confidence = probabilities(logits, self.spec.calibration.temperature)[np.arange(len(levels)), levels]
        return list(map(Scored, levels.tolist(), confidence.tolist(), cut))


class NsscScorer:
    def __init__(self, spec: GraderSpec, encoder: Path) -> None:
        self.spec, self.embedder = spec, Embedder(encoder, spec.prompt.max_tokens)

    def __call__(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> list[Scored]:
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
