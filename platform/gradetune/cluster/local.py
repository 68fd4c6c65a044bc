"""The environment of a Ray that gradetune starts: on loopback, with token auth, calling nobody.

None of this is ever sent to a cluster that gradetune joins, where it would break training across nodes.
"""

import os
import secrets
import sys
from pathlib import Path

from ..environment import NO_TELEMETRY, home
from ..storage import state_folder

USER_HOME = "GRADETUNE_USER_HOME"
"""The user's real HOME, for a job that runs under Ray's private one."""
LOOPBACK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


def local_environment() -> dict[str, str]:
    """What to add to the environment of a Ray head on this machine."""
    user = Path.home()
    # Ray's head asks cloud metadata services where it runs, unless HOME holds this file.
    private = Path(str(state_folder(None, "ray-home")))
    (private / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or user / ".cache")
    in_home = {
        "XDG_CACHE_HOME": cache,
        "HF_HOME": cache / "huggingface",
        "AWS_CONFIG_FILE": user / ".aws" / "config",
        "AWS_SHARED_CREDENTIALS_FILE": user / ".aws" / "credentials",
        "PYTHONUSERBASE": user / ".local",
    }
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {
        **{name: str(Path(os.environ.get(name) or path).expanduser()) for name, path in in_home.items()},
        **NO_TELEMETRY,
        **_token(user),
        "HOME": str(private),
        USER_HOME: str(user),
        "GRADETUNE_HOME": str(home()),
        # So that a job's `#!/usr/bin/env python3` finds the Python that has gradetune.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "RAY_AUTH_MODE": "token",
        LOOPBACK_SWITCH: "0",  # or Ray rewrites 127.0.0.1 to the LAN address
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "RAY_worker_niceness": "0",  # at Ray's own 15, any other program would starve a study
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",  # even with stats off, Ray posts one report
    }


def restore_home() -> None:
    """In a job on a local head, make `~` the user's own folder again."""
    if user := os.environ.get(USER_HOME):
        os.environ["HOME"] = user


def _token(user: Path) -> dict[str, str]:
    """Ray's token stays where a plain `ray job submit` in the user's own shell looks for it."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return {}
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or user / ".ray" / "auth_token")
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(path)}
