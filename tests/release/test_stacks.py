"""What the release that brought stacks stored opens whole, and programs written against it keep working."""

import json
import shutil

import pytest
import yaml

import gradetune
import released
from graders import finished
from gradetune import Grader
from gradetune.config.loading import merge_settings, parse_config, settings_of
from gradetune.registry.kept import KEPT_TAG, TRAINING_TAG
from gradetune.registry.store import client
from gradetune.tuning.study import Study
from released import assert_holds
from studies import resumed, versions_of

EXPECTED = json.loads((released.FOLDER / "stacks.json").read_text())
RETIRED = {"model.flex_attention"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    released.unpack(folder := tmp_path_factory.mktemp("stacks"), "stacks.tar.xz")
    return folder


@pytest.fixture
def home(root, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(root / "home"))


def grades(model, root, version):
    file = root / ("bare-later.csv" if version == "bare/1" else "to-grade.csv")
    settings = {"grade.target_accuracy": 0.5, "grade.probabilities": version != "similar/1"}
    settings |= {"data.columns.reference_answer": ""} if version == "bare/1" else {}
    return gradetune.grade(model, file, settings=settings).records()


def lacking(command, result):
    """A stack's settings showed constants of the contrastive loss, which it does not have."""
    constants = ("loss.lambda", "loss.tau", "tagger.thresholds")
    missing = set(EXPECTED["json"][command]) - released.json_fields(result)
    return {
        field for field in missing if not (field.startswith(".best_params") and field.endswith(constants))
    }


def test_its_functions_commands_settings_and_columns_are_there(root):
    released.assert_keeps_surface(EXPECTED)
    stored = yaml.safe_load((root / "config.yaml").read_text())
    assert list(stored) == sorted(EXPECTED["settings"])
    kept = {key: value for key, value in stored.items() if key not in RETIRED}
    assert_holds(settings_of(parse_config(merge_settings(root / "config.yaml", None))), kept)
    for name, columns in EXPECTED["columns"].items():
        assert list(getattr(gradetune, name)(root / "answers.csv").columns) == columns


@pytest.mark.parametrize("version", EXPECTED["grades"])
def test_a_grader_gives_the_same_rows_from_the_registry_and_once_it_is_saved_anew(root, version, tmp_path):
    copy = Grader.load(f"models:/{version}").save(tmp_path / "copy")
    for model in (f"models:/{version}", copy):
        rows = grades(model, root, version)
        assert list(rows[0]) == list(EXPECTED["grades"][version][0])
        assert_holds(rows, EXPECTED["grades"][version])


def test_results_keep_their_fields_and_a_finished_study_its_version(root, tmp_path):
    data, later, first = root / "answers.csv", root / "to-grade.csv", "models:/stack/1"
    results = {
        "tune": gradetune.tune(name="stack", resume=True),
        "check": gradetune.check(data),
        "evaluate": gradetune.evaluate(first, later),
        "compare": gradetune.compare(first, "models:/stack/2", later),
        "grade": gradetune.grade_file(first, data, tmp_path / "graded.csv"),
        "report": gradetune.report("stack", tmp_path / "report.html", version=1, nssc=False),
        "promote": gradetune.promote("stack", 1, dry_run=True),
        "models": gradetune.models("stack"),
        "studies": gradetune.studies(),
        "plan": gradetune.plan(data=data),
    }
    assert {command: lacking(command, result) for command, result in results.items()} == {
        c: set() for c in results
    }
    assert results["tune"]["version"] == 1 and versions_of("stack") == [1, 2]
    assert_holds(results["tune"], EXPECTED["finished"])
    assert {check["name"]: check["status"] for check in results["promote"]["checks"]}[
        "reproduces"
    ] == "passed"


@pytest.mark.parametrize("version", EXPECTED["grades"])
@pytest.mark.slow
def test_a_version_is_updated_and_keeps_what_it_knew(version, tmp_path, monkeypatch):
    released.unpack(tmp_path, "stacks.tar.xz")
    monkeypatch.setenv("GRADETUNE_HOME", str(tmp_path / "home"))
    outcome = gradetune.update(
        f"models:/{version}", tmp_path / ("bare-later.csv" if version == "bare/1" else "third.csv")
    )
    assert outcome["answers"]["learnt"] > 20 and (version != "stack/1" or not lacking("update", outcome))
    tags = client().get_model_version(outcome["name"], outcome["version"]).tags
    assert KEPT_TAG in tags and TRAINING_TAG not in tags  # MLflow gets no further answers
    before, after = (
        sum(row["predicted_grade"] == row["grade"] for row in rows)
        for rows in (EXPECTED["grades"][version], grades(outcome["model_uri"], tmp_path, version))
    )
    assert after >= before - 1 and after > 24
    checks = gradetune.promote(outcome["name"], outcome["version"], dry_run=True)["checks"]
    assert {check["name"]: check["status"] for check in checks}["reproduces"] == "passed"


def test_a_stopped_study_goes_on_from_its_checkpoint_and_its_stacks(root, caplog):
    study = resumed("tune", None, None, "stopped", None)
    assert [len(study.candidate(trial).logits) > len(study.data().train) for trial in study.scored()] == [
        True
    ] * 2
    outcome = finished(study)
    assert "Trial 2 resumes from step 1." in caplog.text
    assert_holds(outcome["trials"], EXPECTED["stopped"])
    assert outcome["metrics"]["test"]["accuracy"] > 0.7 and Study.open(study.folder).is_finished()


def test_a_finished_study_is_given_more_trials(root, tmp_path, monkeypatch):
    released.unpack(tmp_path, "stacks.tar.xz")
    monkeypatch.setenv("GRADETUNE_HOME", str(tmp_path / "home"))
    shutil.rmtree(tmp_path / "deberta")
    outcome = finished(resumed("tune", None, None, "stack", {"search.trials": 3}))
    assert (len(outcome["trials"]), outcome["version"]) == (5, 3)
    assert gradetune.report("stack", tmp_path / "a.html", version=1, nssc=False)["search"]["average"]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_stopped_sweep_resumes_to_the_same_results():
    outcome = gradetune.sweep(name="swept", resume=True)
    (network, stack), (*_, stored) = outcome["cells"], EXPECTED["sweep"]
    assert_holds(network, EXPECTED["sweep"][0])
    # The stack's second seed is fitted now, without the negative weights that the release allowed.
    first, second = stack["scores"][outcome["chosen_on"]]["accuracy"]["values"]
    assert first == pytest.approx(stored["value"]) and second > 0.8
    assert not lacking("sweep", outcome) and all(winner["model_uri"] for winner in outcome["winners"])
