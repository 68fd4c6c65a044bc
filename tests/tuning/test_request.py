import json

import pytest

import gradetune
from gradetune import InputError
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import merge_settings, parse_config
from gradetune.config.schema import SMALL_ENCODER, Config
from gradetune.modeling.calibration import Calibration
from gradetune.planning.shapes import shipped
from gradetune.sweeps.grid import Grid
from gradetune.training.records import Epoch, Fit, Trial
from gradetune.tuning.request import StudyRequest
from studies import ROOT, answers_file, resumed, tiny_settings

LAPTOP = Capacity([Nodes(2, 0)])


@pytest.fixture
def study(tmp_path):
    request = StudyRequest("tune", None, answers_file(tmp_path / "my answers.csv"), None, tiny_settings())
    return request.begin(LAPTOP)


def test_defaults_suit_the_hardware():
    request = StudyRequest("tune", None, None, None, None)
    on_gpus, on_cpus = request.with_defaults(on_gpus=True), request.with_defaults(on_gpus=False)
    assert (on_gpus.model.name, on_gpus.data.source, on_gpus.train.learning_rate) == (
        "Qwen/Qwen3-0.6B",
        "scientsbank",
        2.5e-5,
    )
    assert (on_cpus.model.name, on_cpus.data.source, on_cpus.search.trials) == (SMALL_ENCODER, "sample", 4)
    assert (
        StudyRequest("tune", None, None, None, {"search.minutes": 5}).with_defaults(False).search.trials
        is None
    )


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, True),
        ({"model.shared_prefix": False}, False),
        ({"train.group_size": 1}, None),
        ({"search.space": {"model.pooling": ["first", "mean"]}}, None),
        ({"model.name": "google-bert/bert-base-uncased"}, None),
    ],
)
def test_the_small_encoder_shares_its_prefix_unless_a_setting_bears_on_that(settings, shares):
    assert StudyRequest("tune", None, None, None, settings).with_defaults(False).model.shared_prefix is shares


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (True, "first", True, 1e-4)),
        ({"model.memory": False, "train.learning_rate": 3e-5}, (True, "first", False, 3e-5)),
        ({"model.shared_prefix": True}, (False, None, True, 1e-4)),
        ({"search.space": {"model.name": ["a/one", "a/other"]}}, (False, None, False, 2.5e-5)),
    ],
)
def test_an_entailment_model_gets_what_was_measured_for_it_unless_told_otherwise(settings, expected):
    named = {} if "search.space" in settings else {"model.name": "cross-encoder/nli-deberta-v3-xsmall"}
    config = StudyRequest("tune", None, None, None, named | settings).with_defaults(False)
    found = config.prompt.answer_first, config.model.pooling, config.model.memory, config.train.learning_rate
    assert found == expected


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.yaml")), ids=lambda path: path.name)
def test_each_config_opens_with_its_command_and_loads(path):
    opening = path.read_text().splitlines()[0].split()
    assert opening[:2] == ["#", "gradetune"] and str(path.relative_to(ROOT)) in opening
    if opening[2] in ("train", "tune"):
        assert StudyRequest(opening[2], path, None, None, None).with_defaults(on_gpus=True).model.name
    elif opening[2] == "sweep":
        assert len(Grid.read(path, None, None, None).cells) > 1
    else:
        assert parse_config(merge_settings(path, None)) != Config()


@pytest.mark.parametrize("way", ["full", "lora"])
@pytest.mark.parametrize("name", shipped())
def test_each_qwen3_size_has_a_config_that_fits_a_node_of_a800s(name, way):
    path = ROOT / "configs" / f"qwen3_{name.rpartition('-')[2].lower()}_{way}.yaml"
    (model,) = gradetune.plan(path, settings={"cluster.hardware": "a800"})["models"]
    assert (model["name"], model["lora"], model["fits"]) == (name, way == "lora", True)


@pytest.mark.parametrize("name", ["", "../up", "a b", "it's", "a/b", "-x"])
def test_a_name_that_would_not_stay_a_name_is_refused(name):
    with pytest.raises(InputError, match="--name"):
        StudyRequest("tune", None, None, name, None)


def test_a_study_holds_its_own_data_and_model(study, tmp_path):
    assert study.description.name == "my-answers"
    (tmp_path / "my answers.csv").unlink()
    again = resumed("tune", None, None, "my-answers", {"search.trials": 9})
    assert again.folder == study.folder and again.config.search.trials == 9
    assert len(again.data().train) == 53
    assert "model.safetensors" in (again.folder / "models" / "0").names()


def test_a_resume_takes_the_first_command_again_but_no_other(study, tmp_path):
    data = tmp_path / "my answers.csv"
    assert resumed("tune", None, data, None, tiny_settings()).folder == study.folder
    with pytest.raises(InputError, match=r"train\.epochs was 2"):
        resumed("tune", None, data, None, tiny_settings({"train.epochs": 3}))
    with pytest.raises(InputError, match="other answers"):
        resumed("tune", None, answers_file(data, test_grade="correct"), None, None)
    with pytest.raises(InputError, match="Did you mean 'my-answers'"):
        resumed("tune", None, None, "my-answer", None)


def test_a_study_of_a_newer_format_is_refused(study):
    study.folder.write("study.json", json.loads(study.description.model_dump_json()) | {"format": 99})
    with pytest.raises(InputError, match="Upgrade gradetune"):
        resumed("tune", None, None, "my-answers", None)


def test_a_resume_reopens_what_the_cluster_lost_and_a_failed_refit_but_not_bad_settings(study):
    best = Fit(epoch=1, value=0.5, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
    for number, outcome in enumerate(
        [{"state": "complete", "best": best, "epochs": (Epoch(number=1, losses={}),)}, {}, {"lost": True}]
    ):
        Trial(number=number, state="failed").write(study.trial_folder(number), **outcome)
    refit = study.refit_folder(study.winner())
    Trial(number=0, state="failed").write(refit)
    study.reopen()
    assert [trial.state for trial in study.trials()] == ["complete", "failed", "running"]
    assert Trial.read(refit).state == "running"
