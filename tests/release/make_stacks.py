"""Write stacks.tar.xz and stacks.json, with the code of commit eea7ebf. They are never made again.

mkdir /tmp/old && git archive eea7ebf | tar -x -C /tmp/old
PYTHONPATH=/tmp/old/platform:/tmp/old/tests python tests/release/make_stacks.py
"""

import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import yaml

import gradetune
import released
from graders import nssc, saved, world
from gradetune.cluster.connection import connected
from gradetune.config.loading import fields, settings_of
from studies import study_named
from tiny import tiny_model

HERE, ROOT = Path(__file__).resolve().parent, Path(released.MADE_IN)
SMALL = {"hidden_size": 16, "intermediate_size": 32}
TRAINING = {"train.epochs": 2, "train.batch_size": 8, "train.learning_rate": 3e-3, "train.precision": "fp32"}
TRAINING |= {"cluster.cpus_per_worker": 1, "search.concurrency": 1, "model.name": f"{ROOT}/qwen3"}
STACK = TRAINING | {"search.stack": True, "stack.models": [f"{ROOT}/deberta"], "search.trials": 2}
VERSIONS = {
    "stack/1": "a stack with a network in it",
    "stack/2": "its update",
    "bare/1": "a stack with no references, on points",
    "network/1": "a network with a memory, flags and a promise",
    "network/2": "its update",
    "similar/1": "NSSC with flags",
}
searcher = import_module("gradetune.tuning.searcher").StudySearcher


def noisy(answers):
    """Every seventh has the next one's grade, so that no member is sure of everything."""
    return [replace(a, grade=answers[n + 1].grade) if n % 7 == 3 else a for n, a in enumerate(answers[:-1])]


def write_answers():
    saved(noisy(world(6, 16)), ROOT / "answers.csv")
    for name, seed, questions in (("second.csv", 1, ("q5", "q6")), ("third.csv", 2, ("q6", "q7"))):
        term = [replace(a, split="train") for a in world(8, 24, seed) if a.question_id in questions]
        saved(noisy(term), ROOT / name)
    saved(world(8, 4, seed=3), ROOT / "to-grade.csv")
    points = {"correct": "2", "contradictory": "0", "incorrect": "0.5"}
    for name, answers in (("bare.csv", noisy(world(4, 24))), ("bare-later.csv", world(4, 8, seed=3))):
        bare = [replace(a, reference_answer="", grade=points[a.grade], split="train") for a in answers]
        saved(bare, ROOT / name)


@contextmanager
def stopped_in_task(number):
    """Press Ctrl-C just as this task starts."""
    suggest, handed_out = searcher.suggest, []

    def watched(self, trial_id):
        if isinstance(task := suggest(self, trial_id), dict):
            handed_out.append(task)
            if len(handed_out) == number + 1:
                self.study.folder.write("halt.json", True)
                os.kill(os.getpid(), 2)
        return task

    with patch.object(searcher, "suggest", watched):
        try:
            yield
        except gradetune.Interrupted:
            return
    raise AssertionError("it was not stopped")


def store():
    data = ROOT / "answers.csv"
    with (  # tiny models learn too little to earn a place
        patch("gradetune.tuning.selection.earns_its_cost", lambda *_: True),
        patch("gradetune.tuning.selection._FEWER_MISSED", 9),
        patch("gradetune.tuning.averaging.earns_its_cost", lambda *_: True),
    ):
        outcomes = {"tune": gradetune.tune(data=data, name="stack", settings=STACK | {"search.average": 1})}
    assert outcomes["tune"]["averaged_trials"][0] == 1 and len(outcomes["tune"]["averaged_trials"]) == 2
    outcomes["update"] = gradetune.update("models:/stack/1", ROOT / "second.csv")
    bare = {"method": "stack", "stack.models": [], "data.columns.reference_answer": ""}
    gradetune.tune(data=ROOT / "bare.csv", name="bare", settings=bare)
    outcomes["train"] = gradetune.train(data=data, name="network", settings=TRAINING | {"model.memory": True})
    gradetune.update("models:/network/1", ROOT / "second.csv")
    similar = nssc() | {"model.name": f"{ROOT}/bert", "defence.enabled": True}
    gradetune.train(data=data, name="similar", settings=similar)
    for name in ("bare", "network", "similar"):
        gradetune.delete(name, confirm=True)
    with stopped_in_task(2):
        gradetune.tune(data=data, name="stopped", settings=STACK)
    variants = {"network": {"model.name": f"{ROOT}/qwen3"}, "stack": {"method": "stack"}}
    sweep = {"concurrency": 1, "seeds": [0, 1], "models": [f"{ROOT}/deberta"], "variants": variants}
    plain = {key: value for key, value in TRAINING.items() if key != "model.name"}
    with stopped_in_task(4):
        gradetune.sweep(plain | {"data.source": str(data), "sweep": sweep}, name="swept")
    (ROOT / "config.yaml").write_text(yaml.safe_dump(settings_of(study_named("stack").config)))
    return outcomes


