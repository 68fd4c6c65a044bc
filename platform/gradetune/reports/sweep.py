"""A sweep's page, from its summary alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import mean
from typing import Any

from plotly.graph_objects import Figure, Scatter

from ..evaluation.metrics import METRICS
from ..tuning.labels import brief
from .page import COLOURS, GREY, error_bars, label, render
from .sweep_words import Summary, conclusions, mean_and_spread, name_of, recommendations, shown_splits

_COSTS = {"gpu_hours": "GPU-hours", "cpu_hours": "CPU core-hours"}


def sweep_page(summary: Summary) -> str:
    figures, sections = {}, []
    for number, data in enumerate(summary["splits"]):
        cells = [cell for cell in summary["cells"] if cell["data"] == data]
        effects = [effect for effect in summary["effects"] if effect["data"] == data]
        if scored := [cell for cell in cells if cell["value"] is not None]:
            figures[f"size-{number}"] = _against(summary, scored, "parameters")
            figures[f"cost-{number}"] = _against(summary, scored, "cost")
        varied = list(dict.fromkeys(key for cell in scored for key in cell["varied"]))
        for place, key in enumerate(varied):
            figures[f"varied-{number}-{place}"] = _along(summary, scored, key)
        if effects:
            figures[f"effects-{number}"] = _effects(summary, effects, data)
        published = [
            row for row in (summary["published"] or {}).get("rows", ()) if row["data"] in (None, data)
        ]
        columns = [(split, m) for row in published for split, of in row["figures"].items() for m in of]
        sections.append(
            {
                "number": number,
                "data": data,
                "cells": cells,
                "effects": effects,
                "varied": varied,
                "rows": list(_rows(cells, published)),
                "splits": shown_splits(summary, data),
                "all_splits": list(summary["splits"][data]),
                "columns": list(dict.fromkeys(columns)),
                "published": published,
            }
        )
    return render(
        "sweep.html.jinja",
        figures,
        summary=summary,
        sections=sections,
        recommendations=(first := recommendations(summary)),
        conclusions=[one for one in conclusions(summary) if one not in first],
        metrics=METRICS,
        cost=_COSTS[summary["cost"]],
        spread=mean_and_spread,
        brief=brief,
    )


def _rows(cells: list[Any], published: list[Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Each cell, with the paper's figures for that very model and variant."""
    for cell in cells:
        figures: dict[str, Any] = {}
        for row in published:
            if row["data"] and all(row[axis] in (None, cell[axis]) for axis in ("model", "variant")):
                figures |= row["figures"]
        yield cell, figures


def _against(summary: Summary, cells: list[Any], axis: str) -> Figure:
    """Validation quality against size or cost, with the Pareto front."""

    def x(cell: Any) -> float:
        return float(cell["parameters"] if axis == "parameters" else cell["training"][summary["cost"]])

    front = sorted((cell for cell in cells if cell["pareto"][axis]), key=x)
    figure = Figure(
        Scatter(
            x=list(map(x, front)),
            y=[cell["value"] for cell in front],
            name="Pareto front",
            mode="lines+markers",
            line={"color": GREY, "shape": "hv", "dash": "dot"},
            marker={"symbol": "circle-open", "size": 17},
            hoverinfo="skip",
        )
    )
    colours = "variant" if len({cell["variant"] for cell in cells}) > 1 else "model"
    for place, name in enumerate(dict.fromkeys(cell[colours] for cell in cells)):
        own = [cell for cell in cells if cell[colours] == name]
        spreads = [cell["scores"][summary["chosen_on"]][summary["metric"]]["sd"] for cell in own]
        figure.add_scatter(
            x=list(map(x, own)),
            y=[cell["value"] for cell in own],
            error_y={"array": spreads, "thickness": 1.2},
            text=[label(name_of(summary, cell["cell"])) for cell in own],
            name=label(name),
            mode="markers",
            marker={"size": 9, "color": COLOURS[place % len(COLOURS)], "symbol": place // len(COLOURS)},
            hovertemplate="%{text}: %{y:.3f}<extra></extra>",
        )
    places = list(map(x, cells))
    wide = min(places) > 0 and max(places) > 4 * min(places)
    title = "parameters" if axis == "parameters" else f"{_COSTS[summary['cost']]} of one training"
    figure.update_xaxes(title=title, type="log" if wide else "linear", dtick="D2" if wide else None)
    figure.update_xaxes(tickformat="~s" if axis == "parameters" else ".2~g")
    return figure.update_yaxes(title=f"{summary['chosen_on']} {summary['metric']}")


def _along(summary: Summary, cells: list[Any], key: str) -> Figure:
    """Quality against one setting of `sweep.grid`: for each model, the mean over whatever else varies."""
    figure, cells = Figure(), [cell for cell in cells if key in cell["varied"]]
    is_number = all(type(cell["varied"][key]) in (int, float) for cell in cells)
    for model in dict.fromkeys(cell["model"] for cell in cells):
        values = defaultdict(list)
        for cell in (cell for cell in cells if cell["model"] == model):
            values[cell["varied"][key] if is_number else label(brief(cell["varied"][key]))].append(
                cell["value"]
            )
        places = sorted(values) if is_number else list(values)
        mode = "lines+markers" if is_number else "markers"
        figure.add_scatter(x=places, y=[mean(values[x]) for x in places], name=label(model), mode=mode)
    figure.update_xaxes(title=label(key), type="linear" if is_number else "category")
    return figure.update_yaxes(title=f"{summary['chosen_on']} {summary['metric']}").update_layout(
        showlegend=True
    )


def _effects(summary: Summary, effects: list[Any], data: str) -> Figure:
    figure, splits = Figure(), shown_splits(summary, data)
    for place, split in enumerate(splits):
        gaps = [(row, effect["splits"][split][summary["metric"]]) for row, effect in enumerate(effects)]
        gaps = [(row, gap) for row, gap in gaps if gap["difference"] is not None]
        values = [gap["difference"] for _, gap in gaps]
        figure.add_scatter(
            x=values,
            y=[row + 0.6 * ((place + 0.5) / len(splits) - 0.5) for row, _ in gaps],
            error_x=error_bars(values, [gap["interval"] for _, gap in gaps], thickness=1.2, width=0),
            name=split,
            mode="markers",
            hovertemplate="%{x:+.3f}",
        )
    names = [label(name_of(summary, effect["cell"])) for effect in effects]
    figure.update_yaxes(tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.5, -0.5])
    figure.update_yaxes(zeroline=False, showgrid=False)
    figure.update_xaxes(
        title=f"{summary['metric']} minus that of {label(effects[0]['against'])}", rangemode="tozero"
    )
    return figure.update_layout(height=110 + 14 * (len(splits) + 1) * len(effects))
