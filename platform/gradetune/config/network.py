"""Settings of what the network reads, what it is, and its loss."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ..records import FrozenModel

PAPER_LAMBDA = 0.6
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Pooling = Literal["mean", "last", "first"]


class PromptConfig(FrozenModel):
    tag: bool = True
    """Show a network or a head the [DIFFn] tag."""
    instruction: str = "Grade the student's answer against the reference."
    """A causal model's first line."""
    question_label: str = "\nQuestion:"
    """What a causal model reads before the question."""
    reference_label: str = "\nReference:"
    """What a causal model reads before the reference."""
    answer_label: str = "\nAnswer:"
    """What a causal model reads before the answer."""
    closing: str = Field("\nGrade:", pattern=r"\S")
    """What a causal model reads last. Its final token gives the answer's vector, h."""
    references: Literal["one", "all"] = "one"
    """`one` shows the reference that the tagger used. `all` adds as many of the others as fit."""
    rubric: bool = False
    """Show the question's rubric after the reference, as far as it fits. On if the training data has any."""
    examples: int = Field(0, ge=0, le=32)
    """How many graded training answers to the same question the prompt shows. The grader stores them."""
    max_question_tokens: int | None = Field(None, ge=0)
    """Keep only this many of the question's last tokens. 0 leaves the question out."""
    answer_first: bool = False
    """An encoder reads the answer first and the reference second, as entailment's premise and hypothesis."""
    max_tokens: int = Field(512, ge=32)
    """Longest input, capped by the model's own limit. The question is cut first, the answer last."""


class ModelConfig(FrozenModel):
    RETIRED: ClassVar[tuple[str, ...]] = ("flex_attention",)

    name: str | None = None
    """A Hugging Face id or folder. Unset: Qwen3-0.6B on GPUs; on CPUs a MiniLM for the data's language."""
    revision: str | None = None
    """A branch, tag or commit on the hub. A study pins the commit that it finds."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Every dropout rate of the network. Unset: the model's own."""
    shared_prefix: bool | None = None
    """Run question and reference once per group. Unset: on for causal models and the default encoder."""
    pooling: Pooling | None = None
    """h is the second segment's `mean`, or the `last` or `first` token. Unset: last if causal, else mean."""
    memory: bool = False
    """Mix in a linear model of each question's graded answers, with a weight fitted on validation."""
    fast_path: Literal["compiled", "varlen", "plain"] = "compiled"
    """The [fastest path](gpus.md#the-fast-path) that training on a GPU may take."""
    lora: bool = False
    """Train LoRA adapters, the tags and the head, instead of all weights."""
    lora_rank: int = Field(16, ge=1)
    """Rank of each adapter."""
    lora_alpha: float = Field(32.0, gt=0)
    """An adapter's output is scaled by `lora_alpha / lora_rank`."""
    lora_targets: tuple[str, ...] | None = None
    """Names of the modules to adapt. Unset: every linear layer."""
    frozen_layers: int = Field(0, ge=0)
    """How many of the lowest layers are not trained. Freezing half saves a third of the time."""
    train_word_embeddings: bool = False
    """Also update the vocabulary's embeddings in full tuning."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.frozen_layers and self.train_word_embeddings:
            raise ValueError("frozen_layers freezes the word embeddings: turn train_word_embeddings off")
        return self


class LossConfig(FrozenModel):
    lambda_: float = Field(PAPER_LAMBDA, alias="lambda", ge=0)
    """λ in CE + λ (NCE + DIST)."""
    tau: float = Field(0.1, gt=0)
    """τ, the temperature of NCE."""
    nce: bool = True
    """Use the NCE term (the paper's TP)."""
    distance: bool = True
    """Use the DIST term (the paper's MG)."""
    self_in_denominator: bool = False
    """Count the anchor in NCE's denominator, as the paper's formula literally does."""
    sum_outside: bool = False
    """Take NCE's mean over the positives outside the log, as supervised contrastive learning does."""
    gap: float | None = Field(None, ge=0)
    """DIST pulls together grades this close, in levels or points. Unset: a quarter of the range."""
    margin: float = Field(0.5, ge=-1, le=1)
    """DIST pushes other pairs' cosine below this."""
    layer: int = -1
    """The layer that gives the contrastive h: 0 is the embeddings, -1 the last."""
    class_balance: float = Field(0.0, ge=0, le=1)
    """CE weighs each grade by `share ** -class_balance`. At 1, rare and common grades count equally."""
    negated_copies: float = Field(0.0, ge=0, le=1)
    """Share of correct training answers that get a negated copy, graded contradictory or lowest."""
    ordinal: float = Field(0.0, ge=0)
    """Weight of the ranked probability score, a loss that knows the order. A new study on points takes 1."""

    @property
    def is_contrastive(self) -> bool:
        return self.lambda_ > 0 and (self.nce or self.distance)
