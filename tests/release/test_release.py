"""What the first release stored opens whole, and programs written against it keep working."""

import ast
import json
from importlib import import_module

import pytest
import yaml

import gradetune
import released
from gradetune.config.loading import merge_settings, parse_config, settings_of
from released import assert_holds
from studies import runs_of, versions_of

EXPECTED = json.loads((released.FOLDER / "expected.json").read_text())
JOB_IMPORTS = {
    "gradetune": ["Answer", "Grader"],
    "gradetune.cli.app": ["main"],
    "gradetune.cli.options": ["with_config"],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    released.unpack(folder := tmp_path_factory.mktemp("release"))
    return folder


@pytest.fixture
def home(root, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(root / "home"))


def assert_has_fields(command, result):
    assert set(EXPECTED["json"][command]) - released.json_fields(result) == set(), command


def test_functions_and_commands_take_their_old_arguments_and_need_no_new_ones():
    released.assert_keeps_surface(EXPECTED)


def test_what_users_copies_of_the_jobs_and_examples_import_is_there():
    for module, names in JOB_IMPORTS.items():
        assert all(callable(getattr(import_module(module), name)) for name in names)
    # Whatever today's scripts import will be copied too, and must join the list.
    for script in [
        *released.FOLDER.parents[1].glob("jobs/*.py"),
        *released.FOLDER.parents[1].glob("examples/*.py"),
    ]:
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gradetune"):
                assert {alias.name for alias in node.names} <= set(JOB_IMPORTS[node.module]), script


def test_a_config_with_every_key_opens_and_keys_keep_their_meaning_when_left_out(root):
    stored = yaml.safe_load((root / "config.yaml").read_text())
    assert stored.keys() == EXPECTED["defaults"].keys()
    defaults = {key: value for key, value in EXPECTED["defaults"].items() if key != "model.flex_attention"}
    stored.pop("model.flex_attention")  # it had no effect
    assert_holds(settings_of(parse_config(merge_settings(root / "config.yaml", None))), stored)
    changed = {"gate.metric": None, "gate.keep_answers": None}  # the changelog has the upgrade steps
    assert_holds(settings_of(parse_config({})), defaults | changed)


def test_new_output_columns_come_after_the_old(root):
    found = released.columns(root)
    assert {name: found[name][: len(old)] for name, old in EXPECTED["columns"].items()} == EXPECTED["columns"]


@pytest.mark.parametrize(("name", "version"), [("single", 1), ("averaged", 2)])
def test_a_grader_gives_the_same_grades_from_its_folder_and_from_the_registry(root, name, version):
    for model in (root / name, f"models:/quiz/{version}"):
        assert_holds(released.grades(model, root), EXPECTED["grades"][name])


def test_versions_keep_their_evidence_and_decisions_and_results_their_fields(root, tmp_path):
    results = released.results_of_commands(root, tmp_path)
    for command, result in results.items():
        assert_has_fields(command, result)
    assert_holds([v["decisions"] for v in results["models"]["models"][0]["versions"]], EXPECTED["decisions"])
    checks = [[check["name"], check["status"]] for check in results["promote"]["checks"]]
    assert ["reproduces", "passed"] in checks and all(check in checks for check in EXPECTED["checks"])
    assert results["rollback"]["version"] == 2


def test_a_finished_study_resumes_to_the_version_that_it_registered():
    for command, version in (("train", 1), ("tune", 2)):
        outcome = getattr(gradetune, command)(name="quiz", resume=True)
        assert outcome["version"] == version and versions_of("quiz") == [1, 2]
        assert_has_fields(command, outcome)


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_study_stopped_in_mid_trial_resumes_from_its_checkpoint_to_the_same_grader(root, caplog):
    outcome = gradetune.tune(name="stopped", resume=True)
    assert "Trial 4 resumes from step 1." in caplog.text
    assert_holds(released.study_results(outcome), EXPECTED["study"])
    assert_holds(released.grades(outcome["model_uri"], root), EXPECTED["study_grades"])
    assert len(runs_of("stopped")) == 1 + 9


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_stopped_sweep_resumes_to_the_same_results():
    outcome = gradetune.sweep(name="swept", resume=True)
    assert_holds(released.sweep_results(outcome), EXPECTED["sweep"])
    assert_has_fields("sweep", outcome)


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_seeded_study_and_sweep_draw_the_same_trials_and_get_the_same_scores(root):
    study = gradetune.tune(released.study_config(root), name="new-study")
    assert_holds(released.study_results(study), EXPECTED["study"])
    sweep = gradetune.sweep(released.sweep_config(root), name="new-sweep")
    assert_holds(released.sweep_results(sweep), EXPECTED["sweep"])
