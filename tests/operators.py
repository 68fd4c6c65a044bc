"""Standing in for a GPU: the meta device, which has no values to wait for, and a kernel for CPUs."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch._inductor import metrics
from torch.nn.attention import varlen
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gradetune.config.loading import parse_config
from gradetune.modeling import fast_path
from gradetune.modeling.attention import IMPLEMENTATION
from gradetune.modeling.packing import Packer
from gradetune.planning.hardware import catalog
from gradetune.training.engine import TorchEngine
from gradetune.training.synthetic import Stepper, random_inputs, random_network

META = torch.device("meta")


def qwen3(size):
    return catalog()["qwen3"]["shared"] | catalog()["qwen3"]["sizes"][size]


class Operators(TorchDispatchMode):
    """Counts the operators on the device. Refuses what CUDA would refuse, or would have the host wait for."""

    def __init__(self, device=META):
        super().__init__()
        self.device, self.counts = device, Counter()

    @classmethod
    def ignore_compile_internals(cls):
        return True  # or torch would run a compiled layer uncompiled

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        tensors = [one for one in tree_leaves((arguments, named)) if isinstance(one, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.dim()}
        assert len(devices) < 2, f"{operator} mixes {devices}"
        if operator is torch.ops.aten._to_copy.default and named.get("device") not in (None, *devices):
            assert named.get("non_blocking") or not devices, "a copy between devices waits"
        result = operator(*arguments, **(named or {}))
        if any(getattr(one, "device", None) == self.device for one in (*tensors, *tree_leaves(result))):
            self.counts[operator] += 1
        return result

    @property
    def launches(self):
        return sum(count for operator, count in self.counts.items() if not operator.is_view)


class MetaEngine:
    """All of a step but the optimizer's one fused update."""

    device = META

    def __init__(self, architecture, config):
        with META:
            self.network = random_network(architecture, config, torch.bfloat16).train()
        self.network.backbone.config._attn_implementation = IMPLEMENTATION
        self.plain = Packer("shared", causal=True)

    def __call__(self, pack):
        with _without_autocast():
            return self.network(pack)

    def backward(self, loss):
        loss.backward()


@contextmanager
def _without_autocast():
    with patch("torch.autocast", lambda *_, **__: nullcontext()):
        yield


def obvious_varlen(query, key, value, query_bounds, key_bounds, longest_query, longest_key, causal, scale):
    """What FlashAttention documents: one sequence at a time, with a causal mask that ends at the last key."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32 and query.dtype == key.dtype == value.dtype
    assert (query_bounds[-1], key_bounds[-1]) == (len(query), len(key))
    assert 0 < query_bounds.diff().min() <= query_bounds.diff().max() <= longest_query
    assert key_bounds.diff().max() <= longest_key
    sharing, outputs = query.shape[1] // key.shape[1], []
    keys, values = (
        one.repeat_interleave(sharing, 1).split(key_bounds.diff().tolist()) for one in (key, value)
    )
    for q, k, v in zip(query.split(query_bounds.diff().tolist()), keys, values, strict=True):
        scores = torch.einsum("qhd,khd->hqk", q.float(), k.float()) * scale
        if causal:
            scores = scores.masked_fill(torch.ones(len(q), len(k)).triu(len(k) - len(q) + 1) > 0, -torch.inf)
        outputs.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), v.float()))
    return torch.cat(outputs).to(query.dtype).contiguous()


@contextmanager
def kernel_on_cpus(attend=obvious_varlen):
    """Gives torch's operator a kernel for CPUs, so that all around it runs as on a GPU."""

    def forward(query, *rest):
        with torch.autocast("cpu", enabled=False):
            output = torch.empty_like(query).copy_(attend(query, *rest[:8]))
        return output, torch.zeros(query.shape[1], len(query)), torch.zeros(2, dtype=torch.uint64)

    def backward(gradient, query, key, value, _, __, *rest):
        def compute():
            inputs = [one.detach().clone().requires_grad_() for one in (query, key, value)]
            found = torch.autograd.grad(attend(*inputs, *rest[:5], rest[6]), inputs, gradient.detach())
            return tuple(
                torch.empty_like(a).copy_(b) for a, b in zip((query, key, value), found, strict=True)
            )

        with ThreadPoolExecutor(1) as thread:  # within an operator, its own thread has autograd switched off
            return thread.submit(compute).result()

    with (
        patch.dict(varlen._varlen_attn._backend_fns, {None: forward}),
        patch.dict(varlen._varlen_attn_backward._backend_fns, {None: backward}),
        patch.object(fast_path, "KERNEL_DEVICES", ("cpu",)),
    ):
        yield


def operators_in_a_step(size, path, lora=False):
    """On CPUs, from two layers and from one at the real width. A fused kernel counts as one operator."""

    def with_layers(layers):
        settings = {"model.fast_path": path, "model.lora": lora, "train.precision": "bf16"}
        architecture = qwen3(size) | {"num_hidden_layers": layers, "vocab_size": 512}
        stepper = Stepper.start(architecture, parse_config(settings), TorchEngine, batch)
        assert stepper.path.name == path
        stepper.step(batch)
        with Operators(torch.device("cpu")) as counted:
            stepper.step(batch)
        return counted.launches

    batch = random_inputs(4, 4, (92, 39), (18, 9))
    torch._dynamo.reset()
    metrics.reset()
    with kernel_on_cpus(), torch._inductor.utils.fresh_cache():
        one, fused = with_layers(1), metrics.generated_kernel_count
        each = with_layers(2) - one
    return one - each + qwen3(size)["num_hidden_layers"] * (each + fused)
