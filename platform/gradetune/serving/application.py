"""The Ray Serve application: the replicas, and for a RayService also the ingress in front of them."""

from collections.abc import Mapping
from typing import Any

from ray import serve

from ..config.loading import flatten, parse_config
from ..config.schema import Config
from ..registry.store import tracking_uri
from .access import mlflow_login
from .ingress import Ingress
from .replica import Replica

_QUIET = {"enable_access_log": False, "log_level": "WARNING"}


def replicas_of(model: str, config: Config, threads: int | None = None) -> Any:
    """A replica reserves the CPUs and GPUs that `cluster.*` give each worker, and with no setting none."""
    cpus, gpus = config.cluster.cpus_per_worker, config.cluster.gpus_per_worker
    login = mlflow_login() | {"MLFLOW_TRACKING_URI": tracking_uri()}
    replicas = serve.deployment(Replica).options(
        num_replicas=config.serve.replicas,
        ray_actor_options={"num_cpus": cpus or 0, "num_gpus": gpus or 0},
        max_ongoing_requests=2,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.2,
        max_constructor_retry_count=3,
        logging_config=_QUIET,
    )
    return replicas.bind(model, login, cpus or threads or 1, config.serve, gpus == 0)


def build(arguments: Mapping[str, Any]) -> Any:
    """`arguments` are `model` and any `serve.*` and `cluster.*` settings. A RayService names this."""
    settings = flatten(arguments)
    model = str(settings.pop("model"))
    config = parse_config(settings)
    ingress = serve.deployment(serve.ingress()(Ingress)).options(
        ray_actor_options={"num_cpus": 0},
        # It must take more requests than may wait, in order to refuse them.
        max_ongoing_requests=2 * config.serve.max_queued_answers + 100,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config=_QUIET,
    )
    return ingress.bind(replicas_of(model, config), config.serve)
