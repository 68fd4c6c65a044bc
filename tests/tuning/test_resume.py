"""A resume changes nothing unless it is accepted, and what it is accepted for it does."""

import pytest
from filelock import FileLock

import gradetune
from graders import nssc, saved, trained, world
from gradetune import GradetuneError, InputError
from gradetune.registry.store import client
from staged_sweeps import begun_sweep
from studies import runs_of, study_named, tiny_settings, versions_of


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


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_the_registered_grader_follows_a_resume_with_another_average(tmp_path, monkeypatch):
    monkeypatch.setattr("gradetune.tuning.averaging._LEAST_GAIN", -1)  # tiny networks do not help each other
    search = {"search.space": {"train.seed": [0, 1]}, "search.trials": 2, "search.baseline": False}
    data = saved(world(), tmp_path / "answers.csv")
    alone = gradetune.tune(data=data, name="quiz", settings=tiny_settings(search | {"train.epochs": 1}))
    for version, average in ((2, 2), (2, 2), (3, 1)):
        outcome = gradetune.tune(name="quiz", resume=True, settings={"search.average": average})
        assert outcome["version"] == version == versions_of("quiz")[-1]
        assert len(gradetune.Grader.load("models:/quiz@challenger").spec.weights) == 2 * (average == 2)
    assert outcome["metrics"] == alone["metrics"]
    assert "averaged_with" in client().get_model_version("quiz", "2").tags
    reports = [gradetune.report("quiz", tmp_path / "a.html", version=n, nssc=False) for n in (1, 2)]
    assert [report["search"]["average"] is None for report in reports] == [True, False]


def test_an_average_that_a_study_cannot_follow_is_refused(finished, home, tmp_path):
    settings = tiny_settings({"search.trials": 2, "search.refit": False, "train.epochs": 1})
    trained("networks", tmp_path / "answers.csv", settings, [{}, {"train.seed": 1}])
    study = study_named("networks")
    (study.trial_folder(1 - study.winner().number) / "graders").remove()  # as a search does with a loser
    before = stored(home)
    for name, message in (("quiz", "only networks are averaged"), ("networks", "did not keep")):
        with pytest.raises(InputError, match=message):
            gradetune.tune(name=name, resume=True, settings={"search.average": 2})
    assert stored(home) == before
