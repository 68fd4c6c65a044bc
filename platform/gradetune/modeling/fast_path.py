"""The fast path on a GPU: attention with no mask, and compiled layers.

It may first run on a user's machine. So it is used only once it has given the plain path's results there.
"""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoModel

from ..errors import first_line
from .attention import IMPLEMENTATION, VarlenLayout
from .network import Network
from .packing import FIXED_ROWS, Pack, Packer
from .pretrained import trusts_remote_code
from .prompt import Encoded, Tokens

log = logging.getLogger(__name__)
Forward = Callable[[Pack], tuple[Tensor, Tensor]]
KERNEL_DEVICES = ("cuda",)
_TOLERANCE = 0.05
"""Of a tensor's norm. Rounding to bf16 costs a layer about 0.01, and a wrong mask several tenths."""
_TOLERANCE_OF_ALL_LAYERS = 0.1
_WORDS = 256
_MOST_GRAPHS = 256
"""Torch's own cap. A process that runs many trials has graphs for each model, LoRA and row length."""


class CheckedPath(NamedTuple):
    packer: Packer
    name: str
    """`compiled`, `varlen` or `plain`, with the reason if a faster one failed its check."""


def choose_path(
    network: Network,
    forward: Forward,
    plain: Packer,
    batch: Sequence[Encoded],
    longest: int,
    *,
    bf16: bool,
    compiles: bool = False,
    from_all_ranks: Callable[[str], Sequence[str]] = lambda own: [own],
) -> CheckedPath:
    """The fastest path that agrees with the plain one on this batch. Every rank must call it.

    Outputs and gradients are compared on a new layer of the network's own shape, since an engine allows no
    backward pass but a step's. The network itself must then give the same outputs too.
    """
    device, reason = network.head.weight.device, ""
    if not (bf16 and device.type in KERNEL_DEVICES) or plain.mode == "padded" or not _takes_kernel(network):
        return CheckedPath(plain, "plain")
    for compiled in dict.fromkeys((compiles and bool(network.layers), False)):
        name = "compiled" if compiled else "varlen"
        packer = replace(plain, varlen=longest, fixed_rows=compiled)
        # No rank enters the engine's collectives unless all have passed on their own.
        one_layer = partial(
            _compare_one_layer, network, plain, packer, batch, getattr(forward, "autocasts", False)
        )
        fault = max(from_all_ranks(_fault(one_layer)))
        fault = fault or max(from_all_ranks(_fault(partial(_compare, forward, plain, packer, batch, device))))
        if not fault:
            if compiled:
                compile_layers(network)
            return CheckedPath(packer, name + reason)
        log.warning(
            "THE FAST PATH IS NOT USED: the %s path %s. The results are right without it, but come more "
            "slowly. Check the versions of torch and of the driver with `gradetune doctor`.",
            name,
            fault,
        )
        reason = f" (the {name} path {fault})"
    return CheckedPath(plain, "plain" + reason)


def compile_layers(network: Network) -> None:
    """All layers share one graph for each of `FIXED_ROWS`. Validation, whose rows are long, uses none."""
    options: dict[str, Any] = {"dynamic": False, "recompile_limit": _MOST_GRAPHS}
    if "recompile_limit" not in signature(torch.compile).parameters:  # torch 2.11
        torch._dynamo.config.recompile_limit = options.pop("recompile_limit")
    for layer in network.layers:
        compiled = torch.compile(layer.forward, **options)
        layer.forward = partial(_forward, layer, layer.forward, compiled)


def _forward(layer: nn.Module, eager: Any, compiled: Any, states: Tensor, *more: Any, **named: Any) -> Any:
    layout = named.get("packed_layout")
    if not (layer.training and isinstance(layout, VarlenLayout) and states.shape[1] in FIXED_ROWS):
        return eager(states, *more, **named)
    for places in (layout.keys, layout.query_bounds, layout.key_bounds):
        torch._dynamo.mark_dynamic(places, 0)
    return compiled(states, *more, **named)


