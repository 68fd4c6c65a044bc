"""A frozen encoder that reads the answer as a premise and the reference as a hypothesis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor

from ..config.schema import PromptConfig
from ..data.answers import Answer
from ..errors import InputError
from ..signals.reading import Signals
from .backbone import best_device, grading_dtype, load_backbone, load_tokenizer, multiply_with_onednn
from .batch import Encoding
from .network import Network, choose_packer
from .outputs import Outputs, once_each
from .packing import TOKENS_PER_PASS
from .prompt import Encoded, Prompt

_DEPTH = 5 / 6
"""Where the states are taken. The last layers keep little but the entailment verdict."""
_OWN_HEADS: tuple[tuple[str, Callable[[Tensor], Tensor], str], ...] = (
    ("pooler.dense", torch.nn.functional.gelu, "classifier"),  # DeBERTa
    ("bert.pooler.dense", torch.tanh, "classifier"),
    ("classifier.dense", torch.tanh, "classifier.out_proj"),  # RoBERTa
)


class FrozenEncoder:
    """Any encoder will do. One with no classification head gives no logits."""

    def __init__(self, folder: Path, max_tokens: int, kept: Outputs | None = None) -> None:
        backbone, tokenizer = load_backbone(folder, grading_dtype()), load_tokenizer(folder)
        self.device, layer = best_device(), round(backbone.config.num_hidden_layers * _DEPTH)
        self.network = Network(backbone, 1, backbone.config.hidden_size, layer).eval()
        if self.network.causal:
            raise InputError(
                f"stack.models: {backbone.config.model_type} is a causal model. Give an encoder."
            )
        self._activation: Callable[[Tensor], Tensor] = torch.tanh
        self._classifier = torch.zeros(0, backbone.config.hidden_size), torch.zeros(0)
        self._load_own_head(folder)
        self.kept = kept
        self.network.to(self.device)
        multiply_with_onednn(backbone)
        layout = PromptConfig(tag=False, answer_first=True, max_question_tokens=0, max_tokens=max_tokens)
        self.prompt = Prompt(layout, tokenizer, backbone.config)
        self.packer = choose_packer(self.network, self.network, tokenizer, False, self.prompt.limit)

    def inputs(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> list[Encoded]:
        return self.prompt.encode(answers, [read.tagging for read in signals])

    def encode(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> Encoding:
        return self.run(self.inputs(answers, signals))

    def run(self, inputs: Sequence[Encoded]) -> Encoding:
        states, logits = np.split(
            once_each(inputs, self._outputs, self.kept), [3 * self.network.head.in_features], 1
        )
        cut = np.array([one.cut for one in inputs], dtype=bool)
        return Encoding(np.ascontiguousarray(states), np.ascontiguousarray(logits), cut)

    @torch.no_grad()
    def _outputs(self, distinct: Sequence[Encoded]) -> NDArray[np.float32]:
        """The states, and then the logits."""
        width = self.network.head.in_features
        states = np.empty((len(distinct), 3 * width), np.float32)
        logits = np.empty((len(distinct), len(self._classifier[1])), np.float32)
        for part in self.packer.split(distinct, range(len(distinct)), TOKENS_PER_PASS):
            own = [distinct[row] for row in part]
            pack = self.packer.pack(own, self.device)
            pooling = self._pooling(own, pack.pooling.shape[1]).to(self.device)
            last, inner = (output.cpu() for output in self.network(replace(pack, pooling=pooling)))
            states[part] = inner.reshape(len(own), -1).numpy()
            logits[part] = torch.nn.functional.linear(self._activation(last[::3]), *self._classifier).numpy()
        return np.hstack([states, logits])

    def _pooling(self, inputs: Sequence[Encoded], tokens: int) -> Tensor:
        """Three rows for each input: its first token, the mean of the answer, and that of the reference."""
        padded = self.packer.mode == "padded"
        starts = accumulate((tokens // len(inputs) if padded else len(one) for one in inputs), initial=0)
        pooling = torch.zeros(len(inputs), 3, tokens)
        for rows, one, start in zip(pooling, inputs, starts, strict=False):
            middle = start + len(one.prefix)
            rows[0, start] = 1
            rows[1, start + 1 : middle] = 1 / max(len(one.prefix) - 1, 1)
            rows[2, middle : start + len(one)] = 1 / len(one.suffix)
        return pooling.flatten(0, 1)

    def _load_own_head(self, folder: Path) -> None:
        """Its first layer becomes the network's head."""
        stored: dict[str, Tensor] = {}
        for path in folder.glob("model*.safetensors"):
            with safe_open(path, "pt") as file:
                names = [name for name in file.keys() if "pooler." in name or name.startswith("classifier.")]  # noqa: SIM118
                stored |= {name: file.get_tensor(name).float() for name in names}
        for dense, activation, classifier in _OWN_HEADS:
            if {f"{dense}.weight", f"{classifier}.weight"} <= stored.keys():
                self.network.head.load_state_dict(
                    {part: stored[f"{dense}.{part}"] for part in ("weight", "bias")}
                )
                self._activation = activation
                self._classifier = stored[f"{classifier}.weight"], stored[f"{classifier}.bias"]
                return
