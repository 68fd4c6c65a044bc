"""One HTML page from a template and plotly figures. It holds all that it needs, and may fetch nothing."""

import html
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from ..environment import VERSION

COLOURS = ("#1f6fb2", "#d9822b", "#2e8b6b", "#b4436c", "#7a5fb0", "#8a6d3b", "#3fa7c4")
GREY = "#98a2ad"
_AXIS = {
    "ticklabelstandoff": 4,
    "gridcolor": "#e8ebee",
    "zerolinecolor": "#c9cfd6",
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 13}},
}
_LOOK = {
    "colorway": COLOURS,
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1d2730"},
    "height": 340,
    "margin": {"l": 10, "r": 16, "t": 16, "b": 10},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": 12}},
    "hovermode": "closest",
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def render(template: str, figures: Mapping[str, Figure], **context: Any) -> str:
    """The page of a file in `templates/` that extends `base.html.jinja`.

    The template fills the blocks `title` and `content`, and places a figure with `{{ chart("NAME") }}`.
    Values are escaped. The filters `number`, `signed` and `share` show None as a dash.
    """

    def chart(name: str) -> Markup:
        figure = json.loads(figures[name].to_json())
        figure["layout"] = {"height": _LOOK["height"], **figure["layout"], "template": {"layout": _LOOK}}
        macros: Any = _environment().get_template("figures.html.jinja").module
        return Markup(macros.chart(name, figure))

    library = Markup(get_plotlyjs() if figures else "")
    return (
        _environment()
        .get_template(template)
        .render(context, chart=chart, figures=figures, plotly=library, release=VERSION)
    )


def label(text: object) -> str:
    """A user's text for a figure, where plotly would read `<b>` and `<a href>` as markup."""
    return html.escape(str(text), quote=False)


def error_bars(values: Sequence[float], intervals: Sequence[Any], **look: Any) -> dict[str, Any]:
    """Plotly wants each end's distance from the value. A value with no interval gets no bar."""
    ends = [(value, *(bounds or (value, value))) for value, bounds in zip(values, intervals, strict=True)]
    return {"array": [high - v for v, _, high in ends], "arrayminus": [v - low for v, low, _ in ends], **look}


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:z.{digits}f}".replace("-", "−")


def signed(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:+z.{digits}f}".replace("-", "−")


def share(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:.{digits}%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "signed": signed, "share": share}
    return environment