def _takes_kernel(network: Network) -> bool:
    """It has no terms for DeBERTa's distances, and no dropout."""
    rates = network.backbone.config.to_dict().items()
    drops = any(rate for name, rate in rates if name.startswith(("attention", "attn")) and "drop" in name)
    trains = any(parameter.requires_grad for parameter in network.backbone.parameters())
    return not (network.deberta or (drops and trains))


def _fault(compare: Callable[[], str]) -> str:
    try:
        return compare()
    except Exception as error:  # a kernel or a compiler that this machine lacks fails in many ways
        return f"failed with {first_line(error)}"


@torch.no_grad()
def _compare(forward: Forward, plain: Packer, fast: Packer, batch: Sequence[Encoded], device: Any) -> str:
    expected, found = ({"output": torch.cat(forward(one.pack(batch, device)), 1)} for one in (plain, fast))
    return _difference(expected, found, _TOLERANCE_OF_ALL_LAYERS)


@torch.enable_grad()
def _compare_one_layer(
    network: Network, plain: Packer, fast: Packer, batch: Sequence[Encoded], autocasts: bool
) -> str:
    """In the engine's own precision, so that the graph which is checked is the one that trains."""
    twin, device = _one_layer_like(network), network.head.weight.device
    if not autocasts:
        twin.to(torch.bfloat16)
    batch = [Encoded(_within_words(one.prefix), _within_words(one.suffix)) for one in batch]
    # A key's bias moves all scores alike, so its gradient is rounding alone.
    trained = {name: p for name, p in twin.named_parameters() if p.requires_grad and p.dim() > 1}

    def results(packer: Packer) -> dict[str, Tensor]:
        with torch.autocast(device.type, torch.bfloat16, enabled=autocasts):
            output = torch.cat(twin(packer.pack(batch, device)), 1)
        weights = torch.arange(output.numel(), device=device).sin().view_as(output)
        gradients = torch.autograd.grad(output, [*trained.values()], weights, materialize_grads=True)
        return {"output": output.detach()} | {
            f"gradient of {n}": g for n, g in zip(trained, gradients, strict=True)
        }

    expected = results(plain)
    if fast.fixed_rows:
        compile_layers(twin)
    return _difference(expected, results(fast), _TOLERANCE)


def _within_words(tokens: Tokens) -> Tokens:
    """A tag's token is negative, and stays."""
    return tuple(min(token, token % _WORDS) for token in tokens)


def _one_layer_like(network: Network) -> Network:
    """With random weights, a small vocabulary and no dropout, in training mode."""
    architecture = copy.deepcopy(network.backbone.config)
    architecture.update({"num_hidden_layers": 1, "vocab_size": _WORDS})
    architecture.update(
        {name: 0.0 for name, rate in architecture.to_dict().items() if "drop" in name and rate}
    )
    if (getattr(architecture, "pad_token_id", None) or 0) >= _WORDS:
        architecture.pad_token_id = 0
    device, dtype = network.head.weight.device, network.backbone.dtype
    with torch.random.fork_rng([device] if device.type == "cuda" else []), device:
        torch.manual_seed(0)
        backbone = AutoModel.from_config(architecture, dtype=dtype, trust_remote_code=trusts_remote_code())
        backbone.config._attn_implementation = IMPLEMENTATION
        if network.has_adapter:
            from peft import get_peft_model

            lora = copy.deepcopy(network.backbone.peft_config["default"])
            lora.init_lora_weights, lora.lora_dropout, lora.inference_mode = False, 0.0, False
            lora.target_modules = "all-linear"
            backbone = get_peft_model(backbone, lora)
        return Network(backbone, network.tags.num_embeddings, network.head.out_features).train()


def _difference(expected: dict[str, Tensor], found: dict[str, Tensor], tolerance: float) -> str:
    for name, tensor in expected.items():
        error, size = (float(t.norm(dtype=torch.float32)) for t in (found[name] - tensor, tensor))
        if not error <= tolerance * size:
            return f"differs from the plain one by {error / (size or 1):.0%} in its {name}"
    return ""
