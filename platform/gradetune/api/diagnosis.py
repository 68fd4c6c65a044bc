"""Proving a machine or a cluster."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..data.frames import Data
from ..errors import GradetuneError, InputError
from .frames import takes_frames


@takes_frames
def doctor(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: Data | None = None,
    settings: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    minutes: float | None = None,
) -> dict[str, Any]:
    """Check that the plan of a study or a sweep can run here, or on the cluster that it would join.

    Returns what `gradetune doctor --json` prints. A failed check is a result, and no exception. `output`
    gets a profile for `cluster.hardware`, with the speeds that were measured.
    """
    import yaml

    from ..cluster.connection import connected
    from ..cluster.layout import Capacity, read_capacity
    from ..diagnosis.doctor import as_measured, check_cluster, check_mlflow
    from ..diagnosis.findings import Finding
    from ..planning.forecast import forecast, hardware_for
    from ..planning.sizing import cluster_hardware
    from .output import check_output, writing
    from .planning import Asked

    check_output(output, config if isinstance(config, str | Path) else None, suffixes=(".yaml", ".yml"))
    asked, tasks = Asked.of(config, data, settings, minutes), []
    items = asked.items(asked.gpus)
    findings, (hardware, _) = [check_mlflow()], hardware_for(items[0].config)
    with ExitStack() as ray:
        try:
            ray.enter_context(connected())
        except GradetuneError as error:
            findings.append(Finding("ray", "failed", str(error)))
        else:
            usable = capacity = read_capacity()
            plan = []
            if not capacity.gpus or items[0].config.cluster.gpus_per_worker == 0:
                usable = Capacity([nodes._replace(gpus=0) for nodes in capacity.nodes])
            items = asked.items(usable.gpus)
            with suppress(InputError):  # the checks of the GPUs and of the model then say why
                if found := cluster_hardware(items[0].config, capacity):
                    plan = forecast(items, asked.is_sweep, hardware=(hardware := found))["parts"]
            with suppress(InputError):
                tasks = asked.schedule(usable, hardware, plan)["tasks"]
            models = dict.fromkeys(task["model"] for task in tasks if task["model"])
            models |= {
                one.config.model.name: one.config.model.revision for one in items if one.config.model.name
            }
            findings += check_cluster(items[0].config, models, plan, capacity)
    measured = as_measured(hardware, findings).model_dump()
    if output is not None:
        with writing(output) as file:
            file.write_text(yaml.safe_dump(measured, sort_keys=False), encoding="utf-8")
    return {
        "passed": not any(found.failed for found in findings),
        "checks": [found._asdict() | {"figures": dict(found.figures)} for found in findings],
        "tasks": tasks,
        "hardware": measured,
        "output": output and str(output),
    }
