"""Who may call the server, and how its replicas may call MLflow."""

import os
from ipaddress import ip_address

TOKEN = "GRADETUNE_SERVE_TOKEN"
"""A variable and no setting, since settings show in commands, configs and MLflow."""
_OF_MLFLOW = ("MLFLOW_TRACKING_", "MLFLOW_REGISTRY_URI", "MLFLOW_S3_")


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def mlflow_login() -> dict[str, str]:
    """The variables with which this process reaches MLflow. A cluster's workers have their own, or none."""
    return {name: value for name, value in os.environ.items() if name.startswith(_OF_MLFLOW)}
