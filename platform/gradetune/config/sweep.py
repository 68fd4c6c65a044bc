"""How a sweep is written: the `sweep` section of a config."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ..records import FrozenModel
from .search import Metric

_SPLIT = r"^(validation(_answers|_questions)?|test(_u[aqd])?)(\.(non_)?negation)?$"
Axis = dict[str, dict[str, Any]]
"""Labels, and the settings that each stands for."""


class PublishedRow(FrozenModel):
    """One row of a paper's table. The labels are matched with the sweep's own."""

    model: str | None = None
    data: str | None = None
    variant: str | None = None
    figures: dict[Annotated[str, Field(pattern=_SPLIT)], dict[Metric, float]]


class Published(FrozenModel):
    source: str
    """The paper and its tables."""
    note: str = ""
    """Whatever keeps its figures from being like for like."""
    rows: tuple[PublishedRow, ...]


class SweepConfig(FrozenModel):
    format: Literal[1] = 1
    name: str | None = None
    models: Axis = Field(default={})
    data: Axis = Field(default={})
    variants: Axis = Field(default={})
    grid: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = Field(default={})
    folds: bool = False
    cpu_stack: bool | None = None
    gpu_hour_price: float | None = Field(None, gt=0)
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field((0, 1, 2), min_length=1)
    gpu_hours: float | None = Field(None, gt=0)
    concurrency: int | None = Field(None, ge=1)
    published: Published | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _one_or_several(cls, seeds: Any) -> Any:
        return seeds.split(",") if isinstance(seeds, str) else [seeds] if isinstance(seeds, int) else seeds

    @field_validator("seeds")
    @classmethod
    def _differ(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is given twice")
        return seeds
