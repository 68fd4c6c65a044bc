"""Planning and sweeping."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..storage import write_atomically

if TYPE_CHECKING:
    from ..planning.forecast import Item


def plan(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Estimate memory, layout and time for a study's or a sweep's `config`, without weights, GPUs or Ray.

    Returns what `gradetune plan --json` prints. A model that does not fit has `fits` false, and a `remedy`.
    """
    from ..planning.forecast import forecast

    return forecast(*planned_items(config, data, settings))


def planned_items(
    config: str | Path | Mapping[str, Any] | None,
    data: str | Path | None,
    settings: Mapping[str, Any] | None,
    on_gpus: bool = True,
    quietly: bool = False,
) -> tuple[list["Item"], bool, float | None]:
    """The trials of a study or a sweep, whether they fill any cluster, and their budget in GPU-hours."""
    from ..config.loading import flatten, merge_settings
    from ..planning.forecast import Item
    from ..planning.sizing import left_to_plan, model_corners
    from ..sweeps.grid import Grid, is_sweep
    from ..tuning.request import StudyRequest

    given = merge_settings(config, None) | flatten(settings or {})
    if not is_sweep(given):
        searches = any(key.startswith("search.") for key in given)
        request = StudyRequest("tune" if searches else "train", config, data, None, settings)
        study = left_to_plan(request.with_defaults(on_gpus, quietly=quietly), request.given)
        corners, items = model_corners(study), []
        for number, corner in enumerate(corners):
            label = f"{corner.model.name}{' with LoRA' * corner.model.lora}"
            refits = searches and study.search.refit and number == 0
            items.append(Item(label, corner, 1 / len(corners), int(refits)))
        return items, False, None
    grid, items = Grid.read(config, data, None, settings), []
    for cell in grid.cells:
        corners = model_corners(left_to_plan(cell.config, cell.given))
        for number, corner in enumerate(corners):
            seeds = len(grid.settings.seeds) * (number == 0)
            items.append(
                Item(cell.model, corner, cell.searches / len(corners), seeds, f"{cell.data}, {cell.variant}")
            )
    return items, True, grid.settings.gpu_hours


def sweep(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: str | Path | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    report_only: bool = False,
    output: str | Path | None = None,
) -> dict[str, Any]:
    """Run models x data sets x variants x seeds, register each size's winner, and write the report.

    `report_only` runs nothing, and reports on the newest sweep of this name as it stands. `output` gets
    a copy of the report. Returns what `gradetune sweep --json` prints; `state` tells whether all runs ended.
    """
    from ..reports.sweep import sweep_page
    from ..sweeps.request import SweepRequest
    from ..sweeps.summary import summarise
    from ..tuning.driver import run_study, storing
    from .output import PAGES, check_output, writing

    check_output(output, data, suffixes=PAGES)
    if config is None and not settings and not (resume or report_only):
        raise InputError(
            "Give a sweep's CONFIG, such as configs/sweep_cpu.yaml. docs/sweeps.md has the format."
        )
    request = SweepRequest(config, data, name, settings)
    if report_only:
        summary = summarise(found := request.find())
    else:
        found, summary = run_study(request, resume)
    summary |= {"resume": found.resume_command(), "report": f"{found.folder}/report/report.html"}
    page = sweep_page(summary).encode()
    with storing(), (found.folder / "report").writing() as path:
        (found.folder / "report").write("report.json", summary)
        write_atomically(path / "report.html", page)
    if output is None:
        return summary
    with writing(output) as file:
        file.write_bytes(page)
    return summary | {"report": str(output if "://" in str(output) else Path(output).expanduser().resolve())}
