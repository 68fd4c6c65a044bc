"""Curves over λ, τ and the thresholds, each with its 95% band. All are of one member, the head."""

from collections.abc import Mapping, Sequence
from typing import Any

from plotly.graph_objects import Figure

from ..config.search import LAMBDA, TAU, THRESHOLDS
from ..evaluation.effects import KINDS
from .page import COLOURS

_AXES: dict[str, dict[str, Any]] = {
    LAMBDA: {"title": "λ"},
    TAU: {"title": "τ", "type": "log", "tickvals": [0.03, 0.1, 0.3, 1]},
    THRESHOLDS: {"title": "highest threshold, with the others in proportion"},
}
_MEASURES = {"log_loss": "log loss", "accuracy": "accuracy"}


def effect_charts(curves: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """By `SETTING MEASURE`."""
    return {
        f"{setting} {measure}": _curve(points, measure).update_layout(xaxis=axis, height=290)
        for setting, axis in _AXES.items()
        if (points := [point for point in curves if point["setting"] == setting])
        for measure in _MEASURES
    }


def _curve(points: Sequence[Mapping[str, Any]], measure: str) -> Figure:
    figure = Figure()
    for kind, colour in zip(KINDS, COLOURS, strict=False):
        own = [point for point in points if point["questions"] == kind]
        x = [point["value"][0] if point["setting"] == THRESHOLDS else point["value"] for point in own]
        middle, low, high = ([point[measure][key] for point in own] for key in ("difference", "low", "high"))
        band = {"fill": "toself", "fillcolor": colour, "opacity": 0.18, "line_width": 0, "hoverinfo": "skip"}
        figure.add_scatter(x=x + x[::-1], y=high + low[::-1], mode="lines", showlegend=False, **band)
        figure.add_scatter(x=x, y=middle, name=f"{kind} questions", mode="lines+markers", line_color=colour)
    return figure.update_layout(yaxis={"title": f"change in {_MEASURES[measure]}", "tickformat": "+.3f"})
