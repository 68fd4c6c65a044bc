"""Every setting, beside its documentation. docs/settings.md is generated from this file.

Graders and studies store these sections, so a new field's default must keep the old behaviour.
"""

import codecs
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from .section import Section
from .space import Dimension

CONFIG_FORMAT = 1
PAPER_LAMBDA = 0.6
PAPER_THRESHOLDS = (0.8, 0.6, 0.35, 0.2)
PAPER_NSSC = {"alpha": 0.6, "beta": 0.3, "gamma": 0.4}
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Metric = Literal["accuracy", "macro_f1", "weighted_f1", "qwk", "mae", "rmse"]


class ColumnsConfig(Section):
    question: str | None = None
    """Header of the question's text. For any column, an empty name means that there is none."""
    reference_answer: str | None = None
    """Header of the reference answer."""
    student_answer: str | None = None
    """Header of the student's answer."""
    grade: str | None = None
    """Header of the grade. A hub data set's `label` is found without it."""
    id: str | None = None
    """Header of the answer's id."""
    question_id: str | None = None
    """Header of the question's id. Without one, question and reference together identify it."""
    split: str | None = None
    """Header of the split's name."""
    max_grade: str | None = None
    """Header of the most points that the question gives."""


class DataConfig(Section):
    source: str | None = None
    """The data, as `--data` gives it. Unset: `scientsbank` on GPUs, `sample` on CPUs."""
    corpus: str | None = None
    """Which corpus of a SemEval archive: `beetle` or `scientsbank`. Or which subset of a hub data set."""
    ways: Literal[2, 3, 5] | None = None
    """Which of SemEval's scales. Finer labels are collapsed. Unset: the finest in the data."""
    levels: tuple[str, ...] | None = Field(None, min_length=2)
    """Your own grades, worst first, such as `[poor, fair, good]` or `[0, 1, 2]`."""
    columns: ColumnsConfig = ColumnsConfig()
    questions: str | None = None
    """A second file with each question's id, text, references and maximum."""
    raters: tuple[str, ...] | None = Field(None, min_length=2)
    """Headers of several raters' scores, whose mean is the grade."""
    reference_separator: str | None = Field(None, min_length=1)
    """What parts several references within one cell."""
    split_names: dict[str, Literal["train", "validation", "test", "test_ua", "test_uq", "test_ud"]] = Field(
        default={}
    )
    """The standard split for each of your own names, such as `{holdout: test}`."""
    html: Literal["auto", "strip", "keep"] = "auto"
    """Turn HTML into text: where an editor's tags wrap a whole cell, everywhere, or nowhere."""
    encoding: str | None = None
    """Of a text file with no byte-order mark, such as `cp1251`. Unset: UTF-8, else Windows-1252."""
    separator: str | None = None
    """The character between a text file's cells, or `tab`. Unset: found from the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of scores, for those such as `1,500` that can be read in two ways."""
    header_row: int | None = Field(None, ge=1)
    """The number of the row with the headers. Unset: found below any titles."""
    sheet: str | None = None
    """Which sheet of a workbook holds the answers."""
    test_share: float = Field(0.15, ge=0, lt=1)
    """Share of answers set aside as `test` when the data has no test split."""
    validation_answer_share: float = Field(0.1, ge=0, lt=1)
    """Share of the answers to seen questions held out when the data has no validation split."""
    validation_question_share: float = Field(0.1, ge=0, lt=1)
    """Share of questions held out whole when the data has no validation split."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError as error:
            raise ValueError("name an encoding that Python knows, such as cp1251 or shift_jis") from error
        return encoding and codecs.lookup(encoding).name

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("give one character, such as ; or the word tab")
        return separator

    @model_validator(mode="after")
    def _has_one_grade(self) -> Self:
        if self.raters and self.columns.grade:
            raise ValueError("give raters or columns.grade, not both")
        return self


def _single_words(cues: tuple[str, ...]) -> tuple[str, ...]:
    """Cues are compared with one word at a time. In scripts without spaces, a word is one character."""
    import regex

    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    word = rf"[{unspaced}]\p{{M}}*|(?:(?![{unspaced}])[\p{{L}}\p{{N}}\p{{M}}'’‘])*"
    for cue in cues:
        if not regex.fullmatch(word, cue.strip()):
            raise ValueError(
                f"{cue!r} is several words, and would never match. Give the one word that negates"
            )
    return cues


class TaggerConfig(Section):
    thresholds: tuple[float, ...] = Field(PAPER_THRESHOLDS, min_length=1)
    """Falling similarities that part the tags. n thresholds give [DIFF0] to [DIFFn]."""
    similarity: Literal["both", "jaccard", "edit"] = "both"
    """Word Jaccard, word edit similarity, or their mean."""
    negation_rule: bool = True
    """Give the last tag when just one of the two texts holds a negation cue."""
    negation_cues: tuple[str, ...] = ("not", "no", "never", "cannot")
    """Words that are cues for that rule."""
    negation_suffixes: tuple[str, ...] = ("n't",)
    """Word endings that are cues for that rule."""
    reference: Literal["first", "closest"] = "first"
    """Which of several references is used: the first best one, or the most similar."""

    _cues = field_validator("negation_cues", "negation_suffixes")(_single_words)

    @field_validator("thresholds")
    @classmethod
    def _fall(cls, thresholds: tuple[float, ...]) -> tuple[float, ...]:
        if thresholds[0] > 1 or any(high <= low for high, low in pairwise((*thresholds, 0.0))):
            raise ValueError("thresholds must fall strictly, from at most 1 to above 0, like [0.8, 0.5, 0.2]")
        return thresholds


class PromptConfig(Section):
    tag: bool = True
    """Show the network the [DIFFn] tag."""
    instruction: str = "Grade the student's answer against the reference."
    """A causal model's first line."""
    question_label: str = "\nQuestion:"
    """What a causal model reads before the question."""
    reference_label: str = "\nReference:"
    """What a causal model reads before the reference."""
    answer_label: str = "\nAnswer:"
    """What a causal model reads before the answer."""
    closing: str = Field("\nGrade:", pattern=r"\S")
    """What a causal model reads last. Its final token gives h."""
    max_tokens: int = Field(512, ge=32)
    """Longest input, capped by the model's own limit. The question is cut first, the answer last."""


