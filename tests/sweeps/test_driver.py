"""A real sweep of tiny models, in this process."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import gradetune
from gradetune import InputError
from gradetune.registry.models import located
from gradetune.sweeps.record import SEARCH_SEED, Run, Sweep
from scaled import scaled_models, sweep_answers
from studies import runs_of, versions_of

HOSTILE = '<img src=x onerror="alert(1)">'

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def swept(local_ray, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("sweep"), scaled_models()
    space = {"loss.tau": {"low": 0.05, "high": 1}, "train.learning_rate": {"low": 1e-3, "high": 1e-2}}
    config = {
        "data.source": str(sweep_answers(folder / "answers.csv")),
        "train": {"epochs": 1, "learning_rate": 3e-3},
        "cluster": {"cpus_per_worker": 1, "gpus_per_worker": 0},
        "search": {"space": space, "baseline": False},
        "sweep": {
            "name": "tiny",
            "concurrency": 1,
            "seeds": [3],
            "models": {"medium": models["medium"], "small": models["small"]},
            "variants": {"searched": {"search.trials": 2}, HOSTILE: {"loss.lambda": 0}},
            "published": {
                "source": "A paper",
                "rows": [
                    {"model": "small", "data": "answers", "figures": {"test": {"accuracy": 0.987}}},
                    {"model": "other", "data": "answers", "figures": {"test": {"accuracy": 0.876}}},
                ],
            },
        },
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        first = gradetune.sweep(config)
        result = gradetune.sweep(name="tiny", resume=True, settings={"sweep.seeds": [3, 4]})
    return folder, config, first, result


@pytest.fixture
def home(swept, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(swept[0] / "home"))


@pytest.fixture
def result(swept):
    return swept[-1]


def test_a_resume_adds_seeds_and_repeats_nothing(swept, result):
    first = swept[2]
    assert (first["state"], result["state"], len(result["runs"])) == ("complete", "complete", 10)
    assert result["runs"][:6] == first["runs"]
    assert all(cell["seeds"] == [3, 4] for cell in result["cells"])


def test_a_size_starts_from_the_best_of_the_size_below_and_its_seeds_train_its_own_best(result):
    sweep, (medium, _, small, _) = Sweep.latest("tiny", "sweep", None), result["cells"]
    start, drawn = (trial.params for trial in sweep.study(Run(0, None)).trials())
    assert start.items() <= small["best_params"].items() and len(start) == 2 and drawn != start
    assert sweep.study(Run(2, None)).description.start is None
    for seed in (3, 4):
        config = sweep.study(Run(0, seed)).config
        assert (config.train.seed, config.loss.tau) == (seed, medium["best_params"]["loss.tau"])
    search = sweep.study(Run(0, None))
    assert search.config.train.seed == SEARCH_SEED and "winners" not in search.folder.names()


def test_each_sizes_winner_is_best_on_validation_and_grades_as_reported(swept, result):
    assert [winner["model"] for winner in result["winners"]] == ["medium", "small"]
    for winner in result["winners"]:
        cell = result["cells"][winner["cell"]]
        assert cell["value"] == pytest.approx(
            max(c["value"] for c in result["cells"] if c["model"] == cell["model"])
        )
        assert winner["value"] == max(cell["scores"]["validation"]["accuracy"]["values"])
        assert winner["model_uri"].startswith(f"models:/tiny-{winner['model']}/")
        # By its folder, since a version is not scored on the validation answers that chose it.
        splits = gradetune.evaluate(located(winner["model_uri"])[0], swept[1]["data.source"])["splits"]
        for split in ("validation", "test"):
            for metric, score in cell["scores"][split].items():
                assert score["values"][cell["seeds"].index(winner["seed"])] == pytest.approx(
                    splits[split][metric]
                )
                assert score["sd"] == pytest.approx(np.std(score["values"], ddof=1))


def test_a_cell_is_the_train_command_with_its_settings(swept, result):
    settings = {key: swept[1][key] for key in ("train", "cluster", "data.source")}
    more = {"model.name": scaled_models()["small"], "loss.lambda": 0, "train.seed": 4}
    alone = gradetune.train(settings, name="alone", settings=more)["metrics"]
    assert [result["cells"][3]["scores"][split]["rmse"]["values"][1] for split in ("validation", "test")] == (
        pytest.approx([alone["validation"]["rmse"], alone["test"]["rmse"]])
    )


def test_effects_are_each_variant_less_the_first(result):
    assert [(effect["cell"], effect["against"]) for effect in result["effects"]] == [
        (1, "searched"),
        (3, "searched"),
    ]
    for effect in result["effects"]:
        first, own = (result["cells"][effect["cell"] + step]["scores"]["test"]["rmse"] for step in (-1, 0))
        gap = effect["splits"]["test"]["rmse"]
        assert gap["difference"] == pytest.approx(own["mean"] - first["mean"]) and gap["verdict"] != "unknown"


def test_other_test_grades_change_no_choice(swept, result):
    data = Sweep.latest("tiny", "sweep", None).data_folder("answers")
    test = data.read("test.json")
    data.write("test.json", [answer | {"grade": "non_domain"} for answer in test])
    try:
        other = gradetune.sweep(name="tiny", report_only=True)
    finally:
        data.write("test.json", test)
    assert other["cells"][0]["scores"]["test"] != result["cells"][0]["scores"]["test"]
    assert (other["winners"], other["choices"]) == (result["winners"], result["choices"])
    assert [cell["pareto"] for cell in other["cells"]] == [cell["pareto"] for cell in result["cells"]]


def test_the_report_marks_the_papers_figures_and_keeps_labels_as_text(result, tmp_path):
    again = gradetune.sweep(name="tiny", resume=True, output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert "paper: 0.987" in page and "paper: 0.876" not in page and "<td>0.876</td>" in page
    assert re.findall('id="chart-(.*?)-0"', page) == ["size", "cost", "effects"]
    assert json.loads(Path(result["folder"], "report", "report.json").read_text())["cells"] == again["cells"]
    assert again["winners"] == result["winners"]


def test_mlflow_holds_each_run_once_and_closed(result):
    runs = runs_of("tiny-small")
    parents = [run.info.run_name for run in runs if "sweep.id" in run.data.tags]
    assert len(parents) == len(set(parents)) == 5 and "small, searched, seed 4" in parents
    assert len(runs) == 5 + 6 and {run.info.status for run in runs} == {"FINISHED"}
    assert len(versions_of("tiny-small")) <= 2


def test_a_resume_refuses_other_settings_fewer_seeds_and_other_answers(swept, tmp_path):
    config, seeds = swept[1], {"sweep.seeds": [3, 4]}
    with Path(config["data.source"]).open() as source, (tmp_path / "answers.csv").open("w") as target:
        csv.writer(target).writerows(list(csv.reader(source))[:-1])
    for settings, message in [
        (seeds | {"train.epochs": 2}, r"train\.epochs was 1"),
        ({}, "can only grow"),
        (seeds | {"sweep.models": "small"}, "other models"),
        (seeds | {"data.source": str(tmp_path / "answers.csv")}, "other answers"),
    ]:
        with pytest.raises(InputError, match=message):
            gradetune.sweep(config, settings=settings, resume=True)
    with pytest.raises(InputError, match="Did you mean 'tiny'"):
        gradetune.sweep(name="tinny", resume=True)
    assert gradetune.sweep(config, settings=seeds, resume=True)["state"] == "complete"


def test_a_variant_that_fails_leaves_its_reason_and_the_others_go_on(swept):
    variants = {
        "diverges": {"train.head_learning_rate": 1e38, "search.trials": 1},
        "typo": {"loss.layer": 99},
        "fine": {},
    }
    settings = {"sweep.variants": variants, "sweep.models": "small", "sweep.published": None}
    result = gradetune.sweep(swept[1], name="failing", settings=settings)
    reasons = [run["reason"] for run in result["runs"]]
    assert "Lower train.learning_rate" in reasons[0] and reasons[1] == "Its search failed."
    assert "loss.layer" in reasons[2] and reasons[3] is None
    assert result["state"] == "failed" and [winner["variant"] for winner in result["winners"]] == ["fine"]


def test_frozen_causal_sizes_show_diffcls_effect_out_of_fold_and_along_the_grid(local_ray, tmp_path):
    sizes = {size: {"stack.models": [scaled_models()[size]]} for size in ("small", "medium")}
    sweep = {"models": sizes, "grid": {"loss.lambda": [0, 5]}, "folds": True, "seeds": [0], "concurrency": 1}
    config = {"method": "stack", "defence.enabled": False, "cluster.gpus_per_worker": 0, "sweep": sweep}
    result = gradetune.sweep(config, data=sweep_answers(tmp_path / "answers.csv"))
    assert result["state"] == "complete" and len(result["runs"]) == 4
    assert [(one["model"], one["against"]) for one in result["effects"]] == [
        (size, "loss.lambda=0") for size in sizes
    ]
    assert result["splits"]["answers"]["cross_validation"]["answers"] == 36
    assert all(cell["grading"]["cpu_hours"] > 0 < cell["training"]["cpu_hours"] for cell in result["cells"])
    for winner in result["winners"]:
        lead, head = gradetune.Grader.load(winner["model_uri"]).spec.members.values()
        assert lead.base_model == scaled_models()[winner["model"]]
        assert f"loss.lambda={head.loss.lambda_:g}" == winner["variant"]
    page = Path(result["report"]).read_text()
    assert "Quality against loss.lambda" in page and "Recommended for answers" in page
