"""What a release stored and promised, in terms that the release itself and every later version understand.

The scripts in tests/release/ run these under a released commit, and the tests run them again.
"""

import csv
import inspect
import tarfile
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import gradetune
from gradetune.cli.app import app

FOLDER = Path(__file__).parent / "release"
MADE_IN = "/tmp/gradetune-release"
"""Where the fixtures were made. MLflow and a study's config hold absolute paths."""
_TRAINING = {
    "train.batch_size": 8,
    "train.learning_rate": 3e-3,
    "cluster.cpus_per_worker": 1,
    "cluster.gpus_per_worker": 0,
}
_SPACE = {
    "loss.lambda": {"low": 0.0, "high": 1.5},
    "loss.tau": {"low": 0.03, "high": 1.0, "log": True},
    "tagger.thresholds": {"quantiles": 4},
    "train.seed": [0, 1, 2],
    "nssc.alpha": {"low": 0.6, "high": 1.1},
    "nssc.beta": {"low": 0.0, "high": 0.5},
    "nssc.gamma": {"low": 0.0, "high": 0.6},
}


def study_config(root):
    """More trials than TPE's random start, so that the later draws depend on the earlier scores."""
    search = {"trials": 9, "concurrency": 1, "seed": 5, "space": _SPACE}
    inputs = {"data.source": f"{root}/answers.csv", "model.name": f"{root}/qwen3"}
    return _TRAINING | inputs | {"train.epochs": 3, "search": search}


def sweep_config(root):
    models = {"qwen3": f"{root}/qwen3", "bert": f"{root}/bert"}
    variants = {"searched": {"search.trials": 2}, "plain": {"loss.lambda": 0}}
    return _TRAINING | {
        "data.source": f"{root}/answers.csv",
        "train.epochs": 1,
        "search": {"space": {"loss.tau": _SPACE["loss.tau"]}, "baseline": False},
        "sweep": {"concurrency": 1, "seeds": [3], "models": models, "variants": variants},
    }


def averaged_config(root):
    first = [{"model.memory": True}, {"model.name": f"{root}/bert", "tagger.thresholds": [0.3]}]
    search = {"first_trials": first, "average": 2, "baseline": False, "space": {}, "concurrency": 1}
    return study_config(root) | {"search": search}


def study_results(outcome):
    return {key: outcome[key] for key in ("trials", "best_trial", "best_params", "metrics", "tagger_version")}


def sweep_results(outcome):
    kept = ("model", "variant", "parameters", "best_params", "seeds", "value", "scores")
    return {
        "cells": [{key: cell[key] for key in kept} for cell in outcome["cells"]],
        "winners": [{key: w[key] for key in ("model", "variant", "seed")} for w in outcome["winners"]],
    }


def grades(model, root):
    return gradetune.grade(model, f"{root}/answers.csv").records()[::4]


def unpack(root, name="stored.tar.xz"):
    """The stored formats, in `root`, with the paths that they hold pointing there."""
    import sqlite3

    with tarfile.open(FOLDER / name) as archive:
        archive.extractall(root, filter="data")
    for file in [*root.rglob("*.json"), *root.glob("*.yaml")]:
        file.write_bytes(file.read_bytes().replace(MADE_IN.encode(), str(root).encode()))
    with sqlite3.connect(root / "home" / "mlflow.db") as database:
        database.executescript((root / "mlflow.sql").read_text().replace(MADE_IN, str(root)))
    database.close()


def python_surface():
    """Each public name, with the parameters of whatever can be called."""
    public = {name: getattr(gradetune, name) for name in gradetune.__all__}
    methods = ("load", "grade", "save", "untrained")
    public |= {f"Grader.{name}": getattr(gradetune.Grader, name) for name in methods}
    return {
        name: [[p.name, p.kind.name, _default(p)] for p in inspect.signature(value).parameters.values()]
        if not (inspect.isclass(value) and issubclass(value, Exception))
        else []
        for name, value in public.items()
    }


def _default(parameter):
    return None if parameter.default is parameter.empty else repr(parameter.default)


def command_surface():
    """Each command's arguments in their order, and its flags."""
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": sorted(
                flag
                for p in command.params
                if p.param_type_name == "option"
                for flag in (*p.opts, *p.secondary_opts)
            ),
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def json_fields(value, path=""):
    """The dotted path of every field in a command's result. The items of a list share one path."""
    if isinstance(value, dict):
        own = {f"{path}.{key}": inner for key, inner in value.items()}
        return {*own}.union(*(json_fields(inner, key) for key, inner in own.items()))
    if isinstance(value, list | tuple):
        return set().union(*(json_fields(inner, f"{path}[]") for inner in value))
    return set()


def results_of_commands(root, scratch):
    """What the commands that train nothing give for the stored home."""
    data, single, averaged = f"{root}/answers.csv", "models:/quiz/1", "models:/quiz/2"
    # Answers that a version has learnt are not scored, and every split must have some that are.
    with Path(data).open(newline="") as given, (unseen := Path(scratch, "unseen.csv")).open("w") as file:
        header, *rows = csv.reader(given)
        csv.writer(file).writerows([header, *([*row[:-2], f"{row[-2]} too", row[-1]] for row in rows)])
    return {
        "check": gradetune.check(data),
        "evaluate": gradetune.evaluate(single, unseen),
        "compare": gradetune.compare(single, averaged, unseen),
        "grade": gradetune.grade_file(single, data, f"{scratch}/graded.csv"),
        "report": gradetune.report("quiz", f"{scratch}/report.html", version=2, nssc=False),
        "promote": gradetune.promote("quiz", 2, dry_run=True),
        "rollback": gradetune.rollback("quiz", dry_run=True),
        "models": gradetune.models("quiz"),
        "plan": gradetune.plan(settings={"cluster.hardware": "a800"}),
    }


def columns(root):
    data = f"{root}/answers.csv"
    graded = gradetune.Grader.load("models:/quiz/1").grade([gradetune.Answer("Why?", "Heat.", "heat")])
    return {
        "tag": list(gradetune.tag(data).columns),
        "grade": list(gradetune.grade("models:/quiz/1", data).columns),
        "Graded": [field.name for field in fields(graded[0])],
    }


def assert_holds(found, expected, path=""):
    """All that the release gave, to the rounding of another CPU. New fields may stand beside it."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), path
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for place, value in enumerate(expected):
            assert_holds(found[place], value, f"{path}[{place}]")
    else:
        assert found == (pytest.approx(expected, abs=2e-4) if isinstance(expected, float) else expected), path


def assert_keeps_surface(expected):
    python, commands = python_surface(), command_surface()
    for name, old in expected["python"].items():
        if name == "Grader":  # no page shows its constructor
            continue
        positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
        assert python[name][: len(positional)] == positional, name
        assert all(parameter in python[name] for parameter in old), name
        assert all(new[2] is not None for new in python[name] if new not in old), name
    for name, old in expected["commands"].items():
        assert commands[name]["arguments"] == old["arguments"], name
        assert set(old["flags"]) <= set(commands[name]["flags"]), name
