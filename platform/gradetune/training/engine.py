"""What the loop needs from whatever holds the weights, and the plain one-device way to do it."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from ..config.schema import Config, TrainConfig
from ..modeling.devices import best_device, has_bf16
from ..modeling.network import Network
from ..modeling.packing import Pack

BuildNetwork = Callable[[torch.dtype], Network]


class Engine(Protocol):
    """Every rank calls every method, the same number of times."""

    network: Network
    device: torch.device

    def __call__(self, pack: Pack) -> tuple[Tensor, Tensor]: ...

    def backward(self, loss: Tensor) -> None:
        """Add this pass's part of the gradient. The parts of all passes and ranks are summed."""

    def step(self, lr_multiplier: float) -> None:
        """Clip, update at this share of the peak learning rate, and clear the gradient."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...

    def full_state_dict(self) -> dict[str, Tensor]:
        """The network's `exported_parameters` on the CPU, on rank 0."""


StartEngine = Callable[[BuildNetwork, Config], Engine]


def wants_bf16(config: TrainConfig, device: torch.device) -> bool:
    if config.precision in ("fp32", "bf16"):
        return config.precision == "bf16"
    return has_bf16(device) and (device.type == "cuda" or config.precision == "fastest")


def make_optimizer(network: Network, config: TrainConfig) -> torch.optim.Optimizer:
    """torch's own AdamW, under DeepSpeed too, whose Adam takes minutes to compile."""
    groups = (
        (network.backbone.parameters(), config.learning_rate),
        (
            [*network.tags.parameters(), *network.head.parameters()],
            config.head_learning_rate or config.learning_rate,
        ),
    )
    return torch.optim.AdamW(
        [
            {"params": [p for p in parameters if p.requires_grad], "lr": rate, "peak_lr": rate}
            for parameters, rate in groups
        ],
        weight_decay=config.weight_decay,
        fused=True,
    )


def set_rate(optimizer: torch.optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"] * factor


class TorchEngine:
    """One process, no DeepSpeed. In bf16, trained weights stay fp32 and the passes are autocast."""

    def __init__(self, build: BuildNetwork, config: Config) -> None:
        self.device = best_device()
        self.autocasts = wants_bf16(config.train, self.device)
        dtype = torch.bfloat16 if self.autocasts and config.model.lora else torch.float32
        self.network = build(dtype).to(self.device)
        self.optimizer = make_optimizer(self.network, config.train)
        self._trained = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        self._max_norm = config.train.max_gradient_norm

    def __call__(self, pack: Pack) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.autocasts):
            return self.network(pack)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, lr_multiplier: float) -> None:
        if self._max_norm:
            torch.nn.utils.clip_grad_norm_(self._trained.values(), self._max_norm)
        set_rate(self.optimizer, lr_multiplier)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        weights = {name: parameter.detach() for name, parameter in self._trained.items()}
        # Through a Python file, a full disk is an OSError that says so.
        with (folder / "state.pt").open("wb") as file:
            torch.save({"weights": weights, "optimizer": self.optimizer.state_dict()}, file)

    def load(self, folder: Path) -> None:
        state = torch.load(folder / "state.pt", map_location="cpu", weights_only=True)
        with torch.no_grad():
            for name, parameter in self._trained.items():
                parameter.copy_(state["weights"][name])
        self.optimizer.load_state_dict(state["optimizer"])

    def full_state_dict(self) -> dict[str, Tensor]:
        return {
            name: p.detach().to("cpu", copy=True) for name, p in self.network.exported_parameters().items()
        }
