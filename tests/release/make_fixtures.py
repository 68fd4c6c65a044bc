"""Write stored.tar.xz and expected.json, with the code of commit 6620831. They are never made again.

    mkdir /tmp/old && git archive 6620831 | tar -x -C /tmp/old
    PYTHONPATH=/tmp/old/platform:/tmp/old/tests:$PWD/tests python tests/release/make_fixtures.py

A later release adds fixtures of its own beside these.
"""

import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import yaml

import gradetune
import released
from gradetune.cluster.connection import connected
from studies import answers_file
from tiny import tiny_model

ROOT = Path(released.MADE_IN)
SMALL = {"hidden_size": 16, "intermediate_size": 32}
# By name, since later versions have moved these modules.
agenda, loading = import_module("gradetune.search.agenda"), import_module("gradetune.config.loading")


@contextmanager
def stopped_in_task(number):
    """Press Ctrl-C just as this task starts. It then takes one step, and writes a checkpoint."""
    suggest, handed_out = agenda.Agenda.suggest, []

    def watched(self, trial_id):
        task = suggest(self, trial_id)
        if isinstance(task, dict):
            handed_out.append(task)
            if len(handed_out) == number + 1:
                self.study.folder.write("halt.json", True)
                os.kill(os.getpid(), 2)
        return task

    with patch.object(agenda.Agenda, "suggest", watched):
        try:
            yield
        except gradetune.Interrupted:
            return
    raise AssertionError("it was not stopped")


def store():
    study = released.study_config(ROOT)
    (ROOT / "config.yaml").write_text(
        yaml.safe_dump(loading.settings_of(loading.build(loading.flatten(study))))
    )
    single = {key: value for key, value in study.items() if key != "search"} | {"model.memory": True}
    outcomes = {"train": gradetune.train(single, name="quiz")}
    with patch("gradetune.search.averaging._LEAST_GAIN", -1):  # tiny networks do not help each other
        outcomes["tune"] = gradetune.tune(released.averaged_config(ROOT), name="quiz")
    assert len(outcomes["tune"]["averaged_trials"]) == 2
    for version, name in ((1, "single"), (2, "averaged")):
        gradetune.Grader.load(f"models:/quiz/{version}").save(ROOT / name)
    gradetune.promote("quiz", 1)
    for version in (2, 1, 2):
        gradetune.promote("quiz", version, force=True, reason="A tiny model cannot pass.")
    gradetune.rollback("quiz", reason="To have a rollback on record.")
    with stopped_in_task(4):
        gradetune.tune(study, name="stopped")
    with stopped_in_task(3):
        gradetune.sweep(released.sweep_config(ROOT), name="swept")
    assert len([*ROOT.glob("home/s*/s*/**/checkpoints/*/state.pt")]) == 2
    return outcomes


def archive():
    with sqlite3.connect(ROOT / "home" / "mlflow.db") as database:
        (ROOT / "mlflow.sql").write_text("\n".join(database.iterdump()))
    left_out = {"mlflow.db", "mlflow.lock", "locks", "ray", "ray-home", "__pycache__"}

    def kept(member):
        return None if left_out & {*Path(member.name).parts} else member

    with tarfile.open(released.FOLDER / "stored.tar.xz", "w:xz", preset=9, dereference=True) as stored:
        for path in sorted(ROOT.iterdir()):
            stored.add(path, path.name, filter=kept)


def expect(outcomes):
    with tempfile.TemporaryDirectory() as scratch:
        results = released.results_of_commands(ROOT, scratch) | outcomes
    study, sweep = gradetune.tune(name="stopped", resume=True), gradetune.sweep(name="swept", resume=True)
    undisturbed = gradetune.tune(released.study_config(ROOT), name="whole")
    assert released.study_results(study) == released.study_results(undisturbed)
    return {
        "python": released.python_surface(),
        "commands": released.command_surface(),
        "defaults": loading.settings_of(loading.build({})),
        "columns": released.columns(ROOT),
        "json": {name: sorted(released.json_fields(r)) for name, r in (results | {"sweep": sweep}).items()},
        "grades": {name: released.grades(ROOT / name, ROOT) for name in ("single", "averaged")},
        "decisions": [version["decisions"] for version in results["models"]["models"][0]["versions"]],
        "checks": [[check["name"], check["status"]] for check in results["promote"]["checks"]],
        "study": released.study_results(study),
        "study_grades": released.grades(study["model_uri"], ROOT),
        "sweep": released.sweep_results(sweep),
    }


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    os.chdir(ROOT)  # MLflow records the current folder
    os.environ.update(GRADETUNE_HOME=f"{ROOT}/home", LOGNAME="release")
    answers_file(ROOT / "answers.csv")
    for kind in ("qwen3", "bert"):
        tiny_model(kind, ROOT / kind, **SMALL)
    with connected():
        stored_outcomes = store()
        archive()
        expected = expect(stored_outcomes)
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    (released.FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
