"""Loading and saving a Hugging Face model without its task head, and loading its tokenizer."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors import SafetensorError
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.models.auto import modeling_auto
from transformers.utils import logging as transformers_logging

from ..errors import InputError, first_line
from .pretrained import TRUST_REMOTE_CODE, has_own_code, has_vocabulary, trusts_remote_code

SHARD_BYTES = 4 * 10**9
"""MLflow's server passes each file whole between its store and a client, within one timeout."""


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' bars, and its report of the task head that we leave out on purpose."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


def _unloadable(folder: Path, error: Exception, what: str, remedy: str = "") -> InputError:
    if "trust_remote_code" in str(error) and has_own_code(folder):
        return InputError(
            f"The model in {folder} needs Python code of its own, which was not run. "
            f"If you have read that code and trust it, set {TRUST_REMOTE_CODE}=1 "
            "wherever the model is loaded."
        )
    return InputError(f"{what} in {folder} ({first_line(error)}). {remedy}".rstrip())


def load_architecture(folder: Path) -> Any:
    try:
        architecture = AutoConfig.from_pretrained(folder, trust_remote_code=trusts_remote_code())
    except (OSError, ValueError) as error:
        raise _unloadable(folder, error, "transformers cannot read the model") from error
    if getattr(architecture, "is_encoder_decoder", False):
        raise InputError(
            f"model.name: {architecture.model_type} is an encoder-decoder. Use a causal model or an encoder."
        )
    return architecture


def is_causal(architecture: Any) -> bool:
    kind = architecture.model_type
    if kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return bool(getattr(architecture, "is_decoder", False))
    return kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def longest_input(architecture: Any, tokenizer: Any) -> int:
    positions = getattr(architecture, "max_position_embeddings", None) or tokenizer.model_max_length
    if architecture.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        positions -= 2  # their positions start after the padding token's
    return int(min(positions, tokenizer.model_max_length))


def load_tokenizer(folder: Path) -> Any:
    if not has_vocabulary(folder):
        raise InputError(f"{folder} lacks its tokenizer.json. Copy it again.")
    try:
        with quietly():
            return AutoTokenizer.from_pretrained(folder, trust_remote_code=trusts_remote_code())
    except Exception as error:
        raise _unloadable(folder, error, "Cannot load the tokenizer", "Copy it again.") from error


def load_backbone(
    folder: Path, dtype: torch.dtype = torch.float32, dropout: float | None = None, layers: int | None = None
) -> Any:
    """The model, or its first `layers`, with every weight read from `folder` and none left at random."""
    architecture = load_architecture(folder)
    if layers:
        architecture.num_hidden_layers = layers
    if dropout is not None:
        for name, value in architecture.to_dict().items():
            if ("dropout" in name or name.endswith("pdrop")) and type(value) in (int, float):
                setattr(architecture, name, dropout)
    try:
        with quietly():
            backbone, report = AutoModel.from_pretrained(
                folder,
                config=architecture,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=trusts_remote_code(),
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # refused below, by name
            )
    except (SafetensorError, OSError, ValueError) as error:
        raise _unloadable(folder, error, "Cannot load the weights", "Copy them again.") from error
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(
            f"The model in {folder} lacks {len(missing)} weights, such as {missing[0]}. Copy it again."
        )
    if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
        raise InputError(
            f"The weights in {folder}, such as {misfits[0]}, do not fit its config.json. Copy both again."
        )
    if getattr(backbone, "pooler", None) is not None:
        backbone.pooler = None  # unused, and ZeRO expects a gradient for every trained weight
    return backbone


def save_model(model: Any, weights: dict[str, torch.Tensor], folder: Path) -> None:
    """Write `model`, with `weights` as its parameters, for `from_pretrained` to read.

    `save_pretrained` imports DeepSpeed wherever it is installed, which takes seconds and prints to
    standard output.
    """
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    architecture = copy.deepcopy(model.config)
    architecture.architectures = [type(model).__name__]
    architecture.dtype = next(iter(weights.values())).dtype
    architecture.save_pretrained(folder)
    tensors = {name: tensor.contiguous() for name, tensor in (weights | buffers).items()}
    shards = split_state_dict_into_shards_factory(
        tensors,
        get_storage_size=lambda tensor: tensor.nbytes,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=SHARD_BYTES,
    )
    for file, names in shards.filename_to_tensors.items():
        save_file({name: tensors[name] for name in names}, folder / file, metadata={"format": "pt"})
    if shards.is_sharded:
        index = {"metadata": shards.metadata, "weight_map": shards.tensor_to_filename}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
