"""A pretrained backbone, the tags' embeddings and a linear head."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..config.network import Pooling
from ..config.schema import ModelConfig
from ..errors import InputError, first_line
from .attention import IMPLEMENTATION
from .backbone import is_causal, load_backbone, save_model
from .deberta import accept_packed_rows, is_packable_deberta, run_packed
from .dropout import use_cheap_dropout
from .packing import Pack, Packer
from .pretrained import ADAPTER, BACKBONE, HEAD
from .prompt import Encoded, tag_token

log = logging.getLogger(__name__)


class Network(nn.Module):
    """Tags have a table of their own, so they train under LoRA and beside frozen word embeddings."""

    def __init__(self, backbone: Any, tags: int, grades: int, contrast_layer: int = -1) -> None:
        super().__init__()
        layers = backbone.config.num_hidden_layers
        if not -layers - 1 <= contrast_layer <= layers:
            raise InputError(f"loss.layer: this model's layers are 0 to {layers} (got {contrast_layer}).")
        self.backbone, self.contrast_layer = backbone, contrast_layer
        self.tags = nn.Embedding(tags, backbone.get_input_embeddings().embedding_dim)
        self.head = nn.Linear(backbone.config.hidden_size, grades)
        self.causal = is_causal(backbone.config)
        self.deberta = is_packable_deberta(backbone.config)
        if self.deberta:
            accept_packed_rows(backbone)
        self.pooling: Pooling | None = None

    @classmethod
    def start(
        cls,
        folder: Path,
        config: ModelConfig,
        tags: int,
        grades: int,
        layer: int,
        seed: int,
        dtype: torch.dtype,
    ) -> "Network":
        """A network ready to train, whose new weights depend on the seed alone."""
        return cls.around(load_backbone(folder, dtype, config.dropout), config, tags, grades, layer, seed)

    @classmethod
    def around(
        cls, backbone: Any, config: ModelConfig, tags: int, grades: int, layer: int, seed: int
    ) -> "Network":
        torch.manual_seed(seed)
        if config.lora:
            backbone = _with_lora(backbone, config)
        else:
            backbone.get_input_embeddings().requires_grad_(config.train_word_embeddings)
        use_cheap_dropout(backbone)
        network = cls(backbone, tags, grades, layer)
        network.pooling = config.pooling
        if config.frozen_layers:
            network.freeze(config.frozen_layers)
        generator = torch.Generator().manual_seed(seed)
        for weight, spread in ((network.tags.weight, 0.05), (network.head.weight, 0.02)):
            drawn = torch.empty_like(weight, device="cpu")  # where the generator is
            weight.data.copy_(drawn.normal_(std=spread, generator=generator))
        nn.init.zeros_(network.head.bias)
        return network

    @classmethod
    def load(cls, folder: Path, dtype: torch.dtype, pooling: Pooling | None = None) -> "Network":
        """The network in a member's folder."""
        backbone = load_backbone(folder / BACKBONE, dtype)
        if (folder / ADAPTER).exists():
            backbone = _load_adapter(backbone, folder / ADAPTER)
        own = load_file(folder / HEAD)
        network = cls(backbone, len(own["tags.weight"]), len(own["head.bias"]))
        network.pooling = pooling
        network.tags.load_state_dict({"weight": own["tags.weight"]})
        network.head.load_state_dict({"weight": own["head.weight"], "bias": own["head.bias"]})
        return network.eval()

    @classmethod
    def continued(cls, folder: Path, config: ModelConfig, dtype: torch.dtype) -> "Network":
        """The network in a member's folder, ready to train further."""
        network = cls.load(folder, dtype, config.pooling)
        learnt = network.exported_parameters()
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name in learnt)
        network.backbone.get_input_embeddings().requires_grad_(False)
        use_cheap_dropout(network.backbone)
        return network

    @property
    def layers(self) -> nn.ModuleList:
        """Empty if they share their weights."""
        count = self.backbone.config.num_hidden_layers
        stacks = (m for m in self.backbone.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
        return next(stacks, nn.ModuleList())

    @property
    def has_adapter(self) -> bool:
        return hasattr(self.backbone, "peft_config")

    def exported_parameters(self) -> dict[str, nn.Parameter]:
        """What `save` needs. A LoRA network's base weights are the pretrained files themselves."""
        return {
            name: parameter
            for name, parameter in self.named_parameters()
            if not self.has_adapter or ".lora_" in name or not name.startswith("backbone.")
        }

    def save(self, folder: Path, whole: dict[str, Tensor]) -> None:
        """Write `whole`, the unpartitioned `exported_parameters`, in transformers' and PEFT's formats."""
        inner = {
            name.removeprefix("backbone."): w for name, w in whole.items() if name.startswith("backbone.")
        }
        save_file(
            {name: w.float() for name, w in whole.items() if not name.startswith("backbone.")}, folder / HEAD
        )
        if self.has_adapter:
            self.backbone.save_pretrained(folder / ADAPTER, state_dict=inner, save_embedding_layers=False)
            (folder / ADAPTER / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        else:
            save_model(self.backbone, inner, folder / BACKBONE)

    def freeze(self, layers: int) -> None:
        """Train nothing below this many layers, the tags included, so that the backward pass ends there."""
        count = self.backbone.config.num_hidden_layers
        if layers > (most := max(len(self.layers) - 1, 0)):
            raise InputError(f"model.frozen_layers: at most {most} of this model's can be (got {layers}).")
        if self.contrast_layer % (count + 1) <= layers:
            raise InputError(
                f"loss.layer: layer {self.contrast_layer} is frozen, so the contrastive terms would train "
                "nothing. Raise it above model.frozen_layers."
            )
        above = {id(parameter) for parameter in self.layers[layers:].parameters()}
        for parameter in (*self.backbone.parameters(), *self.tags.parameters()):
            parameter.requires_grad_(parameter.requires_grad and id(parameter) in above)

    def recompute_activations(self) -> None:
        """Keep only each layer's input for the backward pass."""
        if not self.backbone.supports_gradient_checkpointing:
            raise InputError(
                f"train.activation_checkpointing: {self.backbone.config.model_type} does not support it. "
                "Turn it off, and lower train.tokens_per_micro_batch instead."
            )
        self.backbone.config.use_cache = False  # or transformers warns of a cache that is never used
        enable = getattr(self.backbone, "activation_checkpointing_enable", None)
        (enable or self.backbone.gradient_checkpointing_enable)({"use_reentrant": False})  # transformers 5.17

    def states(self, pack: Pack, of_every_layer: bool) -> Any:
        """The backbone's output."""
        words = self.backbone.get_input_embeddings()(pack.tokens.clamp(min=0))
        tags = self.tags((tag_token(0) - pack.tokens).clamp(min=0)).to(words.dtype)
        embeddings = torch.where((pack.tokens < 0)[..., None], tags, words)
        if self.deberta and "packed_layout" in pack.arguments:
            return run_packed(self.backbone, embeddings, **pack.arguments)
        return self.backbone(
            inputs_embeds=embeddings,
            output_hidden_states=of_every_layer,
            **({"use_cache": False} if self.causal else {}),
            **pack.arguments,
        )

    def forward(self, pack: Pack) -> tuple[Tensor, Tensor]:
        """Each answer's logits and its contrastive h, in fp32."""
        output = self.states(pack, inner_layer := self.contrast_layer != -1)
        with torch.autocast(pack.tokens.device.type, enabled=False):
            h = pack.pooling @ output.last_hidden_state.flatten(0, 1).float()
            logits = self.head(h.to(self.head.weight.dtype)).float()
            if inner_layer:
                h = pack.pooling @ output.hidden_states[self.contrast_layer].flatten(0, 1).float()
        return logits, h


def _with_lora(backbone: Any, config: ModelConfig) -> Any:
    from peft import LoraConfig, get_peft_model

    # PEFT passes over a misspelt name as long as another one matches.
    modules = dict(backbone.named_modules())
    unknown = [
        t for t in config.lora_targets or () if not any(f".{name}".endswith(f".{t}") for name in modules)
    ]
    linear = sorted(
        {name.rpartition(".")[2] for name, module in modules.items() if isinstance(module, nn.Linear)}
    )
    remedy = f"Its linear layers are {', '.join(linear)}."
    if unknown:
        raise InputError(f"model.lora_targets: this model has no {', '.join(unknown)}. {remedy}")
    lora = LoraConfig(
        r=config.lora_rank,
        lora_alpha=config.lora_alpha,
        lora_dropout=config.dropout or 0.0,
        target_modules=list(config.lora_targets) if config.lora_targets else "all-linear",
    )
    try:
        return get_peft_model(backbone, lora)
    except ValueError as error:
        raise InputError(
            f"model.lora_targets: PEFT cannot adapt these ({first_line(error)}). {remedy}"
        ) from error


def _load_adapter(backbone: Any, folder: Path) -> Any:
    from peft import PeftModel, get_peft_model_state_dict

    # Opened first: PEFT asks the hub for a file that is missing, and only warns of a missing weight.
    (folder / "adapter_config.json").stat()
    with safe_open(folder / "adapter_model.safetensors", "pt") as file:
        stored = file.keys()
    adapted = PeftModel.from_pretrained(backbone, folder)
    if missing := get_peft_model_state_dict(adapted, save_embedding_layers=False).keys() - stored:
        raise ValueError(f"its adapter lacks {min(missing)}")
    return adapted


def choose_packer(
    network: Network,
    forward: Callable[[Pack], tuple[Tensor, Tensor]],
    tokenizer: Any,
    shared_prefix: bool | None,
    longest: int,
) -> Packer:
    """Set the network to the fastest batching that it is seen to compute correctly, and return it.

    `forward` is the network as its engine runs it. Every rank must call this.
    """
    backbone = network.backbone
    if network.pooling == "first" and (network.causal or shared_prefix):
        raise InputError(
            "model.pooling: the first token sees the answer only in an encoder without model.shared_prefix. "
            "Use mean or last."
        )
    offset = getattr(getattr(backbone, "embeddings", None), "padding_idx", None)
    padded = Packer(
        "padded",
        network.causal,
        first_position=0 if offset is None else offset + 1,  # RoBERTa's rule
        segment_ids=getattr(backbone.config, "type_vocab_size", 0) > 1
        and "token_type_ids" in tokenizer("a", "b"),
        pooling=network.pooling,
    )
    own_attention = backbone.config._attn_implementation
    network.eval()
    obstacle = _obstacle_to_packing(network, forward, padded, longest)
    if obstacle is None:
        shared = network.causal if shared_prefix is None else shared_prefix
        return replace(padded, mode="shared" if shared else "packed")
    backbone.config._attn_implementation = own_attention
    log.warning(
        "%s cannot take a packed or shared-prefix mask (%s). "
        "Falling back to padded batches with full attention.",
        backbone.config.model_type,
        obstacle,
    )
    return padded


def _obstacle_to_packing(
    network: Network, forward: Callable[[Pack], tuple[Tensor, Tensor]], padded: Packer, longest: int
) -> str | None:
    architecture = network.backbone.config
    if not (network.backbone._supports_attention_backend or network.deberta):
        return "it has an attention of its own"
    windows = [getattr(architecture, name, None) for name in ("sliding_window", "attention_chunk_size")]
    if any(window and window < longest for window in windows):
        return "it has a sliding window"
    if set(getattr(architecture, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return "not all of its layers are attention"
    probe = [
        Encoded((5, 6, 7, 8), (9, -1, 10)),
        Encoded((5, 6, 7, 8), (11, 12)),
        Encoded((13, 14), (15, -1, 16, 17)),
    ]
    device = network.head.weight.device
    with torch.no_grad():
        expected = torch.cat(forward(padded.pack(probe, device)), dim=1)
        if not network.deberta:
            architecture._attn_implementation = IMPLEMENTATION
        try:
            packer = replace(padded, mode="shared" if network.causal else "packed")
            found = torch.cat(forward(packer.pack(probe, device)), dim=1)
        except (TypeError, ValueError, NotImplementedError) as error:
            return first_line(error)
    error_share = float((found - expected).norm() / expected.norm())
    exact = network.backbone.dtype == torch.float32 and not getattr(forward, "autocasts", False)
    return None if error_share < (1e-3 if exact else 0.1) else "a packed row changes its output"
