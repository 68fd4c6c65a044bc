"""Listing, stopping and deleting studies and sweeps, and emptying the feature store."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config
from ..errors import GradetuneError, InputError, suggestion
from ..evaluation.metrics import sign
from ..modeling import feature_store
from ..registry.models import ORIGIN_TAG, PARENT_TAG
from ..registry.store import client, every_page, reaching_mlflow
from ..storage import Folder
from ..sweeps.record import Sweep
from ..tuning import presence
from ..tuning.driver import storing
from ..tuning.experiment import Experiment, checked_name
from ..tuning.study import Study

log = logging.getLogger(__name__)
_STOPPING_SECONDS = 600


def studies(
    name: str | None = None, *, config: ConfigSource = None, settings: Overrides = None
) -> dict[str, Any]:
    """Return the studies and sweeps of this `name`, or all, with their state, progress, best score and size.

    They are looked for in the setting `cluster.storage`.
    """
    storage = _storage(config, settings)
    with storing():
        found = [_described(kind, folder) for kind, folder in _folders(storage, name)]
    return {
        "storage": str(Study.folders(storage)).rpartition("/")[0],
        "studies": sorted(found, key=lambda one: one["id"]),
    }


def stop(name: str, *, config: ConfigSource = None, settings: Overrides = None) -> dict[str, Any]:
    """Stop the running study or sweep `name` at a checkpoint, wherever its driver runs, and wait for that.

    Returns those that were `stopped`, each with the command that resumes it.
    """
    with storing():
        running = [one for one in _folders(_storage(config, settings), name) if presence.is_running(one[1])]
        for _, folder in running:
            presence.ask_to_stop(folder)
            log.info("Waiting for the running trials to write a checkpoint.")
        deadline = time.monotonic() + _STOPPING_SECONDS
        while any(presence.is_running(folder) for _, folder in running):
            if time.monotonic() > deadline:
                raise GradetuneError(
                    f"{name} has been asked to stop, and still runs. It stops once its grader is tested or "
                    "its checkpoints are written: see `gradetune studies`."
                )
            time.sleep(0.5)
        return {"name": name, "stopped": [_described(*one) for one in running]}


def delete(
    name: str,
    *,
    confirm: Callable[[Sequence[Mapping[str, Any]]], bool] | bool = False,
    id: str | None = None,
    config: ConfigSource = None,
    settings: Overrides = None,
) -> dict[str, Any]:
    """Delete the folders of the studies and sweeps called `name`, or only that of the one with this `id`.

    Registered versions keep working. Nothing goes unless `confirm` is true, or returns true when it is given
    what would. Returns those that were `deleted`, and their `bytes`.
    """
    storage = _storage(config, settings)
    with storing():
        found = [(kind, folder) for kind, folder in _folders(storage, name) if id in (None, folder.parts[-1])]
        if not found:
            raise InputError(f"{name} has no study with the id {id}. `gradetune studies {name}` lists them.")
        described = [_described(*one) for one in found]
        _require_idle(name, found)
        if not (confirm(described) if callable(confirm) else confirm):
            return {"name": name, "deleted": [], "bytes": 0}
        _keep_reports(name, [one["id"] for one in described], storage)
        _require_idle(name, found)
        for _, folder in found:
            folder.remove()
            if not (above := Folder(folder.root, folder.parts[:-1])).names():
                above.remove()
    return {"name": name, "deleted": described, "bytes": sum(one["bytes"] for one in described)}


def features(
    *, clear: bool = False, config: ConfigSource = None, settings: Overrides = None
) -> dict[str, Any]:
    """Return the feature store's `folder`, its size in `bytes` and its `most_bytes`.

    With `clear`, empty it first, and return the `freed_bytes`. That costs only time, even while a study runs.
    Studies with a `cluster.storage` have their store there.
    """
    storage = parse_config(merge_settings(config, settings)).cluster.storage
    folder = Path(feature_store.shared_folder(storage) or feature_store.own_folder())
    most, before = feature_store.most_bytes(), sum(feature_store.stored_files(folder).values())
    if clear:
        with storing():
            feature_store.shrink_to(0, folder)
    size = sum(feature_store.stored_files(folder).values())
    freed = max(before - size, 0) * clear
    return {"folder": str(folder), "bytes": size, "most_bytes": most, "freed_bytes": freed}


def _require_idle(name: str, found: Sequence[tuple[type[Experiment], Folder]]) -> None:
    if any(presence.is_running(folder) for _, folder in found):
        raise InputError(f"{name} is running. Stop it first, with `gradetune stop {name}`.")


def _keep_reports(name: str, identities: Sequence[str], storage: str | None) -> None:
    """A version's files are MLflow's own. Only its report is made from the study, so that is made now."""
    from .reporting import attach_report

    with reaching_mlflow("Nothing was deleted, since it is not known which versions came from the study."):
        versions = every_page(client().search_model_versions, f"name LIKE '{name}%'")
    for version in versions:
        if version.tags.get(ORIGIN_TAG, "").startswith(tuple(identities)) or (
            version.name == name and PARENT_TAG in version.tags
        ):
            attach_report(version.name, version.version, storage)


def _storage(config: ConfigSource, settings: Overrides) -> str | None:
    if idle := [key for key in merge_settings(None, settings) if key != "cluster.storage"]:
        raise InputError(f"{', '.join(idle)}: only cluster.storage applies here. Leave out the rest.")
    storage = merge_settings(config, settings).get("cluster.storage")
    return parse_config({"cluster.storage": storage}).cluster.storage


def _folders(storage: str | None, name: str | None) -> list[tuple[type[Experiment], Folder]]:
    found: list[tuple[type[Experiment], Folder]] = [
        (kind, folder)
        for kind in (Study, Sweep)
        for of_name in _inside(kind.folders(storage))
        for folder in _inside(of_name)
    ]
    if name is None:
        return found
    if own := [(kind, folder) for kind, folder in found if folder.parts[-2] == checked_name(name)]:
        return own
    raise InputError(
        "There is no study or sweep named "
        f"{name}.{suggestion(name, {folder.parts[-2] for _, folder in found})} If it began with "
        "cluster.storage, give that too."
    )


def _inside(folder: Folder) -> list[Folder]:
    return [folder / name for name in folder.names() if not name.startswith(".")]


def _described(kind: type[Experiment], folder: Folder) -> dict[str, Any]:
    """One that is damaged, or from a newer release, is listed too, so that it can be deleted."""
    about = {"name": folder.parts[-2], "id": folder.parts[-1], "kind": kind.KIND, "bytes": folder.size()}
    unknown = dict.fromkeys(("ended", "planned", "unit", "minutes", "metric", "best", "resume"))
    try:
        if (experiment := kind.open(folder)) is None:
            return about | unknown | {"state": "incomplete"}
        begun, metric = experiment.studies(), experiment.config.search.metric
        values = [trial.value for study in begun for trial in study.trials() if trial.value is not None]
        has_work = experiment.has_work()
        has_failed = bool(begun) and all(study.failure() for study in begun)
        state = "stopped" if has_work else "failed" if has_failed else "finished"
        return about | {
            "state": "running" if presence.is_running(folder) else state,
            **dict(zip(("ended", "planned", "unit"), experiment.progress(), strict=True)),
            "minutes": sum(study.seconds() for study in begun) / 60,
            "metric": metric,
            "best": max(values, key=lambda value: sign(metric) * value, default=None),
            "resume": experiment.resume_command() if has_work else None,
        }
    except InputError:
        return about | unknown | {"state": "unreadable"}
