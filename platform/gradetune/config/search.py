"""Settings of a study."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..records import FrozenModel

ENTAILMENT_MODELS = tuple(f"cross-encoder/nli-deberta-v3-{size}" for size in ("base", "xsmall", "large"))
FIRST_TRIALS, TOTAL_MINUTES = "search.first_trials", "search.total_minutes"
THRESHOLDS, COEFFICIENTS = "tagger.thresholds", ("nssc.alpha", "nssc.beta", "nssc.gamma")
LAMBDA, TAU, TAG = "loss.lambda", "loss.tau", "prompt.tag"
BUDGETS = ("search.trials", "search.minutes", TOTAL_MINUTES)


class Dimension(FrozenModel):
    """The values that one key may take: a range, a list of choices, or ordered thresholds."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = Field(None, gt=0)
    choices: tuple[Any, ...] | None = Field(None, min_length=1)
    quantiles: int | None = Field(None, ge=1, le=20)
    when: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _list_is_choices(cls, given: Any) -> Any:
        return {"choices": given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        ranged = self.low is not None or self.high is not None
        if ranged + (self.choices is not None) + (self.quantiles is not None) != 1:
            raise ValueError("give exactly one of {low, high}, {choices} and {quantiles}")
        if not ranged:
            if self.log or self.step:
                raise ValueError("log and step belong to a range with low and high")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("a range needs both low and high, with low below high")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs low above 0, and takes no step")
        elif self.step and round(self.low + self.step - self.high, 12) > 0:
            raise ValueError("step is wider than the range, so only low would be tried")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.low is not None and self.high is not None
        return self.low, self.high


Metric = Literal["accuracy", "macro_f1", "weighted_f1", "qwk", "mae", "rmse"]


class StackConfig(FrozenModel):
    models: tuple[str, ...] = ENTAILMENT_MODELS
    """Encoders or causal models to try frozen, in this order. One that is smaller than a model already scored
    is skipped."""
    answers: int = Field(20_000, ge=10)
    """The most training answers that the frozen model reads. A short budget lowers it."""
    layers: int | None = Field(None, ge=1)
    """Run only so many of the frozen model's layers. `search.answers_per_second` lowers it."""


class HeadConfig(FrozenModel):
    trials: int = Field(0, ge=0)
    """The most trials of [DiffCL heads](heads.md), half of them with λ = 0. The default study takes 384.
    Above 0, `train method=stack` adds one head with the given settings."""
    input_dropout: float = Field(0.3, ge=0, lt=1)
    """The share of a head's inputs that each step drops."""
    weight_decay: float = Field(0.3, ge=0, le=50)
    """AdamW's weight decay for a head."""


class SearchConfig(FrozenModel):
    trials: int | None = Field(None, ge=1)
    """Budget in trials, not counting stacks and heads. Unset: see [Searching](searching.md#the-budget)."""
    minutes: float | None = Field(None, gt=0)
    """Budget in time: no trial starts after it. Running trials and the refit still finish."""
    total_minutes: float | None = Field(None, gt=0)
    """Budget for the whole study, from start-up to registration, over all resumes. `--minutes` sets it."""
    test_answers: int | None = Field(None, ge=1)
    """The most answers of each test split that a study grades. Unset: as many as
    [the budget](searching.md#the-budget) has time for, and at least 1,000."""
    answers_per_second: float | None = Field(None, gt=0)
    """The [slowest grader](performance.md#choosing-a-speed) to register, on the study's hardware."""
    stack: bool | None = None
    """Begin with a [stack](stack.md). Unset: yes, unless `method` or `model.name` narrows the study."""
    concurrency: int | None = Field(None, ge=1)
    """Most trials at once. Unset: all that fit on GPUs; on CPUs one per two CPUs, up to 4."""
    metric: Metric = "accuracy"
    """The validation metric that chooses epochs and trials. On points, and for NSSC, it is `qwk`."""
    cut_points: bool = False
    """Grade by cut points on the expected grade, not by the likeliest grade. A new study on points does."""
    validation: Literal["both", "answers", "questions"] = "both"
    """Which held-out part the metric is taken on. `both` pools them."""
    space: dict[str, Dimension] | None = None
    """Dotted keys and the values that they may take. Unset: the method's default space."""
    baseline: bool = True
    """Make the first trial the paper's setting."""
    first_trials: tuple[dict[str, Any], ...] = ()
    """Dotted keys and values for each trial to run before any is drawn. These are never pruned."""
    larger_models: tuple[str, ...] = ()
    """Models to [climb to](gpus.md#the-default-study), smallest first. The default study on GPUs takes
    Qwen3's next sizes."""
    prune: bool = True
    """Stop weak trials early: networks by ASHA, and heads fold by fold."""
    grace_epochs: int = Field(1, ge=1)
    """Epochs that every trial gets before ASHA may stop it."""
    reduction_factor: int = Field(2, ge=2)
    """ASHA keeps one trial in this many at each rung."""
    nssc_candidates: int = Field(256, ge=1, le=10_000)
    """Settings of α, β and γ tried on each epoch's cached predictions."""
    average: int = Field(1, ge=1)
    """The most networks in the grader, each of which must earn its place. A study that stacks takes 3."""
    refit: bool = True
    """Train the members again on training and validation data together."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seed of the sampler."""

    @property
    def validation_part(self) -> str:
        """As the metrics' names begin."""
        return "validation" if self.validation == "both" else f"validation_{self.validation}"
