"""Registering a grader as a model version, and finding one again."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.schema import Config
from ..environment import home
from ..errors import InputError, suggestion
from ..grader.spec import VERSION, GraderSpec
from ..storage import Folder, clear_abandoned, downloaded_once, scratch_folder
from .card import as_description
from .evidence import Evidence
from .kept import TRAINING_TAG, keep, kept_folder
from .packaging import GRADER_PATH, save_pyfunc
from .store import client, ignoring, local_artifact, moving_weights, reaching_mlflow, shown, tracking_uri

CHALLENGER, CHAMPION = "challenger", "champion"
ORIGIN_TAG, _UNNAMED_TAG = "gradetune.origin", "gradetune.registering"
STUDY_OF_UPDATE_TAG = "gradetune.first"
"""The run and the origin of the version that an update descends from, which may since have been deleted."""
PARENT_TAG, REPORT_TAG, FEATURES_TAG = "parent_version", "report", "features"
DESCRIBING_TAGS = ("tagger_version", "data_fingerprint", "code_version", "method", "base_model")
_LARGEST_VERSION = 2**31 - 1
_MODEL_URI = re.compile(r"models:/([^/@]+)(?:@([^/]+)|/(\d+|latest))")


def register(
    name: str,
    origin: str,
    run_id: str,
    grader: Folder,
    tags: Mapping[str, str],
    evidence: Evidence | None = None,
    card: str = "",
    training: Folder | None = None,
    config: Config | None = None,
) -> int:
    """The version that holds the grader from `origin`, which is made only if there is none yet.

    A version appears only once all of its files are stored. `training` is what an update of it will need.
    `config` says where that and the test answers may be kept.
    """
    mlflow = client()
    with ignoring("RESOURCE_ALREADY_EXISTS"):
        mlflow.create_registered_model(name)
    found = mlflow.search_model_versions(f"name = '{name}' AND tags.`{ORIGIN_TAG}` = '{origin}'")
    trial = origin.rpartition("/")[2]
    path, artifacts = f"graders/{trial}", mlflow.get_run(run_id).info.artifact_uri
    if found:
        version = found[0]
    else:
        clear_abandoned(home(), unowned=r"\.(model|download)-\w{8}")  # the first release's names
        with grader.reading() as files, scratch_folder(home()) as scratch:
            save_pyfunc(files, Path(scratch, "model"), dict(tags), card)
            columns = GraderSpec.load(files).columns
            with moving_weights():
                mlflow.log_artifacts(run_id, str(Path(scratch, "model")), path)
        source = f"{artifacts}/{path}"
        own = {ORIGIN_TAG: origin} | ({FEATURES_TAG: json.dumps(columns)} if columns else {})
        in_mlflow = config and config.gate.keep_answers
        if config and in_mlflow is None:
            own |= keep(config.cluster.storage, name, origin, training)
            if evidence and (kept := kept_folder(own)):
                evidence.write(kept)
        if evidence:
            own |= (evidence if in_mlflow else evidence.without_students()).store(mlflow, run_id, trial)
        if in_mlflow and training and training.sealed:
            with training.reading() as files, moving_weights():
                mlflow.log_artifacts(run_id, str(files), f"training/{trial}")
            own[TRAINING_TAG] = f"{artifacts}/training/{trial}"
        version = mlflow.create_model_version(
            name,
            source,
            run_id,
            tags={**tags, **own, _UNNAMED_TAG: "true"},
            description=as_description(card) or None,
        )
    # Its number is known only now, and its files must say it wherever they go.
    if _UNNAMED_TAG in version.tags:
        mlflow.log_text(run_id, f"{name}/{version.version}", f"{path}/{GRADER_PATH}/{VERSION}")
        mlflow.delete_model_version_tag(name, version.version, _UNNAMED_TAG)
    # Resuming an old study must not take the alias from a newer one.
    if int(version.version) > int(mlflow.get_registered_model(name).aliases.get(CHALLENGER, 0)):
        mlflow.set_registered_model_alias(name, CHALLENGER, version.version)
    return int(version.version)


def ancestors(mlflow: Any, version: Any) -> list[str]:
    """The numbers of the versions that it is an update of, as far back as those still exist."""
    if (parent := version.tags.get(PARENT_TAG)) is None:
        return []
    with reaching_mlflow(), ignoring("RESOURCE_DOES_NOT_EXIST"):
        return [parent, *ancestors(mlflow, mlflow.get_model_version(version.name, parent))]
    return [parent]


def study_of(mlflow: Any, version: Any) -> str | None:
    """Its `STUDY_OF_UPDATE_TAG`. None if an earlier release did not store that, and a parent is gone."""
    if STUDY_OF_UPDATE_TAG in version.tags:
        return str(version.tags[STUDY_OF_UPDATE_TAG])
    if PARENT_TAG not in version.tags:
        return f"{version.run_id} {version.tags.get(ORIGIN_TAG, '')}"
    with ignoring("RESOURCE_DOES_NOT_EXIST"):
        return study_of(mlflow, mlflow.get_model_version(version.name, version.tags[PARENT_TAG]))
    return None


def link_report(mlflow: Any, version: Any, path: str) -> None:
    """Lead from a version, in a tag and at the top of its description, to a report among its run's files."""
    run = mlflow.get_run(version.run_id).info
    if REPORT_TAG not in version.tags:
        link = f"[Open the report](#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts/{path})"
        text = as_description(f"{link}\n\n{version.description or ''}")
        mlflow.update_model_version(version.name, version.version, text)
    mlflow.set_model_version_tag(version.name, version.version, REPORT_TAG, f"{run.artifact_uri}/{path}")


