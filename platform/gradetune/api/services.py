"""The local Ray head and MLflow UI."""

from typing import Any


def up(dashboard_port: int = 8265, mlflow_port: int = 5000) -> dict[str, Any]:
    """Start a Ray head and MLflow's UI on these loopback ports, unless they are up already.

    Returns `ray_address`, `dashboard_url`, `mlflow_url` and `tracking_uri`. Jobs run in the current folder.
    """
    from ..cluster.services import start_services
    from ..registry.store import client, reaching_mlflow, shown, tracking_uri

    with reaching_mlflow():
        client()
    services = start_services(tracking_uri(), dashboard_port, mlflow_port)
    return {
        "ray_address": services.ray_address,
        "dashboard_url": services.dashboard_url,
        "mlflow_url": shown(services.mlflow_url),
        "tracking_uri": shown(tracking_uri()),
    }


def down() -> dict[str, Any]:
    """Stop what `up` started, and return the count `processes_ended`. Studies and models stay."""
    from ..cluster.services import stop_services

    return {"processes_ended": stop_services()}
