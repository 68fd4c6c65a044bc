"""One real step and one checkpoint of a tiny model, in the layout that the study would have."""

from functools import partial
from typing import Any

import ray

from ..cluster.layout import described
from ..cluster.ray_train import in_background, run_on_workers
from ..cluster.worker import prepare_process
from ..config.schema import Config
from ..environment import home
from ..errors import first_line
from ..storage import Folder, partial_name
from .findings import Finding

_SECONDS = 300
_PATH = "path.json"


def check_step(config: Config) -> Finding:
    """`config` has been laid out."""
    cluster, layout = config.cluster, described(config.cluster)
    needs = {"CPU": cluster.cpus_per_worker or 1, "GPU": cluster.gpus_per_worker or 0}
    if any(ray.available_resources().get(kind, 0) < each * cluster.workers for kind, each in needs.items()):
        return Finding("step", "skipped", f"The cluster has no free room for {layout} now.")
    folder = Folder.at(cluster.storage or home()) / partial_name()
    work = partial(_step, config, folder)
    try:
        if cluster.uses_deepspeed:
            in_background(partial(run_on_workers, work, cluster, folder / "ray")).result(_SECONDS)
        else:
            alone = ray.remote(max_calls=1, max_retries=0, num_cpus=needs["CPU"], num_gpus=needs["GPU"])
            ray.get(alone(_step).remote(config, folder), timeout=_SECONDS)
        path = folder.read(_PATH)
    except Exception as error:
        remedy = "The workers' logs, in Ray's temporary folder on each node, have the rest."
        return Finding(
            "step", "failed", f"A tiny model did not train on {layout} ({first_line(error)}). {remedy}"
        )
    finally:
        folder.remove()
    if "(" in path:
        remedy = "Training will be right, but slower. A compiled path needs a C compiler on each node."
        return Finding("step", "failed", f"A tiny model took the path {path}. {remedy}", {"path": path})
    detail = f"A tiny model took a step on {layout}, on the {path} path, and resumed from its checkpoint."
    return Finding("step", "passed", detail, {"path": path})


def _step(config: Config, folder: Folder) -> None:
    prepare_process(config.cluster)
    import torch

    from ..training import collectives
    from ..training.checkpoints import load_checkpoint, save_checkpoint
    from ..training.engine import TorchEngine
    from ..training.records import Progress
    from ..training.synthetic import TINY_QWEN3, Stepper, random_inputs

    engine: Any = TorchEngine
    if config.cluster.uses_deepspeed:
        from ..cluster.zero import ZeroEngine

        engine = ZeroEngine
    batch = random_inputs(4, 4, (30, 10), (10, 5))
    stepper = Stepper.start(TINY_QWEN3, config, engine, batch)
    stepper.step(batch)
    save_checkpoint(folder / "checkpoints", stepper.engine, Progress(step=1), keep=1)
    expected = stepper.step(batch, 1)
    load_checkpoint(folder / "checkpoints", stepper.engine)
    if not torch.allclose(found := stepper.step(batch, 1), expected, rtol=1e-3):
        raise ArithmeticError(
            f"its losses are {found.tolist()} after the resume, and were {expected.tolist()}"
        )
    if collectives.rank() == 0:
        folder.write(_PATH, stepper.path.name)