def is_mlflow_uri(model: str) -> bool:
    return model.startswith(("models:", "runs:"))


def located(uri: str) -> tuple[Path, str | None]:
    """A local folder with the grader that an MLflow URI names, and NAME/NUMBER if that is a version.

    A download is kept for the next time.
    """
    with reaching_mlflow():
        source, version = _source(client(), uri)
        from mlflow.artifacts import download_artifacts

        if local := local_artifact(source):
            return local / GRADER_PATH, version
        with moving_weights():
            return downloaded_once(
                f"{tracking_uri()} {source}",
                lambda to: download_artifacts(
                    f"{source}/{GRADER_PATH}", dst_path=str(to), tracking_uri=tracking_uri()
                ),
            ), version


def _source(mlflow: Any, uri: str) -> tuple[str, str | None]:
    if run := re.fullmatch(r"runs:/(\w+)/(.+)", uri):
        return f"{mlflow.get_run(run[1]).info.artifact_uri}/{run[2]}", None
    version = version_at(mlflow, uri)
    source = mlflow.get_model_version_download_uri(version.name, str(version.version))
    return str(source), f"{version.name}/{version.version}"


def model_named(mlflow: Any, name: str) -> Any:
    with ignoring("RESOURCE_DOES_NOT_EXIST"):
        return mlflow.get_registered_model(name)
    names = [model.name for model in mlflow.search_registered_models()]
    raise InputError(
        f"MLflow at {shown(tracking_uri())} has no model {name}.{suggestion(name, names)} "
        "Register one with `gradetune tune`, or check MLFLOW_TRACKING_URI and GRADETUNE_HOME."
    )


def version_at(mlflow: Any, uri: str) -> Any:
    """MLflow's record of the version that a `models:/` URI names now."""
    if not (parts := _MODEL_URI.fullmatch(uri)):
        raise InputError(f"{uri} names no version. Write models:/NAME@{CHALLENGER} or models:/NAME/3.")
    name, alias, number = parts.groups()
    model = model_named(mlflow, name)
    newest = max((int(version.version) for version in model.latest_versions), default=0)
    number = int(model.aliases.get(alias, 0) if alias else newest if number == "latest" else number)
    with ignoring("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
        return mlflow.get_model_version(name, str(min(number, _LARGEST_VERSION)))
    aliases = "".join(f", @{alias} is {version}" for alias, version in sorted(model.aliases.items()))
    raise InputError(f"{uri} does not exist. The newest version of {name} is {newest}{aliases}.")


def uri_of(name: str, version: int | str) -> str:
    """From a version's number, `latest`, or an alias."""
    text = str(version).removeprefix("@")
    return f"models:/{name}{'/' if text.isdecimal() or text == 'latest' else '@'}{text}"
