"""Kill workers, drivers and the tracking server at seeded random moments, and see that nothing is lost.

A serial study is deterministic, so each disturbed study must end exactly as an undisturbed one does.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import studies
from gradetune import Grader
from tiny import some_answers

KINDS = ("worker", "driver", "server")


class Drill:
    def __init__(self, folder: Path, workers: int, trials: int) -> None:
        self.folder, self.server = folder, studies.TrackingServer(folder / "server")
        os.environ.update(
            GRADETUNE_HOME=str(folder / "home"), MLFLOW_TRACKING_URI=self.server.uri, RAY_TMPDIR=str(folder)
        )
        os.environ["RAY_ADDRESS"] = "local"
        more = {
            "search.trials": trials,
            "train.epochs": 4,
            "train.batch_size": 4,
            "train.checkpoint_steps": 5,
        }
        more |= {"model.dropout": 0.1, "cluster.workers": workers, "cluster.max_failures": 100}
        data = studies.answers_file(folder / "answers.csv")
        self.arguments = ["--data", str(data), "--json", *studies.pairs(studies.tiny_settings(more))]
        self.kills: list[tuple[str, str]] = []

    def start(self, name: str) -> psutil.Popen:
        resume = ["--resume"] if studies.study_named(name) else []
        command = [sys.executable, "-m", "gradetune", "tune", "--name", name, *resume, *self.arguments]
        with (self.folder / "driver.log").open("a") as log:
            return psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, start_new_session=True)

    def study(self, name: str, plan: list[tuple[str, float]]) -> dict[str, Any]:
        """Run one study to its end, making kills from `plan` for as long as it lasts."""
        driver, finished, waited = self.start(name), [], time.monotonic()
        while driver.poll() != 0:
            time.sleep(0.05)
            if driver.poll():  # only a kill, or the server's absence, may end a driver early
                last = (self.folder / "driver.log").read_text()[-1500:]
                assert driver.returncode == -9 or "MLflow at" in last, last
                driver = self.start(name)
            if plan and time.monotonic() - waited > plan[0][1]:
                now = [trial for trial in studies.trials_of(name) if trial.state != "running"]
                assert now[: len(finished)] == finished, "a finished trial was lost"
                finished, phase = now, _phase(name)
                if self.kill(plan[0][0], driver):
                    self.kills.append((plan.pop(0)[0], phase))
                    print(f"kill {len(self.kills)}: {self.kills[-1]} in {name}", file=sys.stderr, flush=True)
                    waited = time.monotonic()
        assert studies.trials_of(name)[: len(finished)] == finished, "a finished trial was lost"
        return dict(json.loads(driver.stdout.read()))

    def kill(self, kind: str, driver: psutil.Popen) -> bool:
        """Whether there was such a process to kill."""
        if kind == "server":
            self.server.kill()
            self.server.start()
            return True
        with suppress(psutil.Error):
            family = driver.children(recursive=True)
            if kind == "driver":
                driver.kill()
                driver.wait()
                studies.wait_until(lambda: not any(map(studies.is_alive, family)), 120)
                return True
            actors = [process for process in family if "ray::TrialTrainable" in " ".join(process.cmdline())]
            for worker in studies.train_workers(driver.pid) or actors:
                worker.kill()
                return True
        return False


def _phase(name: str) -> str:
    study, trials = studies.study_named(name), studies.trials_of(name)
    if not trials:
        return "start-up"
    if len(trials) < study.config.search.trials or trials[-1].state == "running":
        return "search"
    return "registration" if study.is_finished() else "refit or delivery"


def run(kills: int, seed: int, workers: int, trials: int, folder: Path) -> dict[str, Any]:
    draw, drill = random.Random(seed), Drill(folder, workers, trials)
    kinds = [KINDS[number % 3] for number in range(kills)]
    plan = [(kind, draw.uniform(1, 30 * workers)) for kind in draw.sample(kinds, kills)]
    answers, checked = some_answers(40), 0
    drill.server.start()
    try:
        expected = drill.study("undisturbed", [])
        grades = Grader.load(expected["model_uri"]).grade(answers)
        while plan:
            checked += 1
            name = f"drill-{checked}"
            outcome = drill.study(name, plan)
            assert outcome["trials"] == expected["trials"], (outcome["trials"], expected["trials"])
            assert studies.versions_of(name) == [1]
            statuses = [run.info.status for run in studies.runs_of(name)]
            assert len(statuses) == len(expected["trials"]) + 1 and "RUNNING" not in statuses, statuses
            assert Grader.load(f"models:/{name}@challenger").grade(answers) == grades
    finally:
        drill.server.kill()
    return {
        "kills": dict(Counter(kind for kind, _ in drill.kills)),
        "phases": dict(Counter(phase for _, phase in drill.kills)),
        "studies_equal_to_the_undisturbed": checked,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=21)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--workers", type=int, default=1, help="Above 1, trials run under Ray Train and ZeRO-2."
    )
    parser.add_argument("--trials", type=int, default=8)
    arguments = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="drill", dir="/tmp"))
    print(f"Logs and state are in {scratch}.", file=sys.stderr)
    print(json.dumps(run(arguments.kills, arguments.seed, arguments.workers, arguments.trials, scratch)))
