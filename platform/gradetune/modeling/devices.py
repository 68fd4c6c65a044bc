"""The device that grades, its number formats and its matrix products. Nothing here imports transformers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """A device without these instructions emulates bf16, far more slowly than it runs fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(has.get("avx512_bf16") or has.get("amx_bf16"))


def grading_dtype() -> torch.dtype:
    """Of a network. CPUs grade in fp32 even where bf16 is faster, so that each gives the same grades."""
    return torch.bfloat16 if torch.cuda.is_available() and has_bf16(best_device()) else torch.float32


def _prefers_onednn(device: torch.device) -> bool:
    """torch gives fp32 products to MKL. On AMD's CPUs it is faster with AVX2, but far slower with AVX-512."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"


def multiply(states: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    """A linear layer in its weight's format, with no gradient."""
    states = states.to(weight.dtype)
    if weight.dtype == torch.float32 and _prefers_onednn(states.device):
        after, kind = ("gelu", "none") if gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(states, weight, bias, after, [], kind)
    product = torch.nn.functional.linear(states, weight, bias)
    return torch.ops.aten.gelu_(product) if gelu else product


def multiply_with_onednn(backbone: Any) -> None:
    """Where that is faster. The backbone can then no longer be trained."""
    if _prefers_onednn(backbone.device):
        for layer in backbone.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(multiply, weight=layer.weight, bias=layer.bias)  # type: ignore[method-assign]
