"""A resume changes nothing unless it is accepted, and what it is accepted for it does."""

import time

import pytest
from filelock import FileLock

import gradetune
from graders import nssc, saved, trained, world
from gradetune import GradetuneError, InputError
from staged_sweeps import begun_sweep
from studies import runs_of, study_named, tiny_settings


@pytest.fixture
def finished(tmp_path):
    settings = nssc(**{"search.trials": 2, "search.refit": False})
    trained("quiz", saved(world(), tmp_path / "answers.csv"), settings, [{}, {"nssc.gamma": 0.6}])
    return study_named("quiz")


def stored(home):
    return {file: file.read_bytes() for file in home.rglob("*.json")}


def statuses():
    return {run.info.run_name.split()[0]: run.info.status for run in runs_of("quiz")}


def test_a_resume_of_a_running_study_or_sweep_stores_nothing(finished, home, tmp_path):
    sweep, before = begun_sweep(tmp_path, {}), stored(home)
    for running, resume in (
        (finished, lambda: gradetune.tune(name="quiz", resume=True, settings={"search.trials": 9})),
        (sweep, lambda: gradetune.sweep(name="staged", resume=True, settings={"sweep.seeds": [0, 1, 2, 3]})),
    ):
        lock = FileLock(home / "locks" / f"{running.description.id}.lock")
        with lock, pytest.raises(InputError, match="is running in another process"):
            resume()
        assert stored(home) == before


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_resume_that_the_cluster_cannot_meet_stores_nothing(finished, home, tmp_path):
    begun_sweep(tmp_path, {})
    before, too_wide = (stored(home), statuses()), {"cluster.cpus_per_worker": 4096}
    with pytest.raises(InputError, match="4096 CPUs"):
        gradetune.tune(name="quiz", resume=True, settings=too_wide | {"search.trials": 9})
    with pytest.raises(InputError, match="4096 CPUs"):
        gradetune.sweep(name="staged", resume=True, settings=too_wide)
    assert (stored(home), statuses()) == before


@pytest.mark.parametrize(
    ("error", "message"),
    [(OSError(28, "No space left on device"), "The disk is full"), (KeyboardInterrupt(), "Stopped")],
)
def test_a_resume_that_fails_leaves_a_finished_run_finished(finished, monkeypatch, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr("gradetune.tuning.registration.register", fail)
    with pytest.raises(GradetuneError, match=message) as raised:
        gradetune.tune(name="quiz", resume=True)
    assert "MLflow" not in str(raised.value) and set(statuses().values()) == {"FINISHED"}


def test_an_average_that_a_study_cannot_follow_is_refused(finished, home, tmp_path):
    settings = tiny_settings({"search.trials": 2, "search.refit": False, "train.epochs": 1})
    trained("networks", tmp_path / "answers.csv", settings, [{}, {"train.seed": 1}])
    before = stored(home)
    for name, message in (("quiz", "it counts networks"), ("networks", "did not keep")):
        with pytest.raises(InputError, match=message):
            gradetune.tune(name=name, resume=True, settings={"search.average": 2})
    assert stored(home) == before


def test_a_study_that_runs_on_another_machine_is_not_resumed(finished):
    folder, driver = finished.folder, {"host": "another", "process": 1}
    folder.write("driver.json", driver | {"time": time.time()})
    with pytest.raises(InputError, match="is running elsewhere"):
        gradetune.tune(name="quiz", resume=True)
    assert folder.read("driver.json")["host"] == "another"
    folder.write("driver.json", driver | {"time": time.time() - 100})
    assert gradetune.tune(name="quiz", resume=True)["version"] == 1
