"""The checks that run on a node. Each imports only what it needs, since a study waits for some."""

import os
import platform
import resource
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from importlib.metadata import distributions
from pathlib import Path

from ..errors import InputError, first_line
from ..modeling.pretrained import cached, fetch
from ..planning.hardware import GIB, host_gib, of_gpus
from ..storage import Folder
from ..training.failures import is_out_of_memory
from .findings import Finding

MARK = "driver.json"
_LIBRARIES = ("torch", "transformers", "tokenizers", "deepspeed", "peft", "safetensors", "numpy", "scipy")
_LEAST_FREE_GIB = 1.0
_TIMED_BYTES = 128 << 20


def versions() -> dict[str, str]:
    """Without a build's label, since the driver may have torch for CPUs."""
    installed = {
        (one.name or "").lower(): one.version.partition("+")[0] for one in reversed([*distributions()])
    }
    return {"python": platform.python_version()} | {name: installed.get(name, "none") for name in _LIBRARIES}


def gpus(timed: bool, needs_bf16: bool = True) -> Finding:
    """Puts a tensor on each. A node with no driver is `skipped`: it may only be rehearsing a GPU cluster."""
    if not (drivers := of_gpus("driver_version")):
        detail = (
            "Ray counts GPUs here, but nvidia-smi finds none. Install NVIDIA's driver and container runtime."
        )
        return Finding("gpus", "skipped", detail)
    import torch

    figures = {"driver": drivers[0], "cuda": torch.version.cuda}
    about = f"driver {drivers[0]}, and torch {torch.__version__} for CUDA {torch.version.cuda}"
    for number in range(max(torch.cuda.device_count(), 1)):
        try:
            torch.ones(8, device=f"cuda:{number}").sum().item()
        except (RuntimeError, AssertionError) as error:
            if not (is_out_of_memory(error) or "busy" in str(error)):  # one that is in use works
                remedy = "Upgrade the driver, or install a torch that is built for it."
                detail = f"torch cannot use GPU {number} ({first_line(error)}). It has {about}. {remedy}"
                return Finding("gpus", "failed", detail, figures)
    detail = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()} work, with {about}."
    if not timed:
        return Finding("gpus", "passed", detail, figures)
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        detail += f" They lack bf16{': set train.precision=fp32' * needs_bf16}."
        return Finding("gpus", "failed" if needs_bf16 else "passed", detail, figures)
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    tflops = 2 * 8192**3 / _gpu_seconds(lambda: matrix @ matrix) / 1e12
    copying = 2 * matrix.nbytes / _gpu_seconds(matrix.clone) / 1e9
    speeds = {"bf16_tflops": round(tflops), "memory_gb_per_second": round(copying)}
    return Finding("gpus", "passed", f"{detail} They multiply at {tflops:.0f} bf16 TFLOPS.", figures | speeds)


def _gpu_seconds(work: Callable[[], object], times: int = 20) -> float:
    import torch

    work()
    torch.cuda.synchronize()
    began = time.monotonic()
    for _ in range(times):
        work()
    torch.cuda.synchronize()
    return (time.monotonic() - began) / times


def storage(folder: Folder, timed: bool) -> Finding:
    """Reads the driver's mark, and leaves one of its own."""
    root = Folder(folder.root)
    remedy = "Set cluster.storage to a shared path, or to an s3:// URI that every node can read and write."
    try:
        if folder.read(MARK) is None:
            return Finding("storage", "failed", f"It does not share {root} with the driver. {remedy}")
        name, content = uuid.uuid4().hex, os.urandom(_TIMED_BYTES if timed else 1)
        began = time.monotonic()
        with (folder / name).writing() as path:
            (path / "weights").write_bytes(content)
    except (OSError, InputError) as error:
        return Finding("storage", "failed", f"It cannot use {root} ({first_line(error)}). {remedy}")
    rate = len(content) / (time.monotonic() - began) / 1e9
    detail = f"It shares {root}, and writes to it at {rate:.2g} GB/s."
    return Finding("storage", "passed", detail, {"mark": name, "gb_per_second": rate})


def room(host_needed: float, scratch_needed: float) -> Finding:
    """Both are in GiB."""
    host, scratch = host_gib(), tempfile.gettempdir()
    free, needed = free_gib(Path(scratch)), max(scratch_needed, _LEAST_FREE_GIB)
    problems = []
    if host < host_needed:
        problems.append(
            f"It has {host:.0f} GiB of memory, and the plan needs {host_needed:.0f}. Give cluster.hardware a "
            "profile with its host_gib, which `gradetune doctor -o` writes."
        )
    if free < needed:
        problems.append(
            f"{scratch} has {free:.1f} GiB free, and needs {needed:.1f}. Free some, or set TMPDIR."
        )
    if any(Path("/dev/infiniband").glob("*")) and 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < GIB:
        problems.append(
            "It has RDMA devices, but may lock only a little memory. Set `ulimit -l unlimited`, or "
            "LimitMEMLOCK=infinity for the container runtime."
        )
    fine = f"It has {host:.0f} GiB of memory, and {free:.0f} GiB free in {scratch}."
    return Finding("room", "failed" if problems else "passed", " ".join(problems) or fine, {"host_gib": host})


def free_gib(path: Path) -> float:
    return shutil.disk_usage(next(one for one in (path, *path.parents) if one.exists())).free / GIB


def models(wanted: Mapping[str, str | None], gib: Mapping[str, float]) -> Finding:
    """`wanted` has each model's revision. No weights are downloaded."""
    from huggingface_hub.constants import HF_HUB_CACHE

    absent = [name for name, revision in wanted.items() if not cached(name, revision, weights=True)]
    try:
        for name in absent:
            fetch(name, wanted[name], weights=False)
        if absent and os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true"):
            raise InputError(f"It is offline, and lacks the weights of {absent[0]}.")
    except InputError as error:
        remedy = "A node with no route to the hub needs HF_ENDPOINT, or the model in its HF_HOME."
        return Finding("model", "failed", f"{str(error).removeprefix('model.name: ')} {remedy}")
    free, needed = free_gib(Path(HF_HUB_CACHE)), sum(gib.get(name, 0) for name in absent)
    if free < needed:
        detail = f"The weights need {needed:.0f} GiB, and {HF_HUB_CACHE} has {free:.0f}. Move HF_HOME."
        return Finding("model", "failed", detail)
    told = [f"It {'can download' if name in absent else 'has'} {name}." for name in wanted]
    return Finding("model", "passed", " ".join(told))


def download(wanted: Mapping[str, str | None]) -> None:
    for name, revision in wanted.items():
        fetch(name, revision)
