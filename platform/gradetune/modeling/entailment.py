"""A frozen model. An encoder reads the answer as a premise, and the reference as a hypothesis.

A causal model reads the question and the reference once for all their answers, as a network would.
"""

import hashlib
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import gelu, linear

from ..config.schema import PromptConfig
from ..data.answers import Answer
from ..errors import InputError, first_line
from ..signals.reading import Signals
from .batch import Encoding
from .devices import best_device, has_bf16
from .feature_store import FeatureStore
from .frozen_deberta import FrozenDeberta, is_deberta_v3, read_config
from .outputs import Outputs, once_each
from .prompt import Encoded, Prompt
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from .frozen_backbone import FrozenBackbone

_DEPTH, _CAUSAL_DEPTH = 5 / 6, 2 / 3
"""Where the states are taken. The last layers keep little but the entailment verdict, or the next word."""
_LAYOUT = 1
"""Of the outputs. Raise it with any change to them, so that the feature store's old ones are not used."""
_WIDTH_FOR_BF16 = 256
"""A narrower model spends too little of its time in matrix products."""
_OWN_HEADS: tuple[tuple[str, Callable[[Tensor], Tensor], str], ...] = (
    ("pooler.dense", gelu, "classifier"),  # DeBERTa
    ("bert.pooler.dense", torch.tanh, "classifier"),
    ("classifier.dense", torch.tanh, "classifier.out_proj"),  # RoBERTa
)


class FrozenEncoder:
    """Any encoder or causal model will do. One with no classification head gives no logits."""

    def __init__(
        self,
        folder: Path,
        max_tokens: int,
        kept: Outputs | None = None,
        layers: int | None = None,
        stores: bool = False,
        fp32: bool = False,
    ) -> None:
        """With `layers`, it ends there and gives no logits. With `stores`, it uses the feature store."""
        vocabulary = Vocabulary.load(folder)
        self._folder, self._config, self.device = folder, read_config(folder), best_device()
        as_entailment = {} if vocabulary.causal else {"answer_first": True, "max_question_tokens": 0}
        layout = PromptConfig.model_validate({"tag": False, "max_tokens": max_tokens} | as_entailment)
        self.prompt, self.kept, self._stores = Prompt(layout, vocabulary), kept, stores
        self._files, self._weights = sorted(folder.glob("model*.safetensors")), dict[str, Tensor]()
        try:
            for file in self._files:
                self._weights |= load_file(file)  # mapped, and read only when used
        except SafetensorError as error:
            raise InputError(
                f"Cannot load the weights in {folder} ({first_line(error)}). Copy them again."
            ) from error
        if is_deberta_v3(self._config, self._weights):
            self.layers, self._width = self._config["num_hidden_layers"], self._config["hidden_size"]
        else:
            from .backbone import load_architecture

            architecture = load_architecture(folder)
            self.layers, self._width = architecture.num_hidden_layers, architecture.hidden_size
        if vocabulary.causal:
            layers = layers or max(round(self.layers * _CAUSAL_DEPTH), 1)
        self._end, self.depth = layers and min(layers, self.layers), round(self.layers * _DEPTH)
        self.depth = self._end or self.depth
        heads = (
            own for own in _OWN_HEADS if {f"{own[0]}.weight", f"{own[2]}.weight"} <= self._weights.keys()
        )
        self._head = None if layers else next(heads, None)
        self.gains_from_bf16 = has_bf16(self.device) and self._width >= _WIDTH_FOR_BF16 and not fp32
        self._states = (2 if vocabulary.causal else 3) * self._width
        self._models: dict[bool, FrozenDeberta | FrozenBackbone] = {}
        self._in_store: dict[bool, FeatureStore] = {}
        self._model(False)

    def inputs(self, answers: Sequence[Answer], signals: Sequence[Signals]) -> list[Encoded]:
        return self.prompt.encode(answers, [read.tagging for read in signals])

    def encode(self, answers: Sequence[Answer], signals: Sequence[Signals], bf16: bool = False) -> Encoding:
        return self.run(self.inputs(answers, signals), bf16)

    def run(self, inputs: Sequence[Encoded], bf16: bool = False) -> Encoding:
        """What bf16 gives is not added to `kept`, which would take it for exact."""
        run = partial(self.outputs, bf16=bf16)
        through = partial(self.store(bf16).through, run, order=self.order) if self._stores else run
        kept = ChainMap({}, self.kept) if bf16 and self.kept is not None else self.kept
        states, logits = np.split(once_each(inputs, through, kept), [self._states], 1)
        cut = np.array([one.cut for one in inputs], dtype=bool)
        return Encoding(np.ascontiguousarray(states), np.ascontiguousarray(logits), cut)

    def order(self, one: Encoded) -> Any:
        """Inputs that are near each other in this order are the cheapest to run together."""
        return one.prefix if self.prompt.causal else len(one)

    def store(self, bf16: bool) -> FeatureStore:
        if bf16 not in self._in_store:
            named = repr((_LAYOUT, self._contents, self.depth, self._end, bf16, self.device.type))
            self._in_store[bf16] = FeatureStore(hashlib.sha256(named.encode()).hexdigest()[:32])
        return self._in_store[bf16]

    @torch.inference_mode()
    def outputs(self, inputs: Sequence[Encoded], bf16: bool = False) -> NDArray[np.float32]:
        """Runs the model: the states of the first token, the answer and the reference, then the logits.

        A causal model gives those of the last token and of the answer.
        """
        labels = len(self._weights[f"{self._head[2]}.bias"]) if self._head else 0
        rows = np.empty((len(inputs), self._states + labels), np.float32)
        if self.prompt.causal:
            for part, pooled in cast("FrozenBackbone", self._model(bf16)).pooled(inputs) if inputs else ():
                rows[part] = pooled.cpu().numpy()
            return rows
        for part, states, firsts in (
            self._model(bf16).passes(inputs, self.depth, bool(self._head)) if inputs else ()
        ):
            spans = (n for row in part for n in (1, len(inputs[row].prefix) - 1, len(inputs[row].suffix)))
            lengths = torch.tensor([*spans], device=states.device)
            sums = torch.segment_reduce(states, "sum", lengths=lengths, initial=0)
            means = (sums / lengths.clamp(min=1)[:, None]).view(len(part), -1)
            rows[part] = torch.cat([means.cpu(), self._verdict(firsts.cpu())], 1).numpy()
        return rows

    def _verdict(self, firsts: Tensor) -> Tensor:
        if not self._head:
            return firsts[:, :0]
        dense, activation, classifier = self._head
        inner, outer = (
            [self._weights[f"{name}.{part}"].float() for part in ("weight", "bias")]
            for name in (dense, classifier)
        )
        return linear(activation(linear(firsts, *inner)), *outer)

    def _model(self, bf16: bool) -> "FrozenDeberta | FrozenBackbone":
        if bf16 not in self._models:
            dtype = torch.bfloat16 if bf16 else torch.float32
            if is_deberta_v3(self._config, self._weights):
                self._models[bf16] = FrozenDeberta(self._config, self._weights, dtype, self.device)
            else:
                from .frozen_backbone import FrozenBackbone

                self._models[bf16] = FrozenBackbone(
                    self._folder, self.prompt.limit, self._end, dtype, self.device
                )
        return self._models[bf16]

    @cached_property
    def _contents(self) -> list[str]:
        """A name would not do, since a folder's files can change. The tokens stand for the tokenizer."""
        digests = []
        for path in (self._folder / "config.json", *self._files, *sorted(self._folder.glob("*.py"))):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests
