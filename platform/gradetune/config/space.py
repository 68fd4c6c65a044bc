"""How a search space is written."""

from typing import Any, Self

from pydantic import Field, model_validator

from .section import Section


class Dimension(Section):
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
