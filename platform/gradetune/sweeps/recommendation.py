"""Which size and variant to pay for. It compares the cells that were measured, and extrapolates to none."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..evaluation.comparison import verdict
from ..evaluation.metrics import sign

Row = dict[str, Any]
Difference = Callable[[Row, Row], Row | None]
"""The second cell minus the first, on the answers that choose. None if they share no seed."""
GRADED = 100_000


def merit(cell: Row, metric: str) -> float:
    return float(round(sign(metric) * cell["value"], 12))


def by_size(cells: Sequence[Row], metric: str) -> list[Row]:
    """Each model's best variant. The CPU stack is first, and a model read frozen is before it fine-tuned."""
    best = {
        cell["model"]: cell for cell in sorted(cells, key=lambda cell: (merit(cell, metric), -cell["cell"]))
    }
    return sorted(best.values(), key=cost_order)


def cost_order(cell: Row) -> tuple[Any, ...]:
    return not cell["is_cpu_stack"], cell["parameters"], cell["method"] == "diffcl", cell["cell"]


def smallest_within_noise(sizes: Sequence[Row], metric: str, difference: Difference) -> Row:
    """Where noise cannot be told, no size is named."""
    best = max(sizes, key=lambda cell: merit(cell, metric))
    gaps, smallest, certain = [], None, True
    for cell in sizes[: sizes.index(best)]:
        gaps.append({"cell": cell["cell"]} | _judged(difference(best, cell), metric))
        if smallest is None and gaps[-1]["verdict"] != "worse":
            smallest, certain = cell, gaps[-1]["verdict"] != "unknown"
    return {"best": best["cell"], "smallest": (smallest or best)["cell"] if certain else None, "gaps": gaps}


def _judged(gap: Row | None, metric: str) -> Row:
    own = {"difference": None, "question_interval": None, "interval": None} | (gap or {})
    # With one seed, the questions' noise is all that is known. The seeds' could only add to it.
    return own | {"verdict": verdict(own["interval"] or own["question_interval"], metric)}


def recommend(
    sizes: Sequence[Row], choice: Row, metric: str, difference: Difference, price: float | None
) -> Row:
    """The cheapest size that the best is not shown to beat. `price` is that of a GPU-hour."""
    numbered = {cell["cell"]: cell for cell in sizes}
    best = numbered[choice["best"]]
    own = best if choice["smallest"] is None else numbered[choice["smallest"]]
    cpu_stack = next((cell for cell in sizes if cell["is_cpu_stack"]), None)

    def gains(cell: Row) -> dict[str, Row | None]:
        smaller = next((one for one in sizes[: sizes.index(cell)][::-1] if one is not cpu_stack), None)
        others = {"over_smaller": smaller, "over_cpu_stack": None if cell is cpu_stack else cpu_stack}
        return {
            name: other and {"model": other["model"]} | _judged(difference(other, cell), metric)
            for name, other in others.items()
        }

    def told(cell: Row) -> str:
        parts = [
            f"{with_interval(gain)} against {gain['model']}"
            for gain in gains(cell).values()
            if gain and gain["difference"] is not None
        ]
        gained = f" Its {metric} differs by {', and by '.join(parts)}." * bool(parts)
        return (
            f"{_name(cell)} has {metric} {cell['value']:.3f}.{gained} It takes "
            f"{_hours(cell['training'], price)} to train, and {_hours(cell['grading'], price)} "
            f"to grade {GRADED:,} answers."
        )

    if choice["smallest"] is None:
        why = "It scores best, but there are too few questions to tell that from noise."
    elif own is not best:
        why = f"{best['model']} scores higher, but not beyond noise, so it is not shown to be worth more."
    elif own is sizes[0]:
        why = "No costlier model scored higher." if sizes[1:] else "It is the only model with a result."
    else:
        why = "Every cheaper model is worse by more than noise."
    rival = (
        best
        if own is not best
        else max((c for c in sizes if c is not own), key=lambda c: merit(c, metric), default=None)
    )
    return {
        **{key: own[key] for key in ("model", "variant", "data", "cell", "training", "grading")},
        "reason": " ".join([why, told(own), *([told(rival)] if rival else [])]),
        **gains(own),
    }


def _name(cell: Row) -> str:
    return str(cell["model"] if cell["variant"] == "base" else f"{cell['model']} with {cell['variant']}")


def _hours(cost: Mapping[str, float | None], price: float | None) -> str:
    if hours := cost["gpu_hours"]:
        return f"{hours:.2g} GPU-hours" + (f" (a cost of {hours * price:,.2f})" if price else "")
    return f"{cost['cpu_hours']:.2g} CPU core-hours" if cost["cpu_hours"] else "an unmeasured time"


def with_interval(gap: Mapping[str, Any]) -> str:
    bounds = gap["interval"] or gap["question_interval"]
    return f"{gap['difference']:+z.3f}" + (
        f" (95% interval {bounds[0]:+z.3f} to {bounds[1]:+z.3f})" if bounds else ""
    )
