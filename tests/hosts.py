"""Two hosts on one machine: network namespaces joined by a veth pair, with no route out.

As on a stock Debian, each one's name resolves to loopback.
"""

import os
import secrets
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from gradetune.environment import NO_TELEMETRY
from studies import ROOT, wait_until

HEAD = "10.77.0.1"
_ENTER = 'hostname {name} && mount -B {own}/hosts /etc/hosts && mount -B {own}/disk {local} && exec "$@"'


class Host:
    """`local` is a path at which each host has a disk of its own."""

    def __init__(self, name, address, folder, token, gpus=0):
        self.gpus = gpus
        self.name, self.address, self.space = name, address, f"gt{os.getpid()}{name}"
        self.own, self.local, self.ray = folder / name, folder / "l", None
        for path in (self.local, self.own / "disk" / "home"):
            path.mkdir(parents=True, exist_ok=True)
        (self.own / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        (self.own / "disk" / "home" / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.variables = NO_TELEMETRY | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": f"{self.local}/home",
            "TMPDIR": str(self.local),
            "RAY_TMPDIR": str(self.local),
            "GRADETUNE_HOME": str(folder / "home"),
            "HF_HUB_OFFLINE": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
        }

    def ip(self, words):
        subprocess.run(["ip", "-n", self.space, *words.split()], check=True)

    def start(self, *command, variables=None, output=subprocess.PIPE):
        """A command, among the processes of this host's Ray."""
        inside = [
            "nsenter",
            "--all",
            f"--target={psutil.Process(self.ray.pid).children()[0].pid}",
            f"--wd={ROOT}",
        ]
        pipes = {"stdout": output, "stderr": output, "text": True}
        return subprocess.Popen(
            [*inside, *map(str, command)], env=self.variables | (variables or {}), **pipes
        )

    def _boot(self, *command, variables, **pipes):
        """To kill what this returns is to kill all of the host's processes."""
        quoted = {key: shlex.quote(str(getattr(self, key))) for key in ("name", "own", "local")}
        inside = [
            "ip",
            "netns",
            "exec",
            self.space,
            "unshare",
            "--uts",
            "--mount-proc",
            "--pid",
            "--kill-child",
        ]
        words = [*inside, "sh", "-c", _ENTER.format(**quoted), "sh", *map(str, command)]
        return subprocess.Popen(words, env=self.variables | variables, cwd=ROOT, **pipes)

    def start_ray(self, variables=None):
        role = (
            ["--head", "--dashboard-host=127.0.0.1"] if self.address == HEAD else [f"--address={HEAD}:6379"]
        )
        sizes = ["--num-cpus=1", f"--num-gpus={self.gpus}", f"--object-store-memory={80 << 20}"]
        with (log := self.own / "ray.log").open("w") as file:
            self.ray = self._boot(
                *("ray", "start", "--block", f"--node-ip-address={self.address}", *role, *sizes),
                variables={"PYTHONUNBUFFERED": "1"} | (variables or {}),
                stdout=file,
                stderr=file,
            )
        wait_until(lambda: "Ray runtime started" in log.read_text() or self.ray.poll() is not None)
        assert self.ray.poll() is None, log.read_text()

    def kill(self):
        if self.ray:
            self.ray.kill()
            self.ray.wait()


def obstacle():
    """Why this machine cannot make hosts."""
    space = f"gt{os.getpid()}"
    trial = f"ip netns add {space} && ip netns del {space} && unshare --uts --mount-proc --pid --fork true"
    done = subprocess.run(["sh", "-c", trial], capture_output=True, text=True, check=False)
    return done.returncode and f"needs iproute2, and the right to make namespaces: {done.stderr.strip()}"


@contextmanager
def two_hosts(folder, gpus=0):
    """Each has one core, and declares so many GPUs. Ray hands those out, and the workers compute on CPUs."""
    token = secrets.token_hex(32)
    hosts = Host("first", HEAD, folder, token, gpus), Host("second", "10.77.0.2", folder, token, gpus)
    with ExitStack() as stack:
        for host in hosts:
            subprocess.run(["ip", "netns", "add", host.space], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "del", host.space], check=True)
            stack.callback(host.kill)
        hosts[0].ip(f"link add lan type veth peer name lan netns {hosts[1].space}")
        for host in hosts:
            for words in (f"address add {host.address}/24 dev lan", "link set lan up", "link set lo up"):
                host.ip(words)
        for host in hosts:
            host.start_ray()
        yield hosts
