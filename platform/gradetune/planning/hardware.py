"""What the plan knows of the machines: a profile, or what it detects."""

import logging
import math
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import psutil
import yaml
from pydantic import Field, ValidationError

from ..cluster.nodes import on_each, training_nodes
from ..errors import InputError, first_line
from ..records import FrozenModel
from ..training.checkpoint_cost import STORAGE_GB_PER_SECOND

log = logging.getLogger(__name__)
GIB = 2**30
DEFAULT_PROFILE = "a800"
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
    storage_gb_per_second: float = Field(STORAGE_GB_PER_SECOND, gt=0)
    """Of writes to `cluster.storage`, from all nodes together."""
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


def of_gpus(fields: str) -> list[str]:
    """What NVIDIA's driver says of each of this node's GPUs. Nothing, if it has no driver."""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        return subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=30
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def look_at_node() -> Sighting | None:
    try:
        gpus = [
            (float(line.rpartition(",")[2]), line.rpartition(",")[0]) for line in of_gpus("name,memory.total")
        ]
        mib, name = min(gpus)
    except ValueError:
        return None
    return name, mib / 1024, len(gpus), host_gib()


def host_gib() -> float:
    """This node's memory, or its container's limit."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else ""
    return float(min(psutil.virtual_memory().total, int(allowed) if allowed.isdigit() else math.inf) / GIB)


def look_at_cluster() -> list[Sighting | None]:
    """Ask each GPU node of the Ray cluster that this process is connected to. It takes no GPU."""
    seen = on_each(training_nodes(on_gpus=True), look_at_node)
    for node, error in seen.items():
        if isinstance(error, Exception):
            log.warning("Node %s did not say which GPUs it has (%s).", node.name, first_line(error))
    return [sighting for sighting in seen.values() if not isinstance(sighting, Exception)]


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
