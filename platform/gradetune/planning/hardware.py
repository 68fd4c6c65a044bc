"""What the plan knows of the machines: a profile, or what it detects."""

import logging
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import psutil
import yaml
from pydantic import Field, ValidationError

from ..errors import InputError, first_line
from ..records import FrozenModel

log = logging.getLogger(__name__)
GIB = 2**30
DEFAULT_PROFILE = "a800"
_ANSWER_SECONDS = 60
Sighting = tuple[str, float, int, float]
"""A node's smallest GPU and its GiB, the number of GPUs, and the host's GiB."""


class Hardware(FrozenModel):
    format: Literal[1] = 1
    name: str
    gpu_gib: float = Field(gt=0)
    bf16_tflops: float | None = Field(None, gt=0)
    """The dense peak. Without it the plan gives no times."""
    memory_gb_per_second: float = Field(1000, gt=0)
    link_gb_per_second: float = Field(64, gt=0)
    """Between a node's GPUs, both ways together."""
    network_gb_per_second: float = Field(25, gt=0)
    """Between nodes, both ways together."""
    gpus_per_node: int = Field(8, ge=1)
    host_gib: float = Field(512, gt=0)
    nodes: int = Field(1, ge=1)

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node


@cache
def catalog() -> dict[str, Any]:
    """The GPUs, architectures and corpora that the plan knows without a network."""
    return dict(yaml.safe_load(Path(__file__).with_name("catalog.yaml").read_bytes()))


def profiles() -> list[str]:
    return sorted(catalog()["hardware"])


def read_profile(name: str) -> Hardware:
    path, known = Path(name).expanduser(), catalog()["hardware"].get(name.lower())
    try:
        return Hardware.model_validate(known or yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise InputError(
            f"cluster.hardware: {name} is no profile. Give one of {', '.join(profiles())}, or a YAML file."
        ) from error
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(
            f"cluster.hardware: {path} is not a profile ({problems}). docs/planning.md lists its keys."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"cluster.hardware: {path} is not valid YAML ({first_line(error)}).") from error


def look_at_node() -> Sighting | None:
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
        gpus = [(float(line.rpartition(",")[2]), line.rpartition(",")[0]) for line in listed.splitlines()]
        mib, name = min(gpus)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return name, mib / 1024, len(gpus), psutil.virtual_memory().total / GIB


def look_at_cluster() -> list[Sighting | None]:
    """Ask each GPU node of the Ray cluster that this process is connected to. It takes no GPU."""
    import ray

    if not ray.is_initialized():
        return []
    look = ray.remote(num_cpus=0)(look_at_node)
    asked = [
        look.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote()
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU")
    ]
    try:
        return list(ray.get(asked, timeout=_ANSWER_SECONDS))
    except ray.exceptions.RayError as error:
        log.warning("The GPU nodes did not say what they have (%s).", first_line(error))
        return []


def detected(sightings: Sequence[Sighting | None]) -> Hardware | None:
    """A trial can land on any node, so the one with the least GPU memory counts."""
    seen = [sighting for sighting in sightings if sighting]
    if not seen:
        return None
    name, gib, gpus, host = min(seen, key=lambda sighting: sighting[1])
    alike = [
        read_profile(p) for p in profiles() if p.partition("-")[0] in name.lower().replace("-", " ").split()
    ]
    speeds = min(alike, key=lambda profile: abs(profile.gpu_gib - gib)).model_dump() if alike else {}
    found = {"name": name, "gpu_gib": gib, "gpus_per_node": gpus, "host_gib": host, "nodes": len(seen)}
    return Hardware.model_validate(speeds | found)
