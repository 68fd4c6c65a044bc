"""Any encoder or causal model that transformers knows, as a frozen model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from .backbone import load_backbone, load_tokenizer
from .devices import multiply_with_onednn
from .network import Network, choose_packer
from .packing import TOKENS_PER_PASS
from .prompt import Encoded


class FrozenBackbone:
    def __init__(
        self, folder: Path, limit: int, layers: int | None, dtype: torch.dtype, device: torch.device
    ) -> None:
        """`limit` is the most tokens of an input. With `layers`, it ends after so many."""
        backbone = load_backbone(folder, dtype, layers=layers)
        self._network, self._device = Network(backbone, 1, 1).eval().to(device), device
        multiply_with_onednn(backbone)
        self._network.pooling = "mean" if self._network.causal else None
        self._packer = choose_packer(self._network, self._network, load_tokenizer(folder), None, limit)

    def pooled(self, inputs: Sequence[Encoded]) -> Iterator[tuple[list[int], Tensor]]:
        """The rows of each pass, with a causal model's state at each one's last token and over its answer."""
        for part in self._packer.split(inputs, range(len(inputs)), TOKENS_PER_PASS):
            pack = self._packer.pack([inputs[row] for row in part], self._device)
            states = self._network.states(pack, False).last_hidden_state.flatten(0, 1).float()
            lasts = ((pack.pooling > 0) * torch.arange(len(states), device=self._device)).argmax(1)
            yield part, torch.cat([states[lasts], pack.pooling @ states], 1)

    def passes(
        self, inputs: Sequence[Encoded], depth: int, to_the_end: bool
    ) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """As `FrozenDeberta.passes`."""
        for part in self._packer.split(inputs, range(len(inputs)), TOKENS_PER_PASS):
            lengths = torch.tensor([len(inputs[row]) for row in part], device=self._device)
            output = self._network.states(
                self._packer.pack([inputs[row] for row in part], self._device), True
            )
            inner, last = output.hidden_states[depth], output.last_hidden_state
            if self._packer.mode == "padded":
                is_token = torch.arange(inner.shape[1], device=self._device) < lengths[:, None]
                yield part, inner[is_token].float(), last[:, 0].float()
            else:
                yield part, inner[0].float(), last[0, lengths.cumsum(0) - lengths].float()