def archive():
    with sqlite3.connect(ROOT / "home" / "mlflow.db") as database:
        (ROOT / "mlflow.sql").write_text("\n".join(database.iterdump()))
    left_out = {"mlflow.db", "mlflow.lock", "locks", "ray", "ray-home", "__pycache__", "reports"}

    def kept(member):
        return None if left_out & {*Path(member.name).parts} else member

    with tarfile.open(HERE / "stacks.tar.xz", "w:xz", preset=9, dereference=True) as stored:
        for path in sorted(ROOT.iterdir()):
            stored.add(path, path.name, filter=kept)


def expect(outcomes):
    def grades(version):
        file = ROOT / ("bare-later.csv" if version == "bare/1" else "to-grade.csv")
        settings = {"grade.target_accuracy": 0.5, "grade.probabilities": version != "similar/1"}
        settings |= {"data.columns.reference_answer": ""} if version == "bare/1" else {}
        return gradetune.grade(f"models:/{version}", file, settings=settings).records()

    data, first, second = ROOT / "answers.csv", "models:/stack/1", "models:/stack/2"
    with tempfile.TemporaryDirectory() as scratch:
        results = outcomes | {
            "check": gradetune.check(data),
            "evaluate": gradetune.evaluate(first, ROOT / "to-grade.csv"),
            "compare": gradetune.compare(first, second, ROOT / "to-grade.csv"),
            "grade": gradetune.grade_file(first, data, f"{scratch}/graded.csv"),
            "report": gradetune.report("stack", f"{scratch}/report.html", version=1, nssc=False),
            "promote": gradetune.promote("stack", 1, dry_run=True),
            "models": gradetune.models("stack"),
            "studies": gradetune.studies(),
            "plan": gradetune.plan(data=data),
        }
    study, sweep = gradetune.tune(name="stopped", resume=True), gradetune.sweep(name="swept", resume=True)
    return {
        "python": released.python_surface(),
        "commands": released.command_surface(),
        "settings": list(fields()),
        "columns": {"split": list(gradetune.split(data).columns), "tag": list(gradetune.tag(data).columns)},
        "json": {name: sorted(released.json_fields(r)) for name, r in (results | {"sweep": sweep}).items()},
        "grades": {version: grades(version) for version in VERSIONS},
        "finished": {key: outcomes["tune"][key] for key in ("metrics", "best_trial", "averaged_trials")},
        "stopped": [
            {key: t[key] for key in ("model", "state", "baseline", "value")} for t in study["trials"]
        ],
        "sweep": [{key: cell[key] for key in ("variant", "seeds", "value")} for cell in sweep["cells"]],
    }


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    os.chdir(ROOT)  # MLflow records the current folder
    os.environ.update(GRADETUNE_HOME=f"{ROOT}/home", LOGNAME="release")
    write_answers()
    for kind in ("qwen3", "bert", "deberta"):
        tiny_model(kind, ROOT / kind, **SMALL)
    with connected():
        stored_outcomes = store()
        archive()
        expected = expect(stored_outcomes)
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    (HERE / "stacks.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
