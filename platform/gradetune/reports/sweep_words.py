"""A sweep's conclusions in plain sentences, for its page and for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..sweeps.recommendation import with_interval

Summary = Mapping[str, Any]


def shown_splits(summary: Summary, data: str) -> list[str]:
    """The split that chooses, then the test splits."""
    tests = [split for split in summary["splits"][data] if split.startswith("test") and "." not in split]
    return [summary["chosen_on"], *tests]


def mean_and_spread(score: Mapping[str, Any] | None) -> str:
    if not score or score["mean"] is None:
        return "–"
    return f"{score['mean']:.3f}" + ("" if score["sd"] is None else f" ± {score['sd']:.3f}")


def conclusions(summary: Summary) -> list[str]:
    return [*_of_state(summary), *_of_choices(summary), *_of_effects(summary), *recommendations(summary)]


def recommendations(summary: Summary) -> list[str]:
    return [
        f"Recommended for {own['data']}: {name_of(summary, own['cell'])}. {own['reason']}"
        for own in (choice["recommendation"] for choice in summary["choices"])
    ]


def name_of(summary: Summary, number: int) -> str:
    """A cell by those of its model and variant that vary."""
    cells = summary["cells"]
    varying = [axis for axis in ("model", "variant") if len({cell[axis] for cell in cells}) > 1]
    varying = ["model"] if cells[number]["is_cpu_stack"] else varying
    return ", ".join(cells[number][axis] for axis in varying or ["model"])


def _of_state(summary: Summary) -> Iterator[str]:
    runs, budget = summary["runs"], summary["budget_gpu_hours"]
    for run in runs:
        if run["state"] == "failed":
            which = "the search" if run["seed"] is None else f"seed {run['seed']}"
            yield f"Failed: {name_of(summary, run['cell'])} on {run['data']}, {which}. {run['reason']}"
    if left := sum(run["state"] in ("waiting", "running") for run in runs):
        yield (
            f"{left} of {len(runs)} runs have not finished, so these results may change. "
            + ("" if budget is None else f"{summary['gpu_hours']:.3g} of {budget:g} GPU-hours are spent. ")
            + f"To go on: {summary['resume']}"
            + ("" if budget is None else " sweep.gpu_hours=MORE")
        )


def _of_choices(summary: Summary) -> Iterator[str]:
    for choice in summary["choices"]:
        best, data = summary["cells"][choice["best"]], choice["data"]
        score = mean_and_spread(best["scores"][summary["chosen_on"]][summary["metric"]])
        name = name_of(summary, best["cell"])
        yield f"On {data}, the best on {summary['chosen_on']} is {name}, with {summary['metric']} {score}."
        if not choice["gaps"]:
            if any(
                cell["data"] == data and cell["parameters"] > best["parameters"] for cell in summary["cells"]
            ):
                yield "It is also the smallest model with a result."
        elif choice["smallest"] is None:
            yield (
                "To tell whether a smaller model is as good, "
                "the sweep needs five questions and a shared seed."
            )
        elif choice["smallest"] == choice["best"]:
            yield "Every smaller model is worse by more than noise."
        else:
            gap = next(gap for gap in choice["gaps"] if gap["cell"] == choice["smallest"])
            yield (
                f"The smallest model within noise of it is {name_of(summary, gap['cell'])}, "
                f"at {with_interval(gap)}. It may still be worse, within that interval."
            )
        if any(gap["question_interval"] and not gap["interval"] for gap in choice["gaps"]):
            yield "With one seed, that counts only the noise of the questions."


def _of_effects(summary: Summary) -> Iterator[str]:
    metric, verdicts = summary["metric"], []
    for effect in summary["effects"]:
        for split in shown_splits(summary, effect["data"]):
            gap = effect["splits"][split][metric]
            verdicts.append(gap["verdict"])
            if gap["verdict"] in ("better", "worse"):
                yield (
                    f"{effect['variant']} is {gap['verdict']} than {effect['against']} by more than noise, "
                    f"for {effect['model']} on {effect['data']} {split}: {metric} {with_interval(gap)}."
                )
    within, unknown = verdicts.count("within noise"), verdicts.count("unknown")
    if told := len(verdicts) - unknown:
        if within == told:
            yield f"No variant differs from the first by more than noise in {metric} ({told} comparisons)."
        else:
            yield (
                f"{within} of the {told} comparisons of {metric} with the first variant are within noise. "
                "Luck alone can put one in 20 outside it."
            )
    if unknown:
        yield f"{unknown} comparisons cannot be judged: that takes two seeds and five questions."
