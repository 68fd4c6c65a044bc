"""What a sweep concludes, where the truth is known."""

import pytest

import gradetune
from gradetune.reports.sweep_words import conclusions
from gradetune.training.records import Trial
from staged_sweeps import begun_sweep, finish


def summary_of(folder, results, **sweep):
    """`results` has each cell's accuracy on validation and on test, and its hours."""
    begun = begun_sweep(folder, sweep)
    for run in begun.runs():
        if result := results[run.cell]:
            study = begun.begin(run)
            trial = Trial(number=0).write(study.trial_folder(0))
            finish(study, study.job(trial), result[0], result[1], result[2] * 3600)
    return gradetune.sweep(name="staged", report_only=True)


def test_the_smallest_model_within_noise_and_the_fronts_follow_validation_alone(tmp_path):
    summary = summary_of(tmp_path, [(0.4, 0.9, 5), (0.79, 0.1, 1), (0.82, 0.5, 3)])
    (choice,) = summary["choices"]
    assert (choice["best"], choice["smallest"]) == (2, 1)
    assert [gap["verdict"] for gap in choice["gaps"]] == ["worse", "within noise"]
    assert [cell["pareto"]["parameters"] for cell in summary["cells"]] == [True, True, True]
    assert [cell["pareto"]["cost"] for cell in summary["cells"]] == [False, True, True]
    assert [cell["training"]["gpu_hours"] for cell in summary["cells"]] == [10, 2, 6]
    assert "The smallest model within noise of it is medium" in conclusions(summary)[1]


def test_a_clear_best_and_a_larger_model_that_is_no_better(tmp_path):
    summary = summary_of(tmp_path, [(0.4, 0.5, 1), (0.9, 0.5, 2), (0.6, 0.5, 3)])
    assert summary["choices"][0]["smallest"] == summary["choices"][0]["best"] == 1
    assert [cell["pareto"]["parameters"] for cell in summary["cells"]] == [True, True, False]
    assert conclusions(summary)[1] == "Every smaller model is worse by more than noise."


def test_where_less_is_better_the_least_wins(tmp_path):
    variants = {"a": {"search.metric": "mae"}}
    summary = summary_of(tmp_path, [(0.2, 0.5, 1), (0.9, 0.5, 2), (0.5, 0.5, 3)], variants=variants)
    assert (summary["metric"], summary["choices"][0]["best"], summary["choices"][0]["smallest"]) == (
        "mae",
        1,
        1,
    )
    assert summary["winners"][1]["value"] == min(summary["cells"][1]["scores"]["validation"]["mae"]["values"])


def test_effects_are_said_plainly_and_a_cell_without_results_has_none(tmp_path):
    results = [(0.5, 0.5, 1), (0.8, 0.5, 1), None, (0.5, 0.5, 1), None, None]
    summary = summary_of(tmp_path, results, variants={"CE": {"loss.lambda": 0}, "ALL": {}})
    (effect,) = summary["effects"]
    assert effect["splits"]["validation"]["accuracy"]["difference"] == pytest.approx(0.3, abs=0.06)
    assert [(winner["model"], winner["variant"]) for winner in summary["winners"]] == [
        ("small", "ALL"),
        ("medium", "ALL"),
    ]
    told = "\n".join(conclusions(summary))
    assert summary["state"] == "unfinished" and "9 of 18 runs have not finished" in told
    assert "ALL is better than CE by more than noise, for small on answers validation" in told
    assert "1 of the 2 comparisons" in told


def test_a_sweep_without_any_result_still_has_its_report(tmp_path):
    summary = summary_of(tmp_path, [None] * 3)
    assert (summary["winners"], summary["choices"], summary["gpu_hours"]) == ([], [], 0)
