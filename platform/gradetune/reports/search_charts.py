"""The charts of the search. Each is left out if the study has nothing for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from plotly.colors import sample_colorscale
from plotly.graph_objects import Bar, Figure, Scatter

from ..evaluation.metrics import sign
from .page import COLOURS, GREY, label
from .verdict import METRIC_NAMES

Search = Mapping[str, Any]
AMPLE_TRIALS = 20
"""With fewer, importance is mostly chance."""
_FEWEST_FOR_A_TREND = 6
_ROLES = {
    "pruned": (GREY, "circle-open", 9),
    "other trials": (GREY, "circle", 9),
    "paper's setting": (COLOURS[1], "diamond", 13),
    "winner": (COLOURS[0], "star", 17),
}


def search_charts(search: Search, scale: Sequence[str], method: str) -> dict[str, Figure]:
    scored = [trial for trial in search["trials"] if trial["value"] is not None]
    charts = {"speed": _speed(search, scored)} if len(search["members"]) > 1 else {}
    # No other chart mixes models. These are of the one with the most trials, and of equals the latest.
    models = Counter(trial["model"] for trial in scored[::-1])
    scored = [trial for trial in scored if trial["model"] == models.most_common(1)[0][0]]
    axis = f"validation {METRIC_NAMES[search['metric']]}" + f"<br>of {label(scored[0]['model'])}" * (
        len(models) > 1
    )
    if len(scored) > 1:
        charts["history"] = _history(search, scored, axis)
    if search["importance"]:
        charts["importance"] = _importance(search["importance"], len(scored) >= AMPLE_TRIALS)
    networks = [trial for trial in scored if trial["epochs"][0]["losses"]]
    with_lambda = [trial for trial in networks if "loss.lambda" in trial["params"]]
    if len({trial["params"]["loss.lambda"] for trial in with_lambda}) > 1:
        places = [trial["params"]["loss.lambda"] for trial in with_lambda]
        layout = {"xaxis_title": "λ, the weight of the contrastive losses", "yaxis_title": axis}
        charts["lambda"] = Figure(
            [*_trend(with_lambda), *_points(search, with_lambda, places)]
        ).update_layout(layout)
    if method == "diffcl":
        charts["thresholds"] = _thresholds(search["similarity"], scale)
    if networks:
        charts["loss"] = _curves(search, networks, "training cross-entropy", lambda e: e["losses"].get("ce"))
        charts["validation"] = _curves(search, networks, axis, lambda e: e["value"])
    return charts


def _speed(search: Search, scored: Sequence[Search]) -> Figure:
    """Each trial alone, and the grader as its members joined."""
    members, alone = search["members"], [trial for trial in scored if trial["seconds_per_answer"]]
    # The first may be a faster lead that was replaced, and that then adds no time.
    times = accumulate(1000 * (member["seconds_per_answer"] or 0) for member in members)
    hover = "%{text}<br>%{x:.1f} ms, %{y:.3f}<extra></extra>"
    trials = Scatter(
        x=[1000 * trial["seconds_per_answer"] for trial in alone],
        y=[trial["log_loss"] for trial in alone],
        text=[label(trial["model"]) for trial in alone],
        name="a trial alone",
        mode="markers",
        marker={"color": GREY, "size": 9},
    )
    grader = Scatter(
        x=[*times],
        y=[member["log_loss"] for member in members],
        text=[label(member["member"]) for member in members],
        name="the grader, member by member",
        mode="lines+markers",
        line={"color": COLOURS[0]},
    )
    figure = Figure([trials, grader]).update_traces(hovertemplate=hover)
    return figure.update_layout(
        xaxis_title="ms that the models take for an answer", yaxis_title="validation log loss"
    )


def _role(search: Search, trial: Search) -> str:
    if trial["number"] == search["best_trial"]:
        return "winner"
    return (
        "paper's setting" if trial["baseline"] else "pruned" if trial["state"] == "pruned" else "other trials"
    )


def _points(search: Search, trials: Sequence[Search], places: Sequence[float]) -> list[Scatter]:
    traces = []
    for role, (colour, symbol, size) in _ROLES.items():
        if own := [(x, t) for x, t in zip(places, trials, strict=True) if _role(search, t) == role]:
            traces.append(
                Scatter(
                    x=[x for x, _ in own],
                    y=[trial["value"] for _, trial in own],
                    text=[f"trial {trial['number']}" for _, trial in own],
                    name=role + " (the paper's)" * (role == "winner" and own[0][1]["baseline"]),
                    mode="markers",
                    marker={"color": colour, "symbol": symbol, "size": size},
                    hovertemplate="%{text}: %{y:.3f}<extra></extra>",
                )
            )
    return traces


def _trend(trials: Sequence[Search]) -> list[Scatter]:
    """A Gaussian-weighted mean over λ of the trials that ran to their end."""
    points = np.array([(t["params"]["loss.lambda"], t["value"]) for t in trials if t["state"] == "complete"])
    if len(points) < _FEWEST_FOR_A_TREND or not (span := np.ptp(points[:, 0])):
        return []
    x = np.linspace(points[:, 0].min(), points[:, 0].max())
    weights = np.exp(-(((x[:, None] - points[:, 0]) / (span / 6)) ** 2) / 2)
    y = weights @ points[:, 1] / weights.sum(1)
    return [
        Scatter(x=x.tolist(), y=y.tolist(), name="trend", mode="lines", line_color=GREY, hoverinfo="skip")
    ]


def _history(search: Search, scored: Sequence[Search], axis: str) -> Figure:
    numbers = [trial["number"] for trial in scored]
    best = accumulate((trial["value"] for trial in scored), max if sign(search["metric"]) > 0 else min)
    line = {"shape": "hv", "color": COLOURS[0], "width": 1.5}
    so_far = Scatter(x=numbers, y=list(best), name="best so far", mode="lines", line=line, hoverinfo="skip")
    return Figure([so_far, *_points(search, scored, numbers)]).update_layout(
        xaxis={"title": "trial", "dtick": max(numbers[-1] // 10, 1), "zeroline": False}, yaxis_title=axis
    )


def _importance(importance: Mapping[str, float], is_firm: bool) -> Figure:
    bars = Bar(x=[*importance.values()], y=[*importance], orientation="h", texttemplate="%{x:.0%}", width=0.5)
    bars.update(textposition="outside", cliponaxis=False, marker_color=COLOURS[0] if is_firm else GREY)
    return Figure(bars).update_layout(
        xaxis={"title": "share of importance", "tickformat": ".0%", "range": [0, 1.1]},
        yaxis={"autorange": "reversed"},
    )


def _thresholds(similarity: Search, scale: Sequence[str]) -> Figure:
    histogram = similarity["histogram"]
    width, top = 1 / len(histogram[0]), 1.05 * max(map(sum, zip(*histogram, strict=True)))
    colours = sample_colorscale("Viridis", len(scale), 0.05, 0.9)
    figure = Figure(
        [
            Bar(y=counts, x0=width / 2, dx=width, name=label(name), marker_color=colour, opacity=0.75)
            for name, counts, colour in zip(scale, histogram, colours, strict=True)
        ]
    )
    are_papers = similarity["thresholds"] == similarity["paper_thresholds"]
    for key, name, line in (
        ("paper_thresholds", "paper's thresholds", {"color": COLOURS[1], "dash": "dot"}),
        ("thresholds", "its thresholds" + " (the paper's)" * are_papers, {"color": "#1d2730", "width": 1.5}),
    )[are_papers:]:
        x = [place for threshold in similarity[key] for place in (threshold, threshold, None)]
        figure.add_scatter(x=x, y=[0, top, None] * len(similarity[key]), name=name, mode="lines", line=line)
    return figure.update_layout(
        barmode="stack",
        bargap=0.05,
        legend_traceorder="normal",
        xaxis={"title": "Sim, the word similarity of answer and reference", "range": [0, 1.005]},
        yaxis_title="training answers",
    )


def _curves(search: Search, scored: Sequence[Search], axis: str, value_of: Any) -> Figure:
    figure, named = Figure(), set()
    for trial in sorted(scored, key=lambda trial: list(_ROLES).index(_role(search, trial))):
        role = _role(search, trial).replace("pruned", "other trials")
        colour, is_other = _ROLES[role][0], role == "other trials"
        figure.add_scatter(
            x=list(range(1, len(trial["epochs"]) + 1)),
            y=[value_of(epoch) for epoch in trial["epochs"]],
            name=role,
            legendgroup=role,
            showlegend=role not in named,
            mode="lines+markers",
            line={"color": colour, "width": 1 if is_other else 2.5},
            marker_size=4 if is_other else 7,
            hovertemplate=f"trial {trial['number']}: %{{y:.3f}}<extra></extra>",
        )
        named.add(role)
    longest = max(len(trial["epochs"]) for trial in scored)
    return figure.update_layout(xaxis={"title": "epoch", "dtick": max(longest // 10, 1)}, yaxis_title=axis)
