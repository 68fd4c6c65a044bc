"""Small real studies, in this process or as commands, and ways to watch them."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from safetensors.torch import load_file

from gradetune.cluster.services import free_port
from gradetune.errors import InputError
from gradetune.registry.store import client
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.study import Study
from tiny import shared_model, some_answers

ROOT = Path(__file__).parents[1]
COLUMNS = ("question_id", "split", "question", "reference_answer", "student_answer", "grade")


def answers_file(path, test_grade=None):
    """53 answers to train on, 23 to validate and 12 to test, whose grades can be replaced."""
    answers = some_answers(88, questions=4)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for number, a in enumerate(answers):
            split = "train" if number < 53 else "validation" if number < 76 else "test"
            grade = test_grade if test_grade and split == "test" else a.grade
            writer.writerow([a.question_id, split, a.question, a.reference_answer, a.student_answer, grade])
    return path


def tiny_settings(more=None):
    return {
        "model.name": str(shared_model("qwen3")),
        "train.epochs": 2,
        "train.batch_size": 8,
        "train.learning_rate": 3e-3,
        "search.concurrency": 1,
        "head.trials": 0,
        "cluster.cpus_per_worker": 1,
        "cluster.gpus_per_worker": 0,
    } | (more or {})


def pairs(settings):
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()
    ]


@contextmanager
def started(*arguments, **options):
    """A `gradetune` command in a process group of its own, as a terminal would start it."""
    command = [sys.executable, "-m", "gradetune", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome_of(*arguments, **options):
    with started(*arguments, "--json", **options) as process:
        output, errors = process.communicate(timeout=900)
    assert process.returncode == 0, errors
    return json.loads(output)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.02)
    return value


def study_named(name, command="tune", storage=None):
    with suppress(InputError):
        return Study.latest(name, command, storage)
    return None


def resumed(*arguments):
    """The study that this request would resume, with its changes."""
    request = StudyRequest(*arguments)
    request.apply(study := request.find())
    return study


def trials_of(name, command="tune", storage=None):
    study = study_named(name, command, storage)
    return study.trials() if study else []


def runs_of(name):
    mlflow = client()
    return mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id])


def versions_of(name):
    return sorted(int(version.version) for version in client().search_model_versions(f"name = '{name}'"))


def weights_of(outcome):
    folder = Path(outcome["grader_folder"])
    return {
        f"{file.relative_to(folder)}:{name}": tensor
        for file in folder.rglob("*.safetensors")
        for name, tensor in load_file(file).items()
    }


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def train_workers(ancestor):
    """The Ray Train workers among a process's descendants."""
    found = []
    for process in psutil.Process(ancestor).children(recursive=True):
        with suppress(psutil.Error):
            if "RayTrainWorker" in " ".join(process.cmdline()):
                found.append(process)
    return found


class TrackingServer:
    """A real `mlflow server` on loopback, which can be killed and started again."""

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.uri = f"http://127.0.0.1:{self.port}"

    def start(self):
        from gradetune.cluster.services import _answers

        self.folder.mkdir(exist_ok=True)
        store = [
            f"--backend-store-uri=sqlite:///{self.folder}/db",
            f"--artifacts-destination={self.folder}/files",
        ]
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "mlflow",
                "server",
                "--host=127.0.0.1",
                f"--port={self.port}",
                "--workers=1",
                *store,
            ],
            env=os.environ
            | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until(lambda: _answers(f"{self.uri}/health"))

    def kill(self):
        if self.process:
            os.killpg(self.process.pid, 9)
            self.process.wait()
            self.process = None