class ModelConfig(Section):
    name: str | None = None
    """A Hugging Face id or folder. Unset: Qwen3-0.6B on GPUs, all-MiniLM-L6-v2 on CPUs."""
    revision: str | None = None
    """A branch, tag or commit on the hub. A study pins the commit that it finds."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Every dropout rate of the network. Unset: the model's own."""
    shared_prefix: bool | None = None
    """Run question and reference once per group. Unset: on for causal models, off for encoders."""
    lora: bool = False
    """Train LoRA adapters, the tags and the head, instead of all weights."""
    lora_rank: int = Field(16, ge=1)
    """Rank of each adapter."""
    lora_alpha: float = Field(32.0, gt=0)
    """An adapter's output is scaled by `lora_alpha / lora_rank`."""
    lora_targets: tuple[str, ...] | None = None
    """Names of the modules to adapt. Unset: every linear layer."""
    train_word_embeddings: bool = False
    """Also update the vocabulary's embeddings in full tuning. The tags' rows always train."""


class LossConfig(Section):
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
    gap: float | None = Field(None, ge=0)
    """DIST pulls together grades this close, in levels or points. Unset: a quarter of the range."""
    margin: float = Field(0.5, ge=-1, le=1)
    """DIST pushes other pairs' cosine below this."""
    layer: int = -1
    """The layer that gives the contrastive h: 0 is the embeddings, -1 the last."""


class NsscConfig(Section):
    alpha: float = Field(1.0, ge=0)
    """α, the weight of similarity. With `method: nssc` the default is 0.6."""
    beta: float = Field(0.0, ge=0)
    """β, the weight of concept coverage. With `method: nssc` the default is 0.3."""
    gamma: float = Field(0.0, ge=0)
    """γ, the penalty for reversed concepts. With `method: nssc` the default is 0.4."""
    consistency: Literal["binary", "soft"] = "soft"
    """`binary` is 0 once any matched concept is reversed. `soft` falls by their weighted share."""
    similarity: Literal["plain", "weighted"] = "plain"
    """With `method: nssc`: pool token embeddings evenly, or by IDF."""
    weights: dict[str, float] = Field(default={})
    """Weights of words as concepts, replacing their IDF. 0 drops a word."""
    extra_cues: tuple[str, ...] = ()
    """More words that negate what follows them."""

    _cues = field_validator("extra_cues")(_single_words)

    @property
    def coefficients(self) -> tuple[float, float, float]:
        return self.alpha, self.beta, self.gamma

    @field_validator("weights")
    @classmethod
    def _not_negative(cls, weights: dict[str, float]) -> dict[str, float]:
        if any(weight < 0 for weight in weights.values()):
            raise ValueError("a weight cannot be negative")
        return weights


