"""Settings of how one trial trains, and on what."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_serializer, model_validator

from ..records import FrozenModel

AUTO = "auto"
SHARED_GROUP_SIZE = 4
"""What an unset `train.group_size` is with a shared prefix."""


class Plannable(FrozenModel):
    """Some of its settings take `auto`. Code sees their defaults until the plan has chosen their values."""

    PLANNED: ClassVar[tuple[str, ...]]
    auto: tuple[str, ...] = Field((), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _set_auto_aside(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        auto = tuple(name for name in cls.PLANNED if given.get(name) == AUTO)
        return {name: value for name, value in given.items() if name not in auto} | {"auto": auto}

    @model_serializer(mode="wrap")
    def _put_auto_back(self, dump: Any) -> Any:
        return dump(self) | dict.fromkeys(self.auto, AUTO)


class WorkloadConfig(FrozenModel):
    answers: int | None = Field(None, ge=1)
    """For a plan without the data or tokenizer: the number of training answers."""
    prefix_tokens: float | None = Field(None, gt=0)
    """For such a plan: the mean tokens of instruction, question and reference."""
    answer_tokens: float | None = Field(None, gt=0)
    """For such a plan: the mean tokens of an answer, its tag and the closing."""
    longest_tokens: int | None = Field(None, ge=1)
    """For such a plan: the tokens of the longest input. Unset: three times the mean."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        needed = self.answers, self.prefix_tokens, self.answer_tokens
        if any((*needed, self.longest_tokens)) and not all(needed):
            raise ValueError("give answers, prefix_tokens and answer_tokens together")
        return self


class TrainConfig(Plannable):
    PLANNED: ClassVar[tuple[str, ...]] = ("tokens_per_micro_batch", "activation_checkpointing")

    epochs: int = Field(5, ge=1)
    """Passes over the data. The best on validation is kept."""
    batch_size: int = Field(16, ge=1)
    """Answers per optimizer step, over all workers and micro-batches."""
    group_size: int | None = Field(None, ge=1)
    """Answers to one question that enter a batch together. Unset: 4 with a shared prefix, else 1."""
    mix_grades: bool = False
    """Spread each question's grades evenly over its groups of answers."""
    learning_rate: float = Field(2.5e-5, gt=0)
    """AdamW's peak rate. It rises linearly, then falls linearly to 0."""
    head_learning_rate: float | None = Field(None, gt=0)
    """Peak rate of the head and the tags' rows. Unset: `learning_rate`."""
    warmup_share: float = Field(0.06, ge=0, lt=1)
    """Share of the steps over which the rate rises."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's weight decay. 0 is the paper's Adam."""
    max_gradient_norm: float = Field(1.0, ge=0)
    """Gradients are clipped to this norm. 0 turns clipping off."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seed of the new weights, the batches and dropout."""
    precision: Literal["auto", "fp32", "bf16", "fastest"] = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs. `fastest` is bf16 also on CPUs with AVX-512 BF16 or AMX.
    Losses are always fp32. What is trained with `fp32` also grades in it."""
    tokens_per_micro_batch: int = Field(4096, ge=1)
    """Most tokens in one worker's forward pass, or `auto`. It limits memory and does not change the loss."""
    activation_checkpointing: bool = False
    """Recompute each layer's activations in the backward pass, to save memory. Or `auto`."""
    checkpoint_steps: int = Field(500, ge=1)
    """Steps between checkpoints. One is also due after each epoch."""
    checkpoint_share: float | None = Field(0.04, gt=0)
    """A checkpoint that is due is skipped if its write takes over a second, and more than this share of the
    time since the last one. `null` skips none."""
    keep_checkpoints: int = Field(1, ge=1)
    """Checkpoints kept while a trial runs."""
    workload: WorkloadConfig = WorkloadConfig()


class ClusterConfig(Plannable):
    PLANNED: ClassVar[tuple[str, ...]] = ("workers", "zero_stage", "offload_optimizer", "gpus_per_worker")

    workers: int = Field(1, ge=1)
    """Processes that train one trial together. Or `auto`."""
    zero_stage: Literal[0, 1, 2, 3] | None = None
    """DeepSpeed's ZeRO stage, or `auto`. Unset: 2 wherever DeepSpeed runs."""
    offload_optimizer: bool = False
    """Keep the optimizer's state in host memory. Needs a ZeRO stage above 0. Or `auto`."""
    ray_train: bool = False
    """Use Ray Train and DeepSpeed even for a trial with one worker, no ZeRO stage and no offload."""
    gpus_per_worker: float | None = Field(None, ge=0, le=1)
    """0, 1, or a fraction so that one-worker trials share a GPU. `auto` lets the plan choose how many do.
    Unset: 1 if there are GPUs, and `auto` in the default study."""
    cpus_per_worker: int | None = Field(None, ge=1)
    """CPUs, and threads, of each worker. Unset: an even share of the cluster's."""
    storage: str | None = None
    """A path or `s3://` URI that all nodes reach, for studies. Unset: under `GRADETUNE_HOME`."""
    max_failures: int = Field(3, ge=0)
    """Times that a trial restarts from its checkpoint after losing a process or node."""
    hardware: str | None = None
    """What the plan assumes of a node: [a profile](planning.md#hardware) or a YAML file. Unset: detected."""
    nodes: int | None = Field(None, ge=1)
    """How many such nodes `gradetune plan` counts on. A run counts the cluster's own."""

    @property
    def uses_deepspeed(self) -> bool:
        return self.ray_train or self.workers > 1 or self.zero_stage is not None or self.offload_optimizer

    @property
    def stage(self) -> int:
        return 2 if self.zero_stage is None else self.zero_stage

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.offload_optimizer and self.zero_stage == 0:
            raise ValueError("offload_optimizer needs a zero_stage of 1, 2 or 3")
        if self.uses_deepspeed and self.gpus_per_worker not in (None, 0, 1):
            raise ValueError("DeepSpeed's workers cannot share a GPU: set gpus_per_worker to 1")
        return self
