"""A model's architecture, as far as memory and time depend on it. No weight is read."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ..config.schema import ModelConfig
from ..errors import InputError, first_line
from ..modeling.pretrained import fetch, is_local, trusts_remote_code
from ..records import FrozenModel
from .hardware import catalog

_DROPOUT = ("dropout", "dropout_prob", "pdrop")


class Linear(NamedTuple):
    name: str
    """Its path in the model, with the layer's number left out."""
    inputs: int
    outputs: int
    copies: int


class Shape(FrozenModel):
    parameters: int
    """Of the backbone, without a language-model head or pooler."""
    embedding: int
    largest_module: int
    linears: tuple[Linear, ...]
    hidden: int
    layers: int
    heads: int
    query_width: int
    key_width: int
    intermediate: int
    causal: bool
    dropout: bool = False
    head_norms: bool = False
    """Queries and keys are normalised in each head, as Qwen3's are."""

    def adapted(self, model: ModelConfig) -> list[Linear]:
        targets = tuple(f".{name}" for name in model.lora_targets or ())
        chosen = [one for one in self.linears if not targets or one.name.endswith(targets)]
        # A target such as `layers.3.mlp.up_proj` names no whole kind, so all layers stand as its bound.
        return (chosen or list(self.linears)) if model.lora else []

    def adapters(self, model: ModelConfig) -> int:
        return sum(model.lora_rank * (one.inputs + one.outputs) * one.copies for one in self.adapted(model))

    def trained(self, model: ModelConfig) -> int:
        """Leaves out the head and the tags, which are a few rows."""
        if model.lora:
            return self.adapters(model)
        return self.parameters - (0 if model.train_word_embeddings else self.embedding)

    @property
    def in_linears(self) -> int:
        return sum(one.inputs * one.outputs * one.copies for one in self.linears)


@cache
def shipped() -> dict[str, dict[str, Any]]:
    """The architectures that come with the package, by hub id."""
    table = catalog()["qwen3"]
    return {f"Qwen/Qwen3-{size}": table["shared"] | own for size, own in table["sizes"].items()}


def is_shipped(name: str) -> bool:
    return name.removesuffix("-Base") in shipped() and not is_local(name)


def read_shape(name: str, revision: str | None = None) -> Shape:
    """A folder needs only its config.json."""
    if is_shipped(name):
        return of_qwen3(shipped()[name.removesuffix("-Base")])
    folder = Path(name).expanduser() if is_local(name) else fetch(name, revision, weights=False)
    try:
        written = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"model.name: cannot read the config.json of {name} ({first_line(error)}). "
            "Give a folder as `save_pretrained` writes it."
        ) from error
    plain = written.get("model_type") == "qwen3" and not written.get("attention_bias")
    whole = written.keys() >= next(iter(shipped().values())).keys()
    return of_qwen3(written) if plain and whole and "auto_map" not in written else on_meta_device(folder)


def model_size(name: str, revision: str | None = None) -> int:
    """Its layers times their width squared, which its time is in proportion to."""
    if is_local(name) or name not in catalog()["encoders"]:
        shape = read_shape(name, revision)
        return shape.layers * shape.hidden**2
    layers, width = catalog()["encoders"][name]
    return int(layers * width**2)


def of_qwen3(config: Mapping[str, Any]) -> Shape:
    hidden, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    heads, width = config["num_attention_heads"], config["head_dim"]
    queries, keys = heads * width, config["num_key_value_heads"] * width
    sizes = {
        "self_attn.q_proj": (hidden, queries),
        "self_attn.k_proj": (hidden, keys),
        "self_attn.v_proj": (hidden, keys),
        "self_attn.o_proj": (queries, hidden),
        "mlp.gate_proj": (hidden, inner),
        "mlp.up_proj": (hidden, inner),
        "mlp.down_proj": (inner, hidden),
    }
    embedding, weights = config["vocab_size"] * hidden, [prod(size) for size in sizes.values()]
    return Shape(
        parameters=embedding + layers * (sum(weights) + 2 * hidden + 2 * width) + hidden,
        embedding=embedding,
        largest_module=max(embedding, *weights),
        linears=tuple(Linear(f".layers.{name}", *size, layers) for name, size in sizes.items()),
        hidden=hidden,
        layers=layers,
        heads=heads,
        query_width=queries,
        key_width=keys,
        intermediate=inner,
        causal=True,
        dropout=bool(config.get("attention_dropout")),
        head_norms=True,
    )


def on_meta_device(folder: Path) -> Shape:
    """Of any architecture, by building it without storage."""
    import torch
    from transformers import AutoModel

    from ..modeling.backbone import is_causal, load_architecture, quietly

    config = load_architecture(folder)
    try:
        with torch.device("meta"), quietly():
            model = AutoModel.from_config(config, trust_remote_code=trusts_remote_code())
        hidden, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
    except (ValueError, AttributeError) as error:
        raise InputError(
            f"model.name: cannot tell the shape of the model in {folder} ({first_line(error)})."
        ) from error
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    modules = dict(model.named_modules())
    linears = Counter(
        ("".join(f".{part}" for part in name.split(".") if not part.isdigit()), m.in_features, m.out_features)
        for name, m in modules.items()
        if isinstance(m, torch.nn.Linear)
    )
    # GPT-2's layers are not torch's Linear, and hold their weights the other way round.
    linears.update(
        (f".{name.rpartition('.')[2]}", m.nx, m.nf)
        for name, m in modules.items()
        if type(m).__name__ == "Conv1D"
    )
    width = getattr(config, "head_dim", None) or hidden // heads
    return Shape(
        parameters=sum(p.numel() for p in model.parameters()),
        embedding=model.get_input_embeddings().weight.numel(),
        largest_module=max(sum(p.numel() for p in m.parameters(recurse=False)) for m in modules.values()),
        linears=tuple(Linear(*kind, copies) for kind, copies in linears.items()),
        hidden=hidden,
        layers=layers,
        heads=heads,
        query_width=heads * width,
        key_width=(getattr(config, "num_key_value_heads", None) or heads) * width,
        intermediate=getattr(config, "intermediate_size", None) or 4 * hidden,
        causal=is_causal(config),
        dropout=any(value for name, value in config.to_dict().items() if name.endswith(_DROPOUT)),
        head_norms=any(name.endswith(".q_norm") for name in modules),
    )
