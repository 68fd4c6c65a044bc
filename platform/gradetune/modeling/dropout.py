"""Dropout with cheap random numbers. On a CPU, torch's own spends a tenth of a step drawing them."""

import numpy as np
import torch
from torch import Tensor, nn

_STEPS = 2**16
"""Each element draws 16 bits, so a rate is rounded to a multiple of one in this many."""


def dropout(states: Tensor, rate: float) -> Tensor:
    """Seeded from torch's generator, so that whatever repeats torch's dropout repeats this."""
    dropped = round(rate * _STEPS)
    if states.device.type != "cpu" or not 0 < dropped < _STEPS:
        return nn.functional.dropout(states, rate)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-states.numel() // 4))
    kept = words.view(np.uint16)[: states.numel()] >= dropped
    factors = torch.from_numpy(kept.view(np.uint8)).view(states.shape).to(states.dtype)
    return states * factors.mul_(_STEPS / (_STEPS - dropped))


class _Dropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return dropout(states, self.p) if self.training else states


def use_cheap_dropout(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, _Dropout(child.p).train(child.training))
