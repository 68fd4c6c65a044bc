"""When a checkpoint is worth its write. The loop and the plan both follow this. It imports no torch."""

from ..config.schema import TrainConfig

BYTES_PER_WEIGHT = 14
"""Of each trained weight: its fp32 value, Adam's two moments, and DeepSpeed's bf16 copy."""
STORAGE_GB_PER_SECOND = 1.0
"""Assumed until a write has been timed. All trials share it."""
_NEGLIGIBLE_SECONDS = 1.0


def write_seconds(trained: int, trials: int, gb_per_second: float = STORAGE_GB_PER_SECOND) -> float:
    """For one checkpoint, while so many trials write theirs."""
    return BYTES_PER_WEIGHT * trained * trials / (gb_per_second * 1e9)


def seconds_between(writing: float, config: TrainConfig) -> float:
    """The least work that is worth a checkpoint which takes `writing` seconds."""
    if config.checkpoint_share is None or writing < _NEGLIGIBLE_SECONDS:
        return 0.0
    return writing / config.checkpoint_share
