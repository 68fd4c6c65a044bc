"""The charts of the grader on held-out answers."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from plotly.graph_objects import Figure, Heatmap

from ..evaluation.weaknesses import SPLIT_NAMES
from .held_out import ALL
from .page import COLOURS, GREY, error_bars, label

Held = Mapping[str, Any]
_BASELINES = {"nssc": ("NSSC baseline", COLOURS[2]), "majority": ("commonest grade", GREY)}
_SLICES = {"non_negation": ("no negation", COLOURS[0]), "negation": ("negation", COLOURS[3])}
_SHARE = {"tickformat": ".0%"}
_GUIDE = {"mode": "lines", "line": {"color": GREY, "dash": "dash"}}


def grader_charts(held: Held, scale: Sequence[str], target: float) -> dict[str, Figure]:
    splits = held["splits"]
    rivals = {"this grader": (splits, COLOURS[0])} | {
        name: ({split: held["baselines"][split][key]["scores"] for split in splits}, colour)
        for key, (name, colour) in _BASELINES.items()
        if key in held["baselines"][ALL]
    }
    slices = {
        name: ({split: scores["slices"][key] for split, scores in splits.items()}, colour)
        for key, (name, colour) in _SLICES.items()
    }
    charts = {"baselines": _accuracies(rivals), "slices": _accuracies(slices)}
    charts |= {
        f"confusion-{split}": _confusion(scores["confusion"], scale) for split, scores in splits.items()
    }
    if held["review"][ALL]["curve"]:
        charts["review"] = _review(held["review"], target)
    if held["reliability"]:
        charts["reliability"] = _reliability(held["reliability"])
    return charts


def _accuracies(series: Mapping[str, tuple[Held, str]]) -> Figure:
    """Dots with their intervals, side by side for each split."""
    figure = Figure()
    for name, (by_split, colour) in series.items():
        parts = {split: scores for split, scores in by_split.items() if scores["answers"]}
        values = [scores["accuracy"] for scores in parts.values()]
        figure.add_scatter(
            x=[SPLIT_NAMES.get(split, split) for split in parts],
            y=values,
            error_y=error_bars(values, [s["intervals"]["accuracy"] for s in parts.values()], thickness=1.5),
            text=[f"{value:.0%}" for value in values],
            textposition="middle right",
            name=name,
            offsetgroup=name,
            mode="markers+text",
            marker={"color": colour, "size": 11},
            hovertemplate="%{y:.1%}",
        )
    return figure.update_layout(
        scattermode="group",
        scattergap=0.4,
        height=300,
        yaxis={"title": "accuracy", "range": [0, 1.05], **_SHARE},
    )


def _confusion(counts: Sequence[Sequence[int]], scale: Sequence[str]) -> Figure:
    names = ["<br>".join(map(label, textwrap.wrap(name.replace("_", " "), 14))) for name in scale]
    ticks = {"tickvals": list(range(len(scale))), "ticktext": names, "showgrid": False, "zeroline": False}
    cells = Heatmap(
        z=[[count / max(sum(row), 1) for count in row] for row in counts],
        text=[[str(count or "") for count in row] for row in counts],
        texttemplate="%{text}",
        hovertemplate="%{z:.0%} of the answers with this true grade<extra></extra>",
        colorscale=[[0, "#f3f6f9"], [1, COLOURS[0]]],
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        showscale=False,
    )
    return Figure(cells).update_layout(
        xaxis={"title": "grade given", "tickfont_size": 11, **ticks},
        yaxis={"title": "true grade", "tickfont_size": 11, "autorange": "reversed", **ticks},
    )


def _review(review: Held, target: float) -> Figure:
    figure = Figure()
    names = list(review) if len(review) > 2 else [ALL]
    for name, colour in zip(names, ("#1d2730", *COLOURS), strict=False):
        figure.add_scatter(
            x=[sent for sent, _ in review[name]["curve"]],
            y=[accuracy for _, accuracy in review[name]["curve"]],
            name="all" if name == ALL else SPLIT_NAMES.get(name, name),
            mode="lines" if len(review[name]["curve"]) > 12 else "lines+markers",
            line={"color": colour, "width": 2.5 if name == ALL else 1.2},
        )
    figure.add_scatter(x=[0, 1], y=[target] * 2, name="target", **_GUIDE)
    if (kept := review[ALL]["accuracy_of_kept"]) is not None:
        marker = {"color": COLOURS[3], "size": 13, "symbol": "diamond"}
        figure.add_scatter(
            x=[review[ALL]["sent"]], y=[kept], name="its own setting", mode="markers", marker=marker
        )
    return figure.update_layout(
        xaxis={"title": "share sent to review", **_SHARE}, yaxis={"title": "accuracy of the rest", **_SHARE}
    )


def _reliability(bins: Sequence[Held]) -> Figure:
    most = max(one["answers"] for one in bins)
    figure = Figure()
    figure.add_scatter(x=[0, 1], y=[0, 1], name="perfectly calibrated", **_GUIDE)
    figure.add_scatter(
        x=[one["confidence"] for one in bins],
        y=[one["accuracy"] for one in bins],
        text=[f"{one['answers']} answers" for one in bins],
        name="answers, by tenths of confidence",
        mode="markers",
        marker={"color": COLOURS[0], "size": [5 + 20 * (one["answers"] / most) ** 0.5 for one in bins]},
    )
    return figure.update_layout(
        xaxis={"title": "confidence", **_SHARE}, yaxis={"title": "accuracy", **_SHARE}
    )
