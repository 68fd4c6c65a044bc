"""Whether a study or a sweep has a driver, wherever that runs, and asking it to stop."""

import os
import socket
import time

import psutil

from ..storage import Folder

_DRIVER, _STOP = "driver.json", "stop.json"
BEAT_SECONDS, SILENT_SECONDS = 2, 90
_RIVAL_SECONDS = 0.3


def beat(folder: Folder) -> None:
    folder.write(_DRIVER, {"host": socket.gethostname(), "process": os.getpid(), "time": time.time()})


def arrive(folder: Folder) -> bool:
    """False if it has another driver. Storage has no locks, so of two at once the later writer stays."""

    def is_another() -> bool:
        driver = folder.read(_DRIVER) or {}
        return (driver.get("host"), driver.get("process")) != (socket.gethostname(), os.getpid())

    if is_running(folder) and is_another():
        return False
    beat(folder)
    time.sleep(_RIVAL_SECONDS)
    if is_another():
        return False
    folder.discard(_STOP)
    return True


def leave(folder: Folder) -> None:
    folder.discard(_DRIVER)


def is_running(folder: Folder) -> bool:
    """A driver that was killed leaves its record, so on another machine only its silence tells."""
    if not (driver := folder.read(_DRIVER)) or time.time() - driver["time"] > SILENT_SECONDS:
        return False
    if driver["host"] != socket.gethostname():
        return True
    try:
        return bool(psutil.Process(driver["process"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def ask_to_stop(folder: Folder) -> None:
    folder.write(_STOP, True)


def is_asked_to_stop(folder: Folder) -> bool:
    return bool(folder.read(_STOP))
