"""The whole configuration. docs/settings.md is generated from its sections' fields.

Graders and studies store these sections, so a new field needs a default under which they work as they did.
"""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..records import FrozenModel
from .data import DataConfig
from .network import SMALL_ENCODER, LossConfig, ModelConfig, PromptConfig
from .search import HeadConfig, Metric, SearchConfig, StackConfig
from .signals import PAPER_NSSC, NsscConfig, TaggerConfig
from .training import ClusterConfig, TrainConfig

CONFIG_FORMAT = 1


class GateConfig(FrozenModel):
    metric: Metric | None = None
    """On which the candidate is compared with the commonest grade and the champion. Unset: its study's."""
    confidence: float = Field(0.95, gt=0.5, le=0.99)
    """The confidence level of those two comparisons. Each is a one-sided paired test."""
    beat_majority: bool = True
    """The candidate must beat always giving the commonest grade of the gate's answers."""
    floors: dict[Metric, float] = Field(default={})
    """Values that the candidate must reach, such as `{qwk: 0.7}`. For `mae` and `rmse` they are ceilings."""
    margin: float = Field(0.02, ge=0)
    """The test must rule out that a new grader is worse than the champion by more than this. An update of
    the champion fails only if it is so much worse, and that is beyond noise."""
    negation_margin: float = Field(0.0, ge=0, le=1)
    """How far the share of negated answers that are graded too high may rise above the champion's."""
    min_answers: int = Field(20, ge=5)
    """The fewest held-out answers that a decision may rest on."""
    max_changed: float = Field(0.01, ge=0, le=1)
    """The share of stored grades that may change when the model is reloaded, as on other hardware."""
    max_fooled: float | None = Field(0.25, ge=0, le=1)
    """The share of any kind of probe that may get the top grade with no flag. Unless `promote` is given one,
    it takes the limit that the version was trained with."""
    keep_answers: bool | None = None
    """Given to `train` or `tune`: [where a version's answers are kept](privacy.md). Unset: privately, beside
    the studies. `true`: in MLflow. `false`: nowhere, so `promote` needs `--data`, and a stack cannot be
    updated."""


class GradeConfig(FrozenModel):
    target_accuracy: float = Field(0.9, gt=0, le=1)
    """The accuracy wanted of the answers that skip review. `grade` forecasts it, and `review` proves it."""
    tolerance: float = Field(0.0, ge=0)
    """For review, a grade within so many points or levels of the true one counts as right."""
    review_share: float | None = Field(None, ge=0, le=1)
    """Review this share of the answers, the least certain first, in place of aiming at an accuracy."""
    guarantee: bool = True
    """Given to `train` or `tune`: set the review threshold by a binomial bound."""
    probabilities: bool = False
    """Add a column with each grade's probability. `grade --probabilities` sets it."""
    wide: bool = False
    """Give a learning platform's export back with one row per student. `grade --wide` sets it."""
    explain: bool = False
    """Add each grade's `reason` and `similar_answers`. `grade --explain` sets it."""
    gradebook: Literal["canvas", "moodle", "blackboard"] | None = None
    """Write students' final totals as this platform imports them. `grade --gradebook` sets it."""
    gradebook_column: str = Field("Short answers", min_length=1)
    """The header of those totals. To fill a column that exists, copy its header from the gradebook."""
    escape_formulas: bool = True
    """In CSV output, put `'` before text that a spreadsheet would run as a formula."""


class DefenceConfig(FrozenModel):
    enabled: bool = True
    """Flag answers that [game the grader](defences.md), and train against them."""
    made_up_share: float = Field(0.0, ge=0, le=1)
    """Made-up answers to train against, as a share of the real ones. The default study takes 0.15."""
    false_flags: float = Field(0.03, gt=0, le=0.5)
    """The share of real answers with the top grade that may be flagged. More catches more gaming."""


class ServeConfig(FrozenModel):
    replicas: int = Field(1, ge=1)
    """Processes that each hold the grader. `serve --replicas` sets it."""
    max_request_bytes: int = Field(4 << 20, ge=1024)
    """A larger request is answered 413."""
    max_request_answers: int = Field(1000, ge=1)
    """A request with more answers is answered 413."""
    max_queued_answers: int = Field(2000, ge=1)
    """While so many answers wait or are being graded, a further request is answered 503."""
    batch_answers: int = Field(64, ge=1)
    """A batch takes no further request once it has this many answers."""
    wait_seconds: float = Field(30.0, gt=0)
    """How long a request's body may take to arrive (408), and how long it waits for a replica (503)."""
    request_seconds: float = Field(600.0, gt=0)
    """A request that is not graded in this time is answered 504. A replica that is stuck so long restarts."""
    poll_seconds: float = Field(3.0, gt=0)
    """How often each replica asks MLflow where the alias points."""
    similar_answers: bool = False
    """With `explain`, also return the nearest training answers. Any client can then read students' text."""


class Config(FrozenModel):
    format: Literal[1] = 1
    """Version of the configuration's format."""
    method: Literal["diffcl", "nssc", "stack"] = "diffcl"
    """Networks, NSSC or a stack, each alone. Unless you give it, `tune` blends a stack and networks."""
    data: DataConfig = DataConfig()
    tagger: TaggerConfig = TaggerConfig()
    prompt: PromptConfig = PromptConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    nssc: NsscConfig = NsscConfig()
    train: TrainConfig = TrainConfig()
    cluster: ClusterConfig = ClusterConfig()
    search: SearchConfig = SearchConfig()
    stack: StackConfig = StackConfig()
    head: HeadConfig = HeadConfig()
    defence: DefenceConfig = DefenceConfig()
    grade: GradeConfig = GradeConfig()
    gate: GateConfig = GateConfig()
    serve: ServeConfig = ServeConfig()

    @model_validator(mode="after")
    def _has_probabilities(self) -> Self:
        if self.method == "nssc" and self.grade.tolerance:
            raise ValueError("grade.tolerance needs each grade's probability, and NSSC alone has none")
        if self.method == "nssc" and self.data.features:
            raise ValueError("data.features join a blend of probabilities, and NSSC alone has none")
        return self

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
