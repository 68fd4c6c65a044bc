"""The report of real studies of a tiny model, as data and in a real browser."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune.cli.app import main
from gradetune.registry.store import client, local_artifact
from gradetune.reports.held_out import review
from gradetune.reports.history import importance
from gradetune.reports.search_charts import search_charts
from gradetune.reports.verdict import verdict
from gradetune.training.records import Trial
from simulated import marked
from studies import study_named
from tiny import shared_model

SCRIPT = (
    "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\"> {{ 7*7 }}"
)
TOP = "<a href='//x'>top</a>"
LEVELS = ["incorrect", "contradictory", TOP]
WORLD = [replace(a, grade=TOP if a.grade == "correct" else a.grade) for a in world()]
# Whichever grade they get, one of these is among the worst errors.
HOSTILE = [replace(WORLD[-1], student_answer=SCRIPT, question=SCRIPT, grade=grade) for grade in LEVELS]
CHARTS = {
    *("baselines", "history", "importance", "lambda", "thresholds", "loss", "validation"),
    *("confusion-test", "slices", "review", "reliability"),
}


def encoder():
    return {"model.name": str(shared_model("bert"))}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The home of a search of five trials, and its report."""
    folder = tmp_path_factory.mktemp("report")
    few = [a for n, a in enumerate(WORLD) if a.split == "train" or (n % 10 < 8 and n < 80)]
    data = saved(few + HOSTILE * 2, folder / "quiz.csv")
    space = {"loss.lambda": {"low": 0, "high": 1}, "train.learning_rate": {"low": 1e-6, "high": 1e-2}}
    settings = encoder() | {"train.epochs": 2, "data.levels": LEVELS, "search.space": space}
    trials = [{"loss.lambda": n / 5, "train.learning_rate": 10.0 ** (n - 6)} for n in range(5)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        outcome = trained("quiz", data, settings | {"search.metric": "mae"}, trials)
        return folder, outcome, gradetune.report("quiz", folder / "quiz.html", settings=encoder())


def test_a_browser_draws_every_chart_fetches_nothing_and_shows_answers_as_text(searched, browser):
    page = (searched[0] / "quiz.html").as_uri()
    browser.get_log("performance")
    browser.get(page)
    drawn = browser.execute_script(
        """return Object.fromEntries([...document.querySelectorAll(".chart")].map(chart => [
            chart.id.slice("chart-".length),
            [...chart.querySelectorAll(".plot .point, .overplot .point, .js-line, .hm image")]
                .filter(mark => !mark.closest(".legend") && mark.getBoundingClientRect().width > 0)
                .length]))"""
    )
    assert set(drawn) == CHARTS and all(drawn.values()), drawn
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {page}

    assert browser.title == "quiz, version 1"
    assert SCRIPT in browser.find_element("css selector", "table.errors").text
    assert TOP in browser.find_element("css selector", "#chart-thresholds .legend").get_attribute(
        "textContent"
    )
    assert not browser.find_elements("css selector", "main img, main a:not([href^='#'])")
    assert browser.find_element("css selector", "h1 ~ section").text.startswith("It gives the right grade to")
    browser.set_window_size(500, 900)
    browser.refresh()
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_report_holds_the_studys_own_figures(searched):
    folder, outcome, found = searched
    held, search = found["held_out"], found["search"]
    assert held["splits"]["test"] == outcome["metrics"]["test"]
    assert [trial["value"] for trial in search["trials"]] == [trial["value"] for trial in outcome["trials"]]
    assert (
        sum(search["similarity"]["tags"])
        == np.sum(search["similarity"]["histogram"])
        == found["training_answers"]
    )
    rivals = held["baselines"]["test"]
    assert rivals["majority"]["scores"]["accuracy"] == held["all"]["majority_accuracy"]
    # The baseline is the grader that `train method=nssc` makes with the paper's coefficients.
    settings = nssc(0.6, 0.3, 0.4, **{"search.metric": "mae", "data.levels": LEVELS})
    twin = trained("twin", folder / "quiz.csv", settings)["metrics"]["test"]
    assert rivals["nssc"]["scores"]["per_grade"] == twin["per_grade"] != held["all"]["per_grade"]


def test_a_moved_study_without_stored_grades_is_graded_again_and_logged(searched, monkeypatch, tmp_path):
    folder, outcome, found = searched
    monkeypatch.setenv("GRADETUNE_HOME", str(folder / "home"))
    moved = shutil.copytree(folder / "home/studies", tmp_path / "moved/studies")
    next(moved.rglob("grades.json")).unlink()
    settings = {"cluster.storage": str(tmp_path / "moved")}
    again = gradetune.report("quiz", tmp_path / "a.html", settings=settings, nssc=False)
    assert again["held_out"]["splits"] == found["held_out"]["splits"] and again["probes"] == found["probes"]
    assert again["cost"]["answers_per_second"] is None and "baseline is missing" in str(again["verdict"])
    logged = local_artifact(client().get_run(outcome["run_id"]).info.artifact_uri) / "reports/version-1"
    pages = [page.read_text() for page in (logged / "report.html", tmp_path / "a.html")]
    assert ["This copy quotes no student" in page for page in pages] == [True, False]
    assert json.loads((logged / "report.json").read_text())["verdict"] == again["verdict"]


def test_importance_finds_the_setting_that_matters(searched, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(searched[0] / "home"))
    study, rng = study_named("quiz"), np.random.default_rng(0)
    fit = study.winner().best
    draws = [{"loss.lambda": rng.random(), "train.learning_rate": rng.uniform(1e-6, 1e-2)} for _ in range(40)]
    for key in draws[0]:
        trials = [Trial(number=0, draws=d, best=fit.model_copy(update={"value": d[key]})) for d in draws]
        assert importance(study, trials)[key] > 0.75
    assert importance(study, trials[:3]) is None


@pytest.mark.parametrize(
    ("gammas", "words"),
    [
        ((0, 0.5), "Tuning beat the paper's setting by more than noise."),
        ((0.5, 0), "Tuning did not beat the paper's setting."),
    ],
)
def test_the_verdict_says_whether_tuning_helped(gammas, words, tmp_path):
    data = saved(world(each=20), tmp_path / "quiz.csv")
    settings = nssc(**{"data.validation_answer_share": 0.5, "search.metric": "accuracy"})
    trials = trained("quiz", data, settings, [{"nssc.gamma": gamma} for gamma in gammas])["trials"]
    found = gradetune.report("quiz", tmp_path / "a.html", nssc=False)
    # Every answer gets its right grade, but so does a heap of the reference's words.
    assert "100% of" in found["verdict"]["headline"] and found["verdict"]["tone"] == "warn"
    assert [point["lead"] for point in found["verdict"]["points"][:2]] == ["It can be fooled.", words]
    if lead := found["search"]["lead_over_paper"]:
        assert lead["difference"] == pytest.approx(trials[1]["value"] - trials[0]["value"])
        lead |= {"interval": [-0.01, 0.3], "beyond_noise": False}
        assert "did not beat the paper's setting by more than noise" in verdict(found)["points"][1]["lead"]


def test_other_data_brings_groups_and_raters_and_private_answers_stay_out_of_mlflow(tmp_path, capfd):
    answers = [replace(a, split="train") for a in world()]
    outcome = trained(
        "quiz",
        saved(answers, tmp_path / "a.csv"),
        nssc(gamma=0, **{"data.test_share": 0, "gate.keep_answers": False}),
    )
    untested = gradetune.report("quiz", tmp_path / "a.html")
    assert untested["held_out"] is None and "not tested" in untested["verdict"]["headline"]

    both = answers + [replace(a, split="train") for a in world(seed=1)]
    columns = {
        "school": ["<i>x</i>" if a.grade == "correct" else "y" for a in both],
        "other": [a.grade for a in both],
    }
    data = saved(both, tmp_path / "b.csv", **columns)
    words = (
        f"report quiz -o {tmp_path}/b.html --data {data} --by school --second-rater other --no-nssc --json"
    )
    with pytest.raises(SystemExit):
        main(words.split())
    found = json.loads(capfd.readouterr().out)
    assert (found["other_data"]["left_out"], found["held_out"]["all"]["answers"]) == (120, 120)
    assert found["held_out"]["by_column"]["school"]["<i>x</i>"]["answers"] == 40
    page, quoted = (tmp_path / "b.html").read_text(), found["held_out"]["worst_errors"][0]["student_answer"]
    assert quoted in page and "&lt;i&gt;x&lt;/i&gt;" in page and "Its PRMSE is" in page
    logged = [*local_artifact(client().get_run(outcome["run_id"]).info.artifact_uri).rglob("report.*")]
    assert len(logged) == 4 and not any(quoted in file.read_text() for file in logged)

    for options, message in [
        ({"output": tmp_path / "b.csv"}, "ends in one of .html"),
        ({"output": tmp_path / "b.csv/a.html"}, "Cannot write"),
        ({"version": 2}, "newest version"),
        ({"by": "school"}, "need --data"),
        ({"data": tmp_path / "a.csv"}, "trained on all"),
        ({"settings": {"train.epochs": 1}}, "takes only"),
    ]:
        with pytest.raises(gradetune.InputError, match=message):
            gradetune.report("quiz", **options)
    shutil.rmtree(tmp_path / "home/studies")
    with pytest.raises(gradetune.InputError, match=r"cluster\.storage=FOLDER"):
        gradetune.report("quiz", tmp_path / "c.html", data=data)
    assert gradetune.report("quiz", tmp_path / "c.html")["made"] == untested["made"]


def test_the_review_curve_never_parts_equal_confidences():
    confidence = np.repeat([0.3, 0.6, 0.9], [50, 40, 10])
    found = review(marked(np.ones(100), confidence > 0.5, confidence=confidence), confidence < 0.5)
    assert found == {"curve": [[0, 0.5], [0.5, 1]], "sent": 0.5, "kept": 50, "accuracy_of_kept": 1}


def test_the_lambda_trend_follows_the_complete_trials(searched):
    search = searched[2]["search"]
    trial = search["trials"][1]
    trials = [
        trial | {"number": n, "params": {"loss.lambda": n / 8}, "value": 1 - abs(n - 4) / 10}
        for n in range(9)
    ]
    trials.append(trials[4] | {"state": "pruned", "value": -9})
    trend = search_charts(search | {"trials": trials}, LEVELS, "diffcl")["lambda"].data[0]
    assert (
        trend.x[np.argmax(trend.y)] == pytest.approx(0.5, abs=0.02) and 0.6 < min(trend.y) < max(trend.y) < 1
    )


def test_the_function_is_not_hidden_by_the_package_of_its_name():
    script = "import gradetune.reports.page, gradetune; assert callable(gradetune.report)"
    subprocess.run([sys.executable, "-c", script], check=True)
