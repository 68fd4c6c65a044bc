"""Listing, stopping and deleting studies, and following one in MLflow."""

import io

import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune import InputError
from gradetune.cli.app import main
from gradetune.registry.store import client
from gradetune.tuning import presence
from studies import TrackingServer, answers_file, pairs, started, study_named, tiny_settings, wait_until


@pytest.fixture
def data(tmp_path):
    return saved(world(), tmp_path / "answers.csv")


def command(*arguments):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    return caught.value.code


def test_studies_are_listed_with_their_state_score_and_size(data, home, capsys):
    assert gradetune.studies()["studies"] == []
    outcome = trained("quiz", data, nssc())
    (damaged := home / "studies" / "other" / "1").mkdir(parents=True)
    (damaged / "study.json").write_text("{")
    other, quiz = gradetune.studies()["studies"]
    size = sum(file.stat().st_size for file in (home / "studies" / "quiz").rglob("*") if file.is_file())
    assert (quiz["state"], quiz["ended"], quiz["planned"], quiz["bytes"]) == ("finished", 1, 1, size)
    assert (
        quiz["best"] == pytest.approx(outcome["metrics"]["validation"]["qwk"])
        and other["state"] == "unreadable"
    )
    assert command("studies") == 0 and "1 of 1 trials" in capsys.readouterr().out
    with pytest.raises(InputError, match="Did you mean 'quiz'"):
        gradetune.stop("quis")
    assert gradetune.stop("quiz")["stopped"] == []


def test_delete_asks_first_spares_a_running_study_and_leaves_the_version_whole(
    data, home, tmp_path, monkeypatch
):
    trained("quiz", data, nssc())
    before, folder = gradetune.grade("models:/quiz/1", data), study_named("quiz", "train").folder
    for typed, code in (("n\n", 0), ("", 2)):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert command("delete", "quiz") == code and folder.names()
    presence.beat(folder)
    with pytest.raises(InputError, match="gradetune stop quiz"):
        gradetune.delete("quiz", confirm=True)
    presence.leave(folder)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert command("delete", "quiz") == 0 and not [*(home / "studies").iterdir()]
    assert gradetune.grade("models:/quiz/1", data) == before and gradetune.promote("quiz", 1)["promoted"]
    assert gradetune.report("quiz", tmp_path / "report.html")["version"] == 1
    assert "quiz, version 1" in (tmp_path / "report.html").read_text()
    assert client().get_model_version("quiz", "1").description.startswith("[Open the report](#/experiments/")


@pytest.mark.slow
def test_mlflows_pages_show_the_trials_with_their_settings_and_the_version_with_its_report(
    data, tmp_path, monkeypatch, browser
):
    def shown(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
        return browser.execute_script(script, selector)

    def follow(page, text):
        browser.get(f"{server.uri}/#/{page}")
        link = wait_until(lambda: browser.find_elements("partial link text", text), 60)[0]
        browser.get(link.get_attribute("href"))

    server = TrackingServer(tmp_path / "server")
    try:
        server.start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
        settings = nssc(**{"search.space": {"nssc.question_weight": [1, 0.3]}})
        trained("quiz", data, settings, [{"nssc.question_weight": w} for w in (1, 0.3)])
        browser.set_window_size(2400, 900)
        follow(f"experiments/{client().get_experiment_by_name('quiz').experiment_id}/runs", "Show the trials")
        wait_until(lambda: {"best_value", "nssc.question_weight"} <= {*shown(".ag-header-cell")}, 60)
        names = {"quiz", "trial-0 paper question_weight=1", "trial-1 question_weight=0.3"}
        wait_until(lambda: names <= {*shown(".ag-cell a")}, 60)
        assert "0.3" in shown(".ag-cell")
        gradetune.report("quiz", tmp_path / "report.html", nssc=False)
        follow("models/quiz/versions/1", "Open the report")
        browser.switch_to.frame(wait_until(lambda: browser.find_elements("css selector", "iframe"), 60)[0])
        wait_until(lambda: any("quiz" in heading for heading in shown("h1")), 60)
    finally:
        server.kill()


@pytest.mark.slow
def test_stop_ends_another_processs_study_at_a_checkpoint(tmp_path):
    settings = pairs(tiny_settings({"train.epochs": 5000}))
    with started("train", "--data", answers_file(tmp_path / "a.csv"), "--name", "long", *settings) as driver:
        wait_until(
            lambda: (study := study_named("long", "train")) and study.trials() and study.trials()[0].epochs
        )
        assert gradetune.studies("long")["studies"][0]["state"] == "running"
        [stopped] = gradetune.stop("long")["stopped"]
        assert (stopped["state"], stopped["resume"]) == ("stopped", "gradetune train --resume --name long")
        assert driver.wait(60) == 130
    assert (study_named("long", "train").trial_folder(0) / "checkpoints").names()