class TrainConfig(Section):
    epochs: int = Field(5, ge=1)
    """Passes over the data. The best on validation is kept."""
    batch_size: int = Field(16, ge=1)
    """Answers per optimizer step, over all workers and micro-batches."""
    group_size: int | None = Field(None, ge=1)
    """Answers to one question that enter a batch together. Unset: 4 with a shared prefix, else 1."""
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
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs. Losses are always fp32."""
    tokens_per_micro_batch: int = Field(4096, ge=1)
    """Most tokens in one forward pass of one worker. It bounds memory, not the objective."""
    activation_checkpointing: bool = False
    """Recompute each layer's activations in the backward pass, to save memory."""
    checkpoint_steps: int = Field(500, ge=1)
    """Steps between checkpoints. One is also written after each epoch."""
    keep_checkpoints: int = Field(1, ge=1)
    """Checkpoints kept while a trial runs."""


class ClusterConfig(Section):
    workers: int = Field(1, ge=1)
    """Processes that train one trial together."""
    zero_stage: Literal[0, 1, 2, 3] | None = None
    """DeepSpeed's ZeRO stage. Unset: 2 wherever DeepSpeed runs."""
    offload_optimizer: bool = False
    """Keep the optimizer's state in host memory. Needs a ZeRO stage above 0."""
    ray_train: bool = False
    """Use Ray Train and DeepSpeed even for a trial with one worker, no ZeRO stage and no offload."""
    gpus_per_worker: float | None = Field(None, ge=0, le=1)
    """0, 1, or a fraction so that one-worker trials share a GPU. Unset: 1 if there are GPUs."""
    cpus_per_worker: int | None = Field(None, ge=1)
    """CPUs, and threads, of each worker. Unset: an even share of the cluster's."""
    storage: str | None = None
    """A path or `s3://` URI that all nodes reach, for studies. Unset: under `GRADETUNE_HOME`."""
    max_failures: int = Field(3, ge=0)
    """Times that a trial restarts from its checkpoint after losing a process or node."""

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


class SearchConfig(Section):
    trials: int | None = Field(None, ge=1)
    """Budget in trials. With no budget at all: 24 on GPUs, 4 on CPUs, 40 for `method: nssc`."""
    minutes: float | None = Field(None, gt=0)
    """Budget in time: no trial starts after it. Running trials and the refit still finish."""
    concurrency: int | None = Field(None, ge=1)
    """Most trials at once. Unset: all that fit on GPUs; on CPUs one per two CPUs, up to 4."""
    metric: Metric = "accuracy"
    """The validation metric that chooses epochs and trials. With `method: nssc` the default is `qwk`."""
    validation: Literal["both", "answers", "questions"] = "both"
    """Which held-out part the metric is taken on. `both` pools them."""
    space: dict[str, Dimension] | None = None
    """Dotted keys and the values that they may take. Unset: the method's default space."""
    baseline: bool = True
    """Make the first trial the paper's setting."""
    prune: bool = True
    """Let ASHA stop weak trials early."""
    grace_epochs: int = Field(1, ge=1)
    """Epochs that every trial gets before ASHA may stop it."""
    reduction_factor: int = Field(2, ge=2)
    """ASHA keeps one trial in this many at each rung."""
    nssc_candidates: int = Field(256, ge=1, le=10_000)
    """Settings of α, β and γ tried on each epoch's cached predictions."""
    refit: bool = True
    """Train the winner again on training and validation data together."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seed of the sampler."""


class GradeConfig(Section):
    target_accuracy: float = Field(0.9, gt=0, le=1)
    """`needs_review` marks answers until the rest reached this accuracy on validation."""
    escape_formulas: bool = True
    """In CSV output, put `'` before text that a spreadsheet would run as a formula."""


class Config(Section):
    format: Literal[1] = 1
    """Version of the configuration's format."""
    method: Literal["diffcl", "nssc"] = "diffcl"
    """A trained network under an NSSC layer, or NSSC as a grader of its own."""
    data: DataConfig = DataConfig()
    tagger: TaggerConfig = TaggerConfig()
    prompt: PromptConfig = PromptConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    nssc: NsscConfig = NsscConfig()
    train: TrainConfig = TrainConfig()
    cluster: ClusterConfig = ClusterConfig()
    search: SearchConfig = SearchConfig()
    grade: GradeConfig = GradeConfig()

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_nssc(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("method") != "nssc":
            return given
        defaults: dict[str, dict[str, Any]] = {
            "nssc": PAPER_NSSC,
            "model": {"name": SMALL_ENCODER},
            "search": {"metric": "qwk"},
        }
        return given | {name: values | given.get(name, {}) for name, values in defaults.items()}
