"""Sweeping."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.frames import Data
from ..errors import InputError
from ..storage import write_atomically
from .frames import takes_frames


@takes_frames
def sweep(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: Data | None = None,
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
