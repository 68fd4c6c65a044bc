"""What is registered: versions, with their aliases, scores and decisions."""

import json
from datetime import UTC, datetime
from typing import Any

from ..registry.evidence import SCORES_TAG
from ..registry.models import CHAMPION, DESCRIBING_TAGS, model_named
from ..registry.store import client, every_page, reaching_mlflow, shown, tracking_uri
from .decisions import decisions_on


def list_models(name: str | None) -> dict[str, Any]:
    """One model, or all in the store. Versions come newest first."""
    with reaching_mlflow():
        mlflow = client()
        names = (
            [name] if name else sorted(model.name for model in every_page(mlflow.search_registered_models))
        )
        return {"tracking_uri": shown(tracking_uri()), "models": [_model(mlflow, one) for one in names]}


def _model(mlflow: Any, name: str) -> dict[str, Any]:
    # A search leaves out the aliases.
    aliases = {alias: int(number) for alias, number in sorted(model_named(mlflow, name).aliases.items())}
    # Other teams' models may have any name, and MLflow's filters have two quotes and no escape.
    query = f'name = "{name}"' if "'" in name else f"name = '{name}'"
    versions = [] if {'"', "'"} <= set(name) else every_page(mlflow.search_model_versions, query)
    listed = [
        {
            "version": int(version.version),
            "model_uri": f"models:/{name}/{version.version}",
            "aliases": [alias for alias, number in aliases.items() if number == int(version.version)],
            "created": datetime.fromtimestamp(version.creation_timestamp // 1000, UTC).isoformat(),
            "run_id": version.run_id,
            **{tag: version.tags.get(tag) for tag in DESCRIBING_TAGS},
            "scores": json.loads(version.tags.get(SCORES_TAG, "{}")),
            "decisions": [
                decision.model_dump(mode="json", exclude={"pending"})
                for decision in decisions_on([version])
                if decision.holds(aliases.get(CHAMPION))
            ],
        }
        for version in sorted(versions, key=lambda version: -int(version.version))
    ]
    return {"name": name, "aliases": aliases, "versions": listed}
