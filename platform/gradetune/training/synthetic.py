"""Real training steps on random weights and tokens, to prove or to time a machine with no download."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from transformers import AutoConfig, AutoModel

from ..config.schema import Config
from ..data.scale import SEMEVAL, Scale
from ..modeling.fast_path import CheckedPath
from ..modeling.network import Network, choose_packer
from ..modeling.prompt import Encoded, tag_token
from .engine import Engine, StartEngine
from .loop import accumulate_gradient, checked_path

SCALE, TAGS = Scale.named(SEMEVAL[5]), 5
TINY_QWEN3 = {
    "model_type": "qwen3",
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
}


def random_inputs(
    questions: int, each: int, prefix: tuple[float, float], suffix: tuple[float, float], seed: int = 0
) -> list[Encoded]:
    """`each` answers to one question, then to the next. A length is a mean and a standard deviation."""
    draw = random.Random(seed)

    def tokens(mean: float, spread: float) -> tuple[int, ...]:
        length = min(max(round(draw.gammavariate((mean / spread) ** 2, spread**2 / mean)), 2), 250)
        return tuple(draw.choices(range(1, 500), k=length))

    return [
        Encoded(own, (*tokens(*suffix)[1:], tag_token(draw.randrange(TAGS))))
        for own in [tokens(*prefix) for _ in range(questions)]
        for _ in range(each)
    ]


def random_network(architecture: Mapping[str, Any], config: Config, dtype: torch.dtype) -> Network:
    torch.manual_seed(0)
    backbone = AutoModel.from_config(AutoConfig.for_model(**architecture), dtype=dtype)
    return Network.around(backbone, config.model, TAGS, len(SCALE), config.loss.layer, 0)


@dataclass(frozen=True)
class Stepper:
    """An engine, set up as the training loop does it."""

    engine: Engine
    path: CheckedPath
    config: Config

    @classmethod
    def of(cls, engine: Engine, config: Config, batch: Sequence[Encoded]) -> Self:
        network, longest = engine.network, config.prompt.max_tokens
        packer = choose_packer(network, engine, None, config.model.shared_prefix, longest)
        if config.train.activation_checkpointing:
            network.recompute_activations()
        return cls(engine, checked_path(engine, packer, batch, longest, config), config)

    @classmethod
    def start(
        cls,
        architecture: Mapping[str, Any],
        config: Config,
        start_engine: StartEngine,
        batch: Sequence[Encoded],
    ) -> Self:
        return cls.of(
            start_engine(lambda dtype: random_network(architecture, config, dtype), config), config, batch
        )

    def step(self, batch: Sequence[Encoded], number: int = 0) -> torch.Tensor:
        """The `LossTerms`, still on the device."""
        levels = [one.suffix[0] % len(SCALE) for one in batch]
        self.engine.network.train()
        terms = accumulate_gradient(self.engine, self.path.packer, batch, levels, SCALE, self.config, number)
        self.engine.step(1.0)
        return terms
