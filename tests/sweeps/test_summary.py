"""What a sweep concludes, where the truth is known."""

import re

import pytest

import gradetune
from gradetune.config.presets import Backbones
from gradetune.reports.sweep_words import conclusions
from gradetune.training.records import Trial
from gradetune.tuning.study import read_test_answers
from staged_sweeps import begun_sweep, finish
from tiny import shared_model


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


def test_the_recommendation_is_the_cheapest_size_that_the_best_is_not_shown_to_beat(tmp_path):
    summary = summary_of(tmp_path, [(0.4, 0.9, 5), (0.79, 0.1, 1), (0.82, 0.5, 3)], gpu_hour_price=2.5)
    own, gain = summary["recommendation"], summary["recommendation"]["over_smaller"]
    assert (own["model"], own["variant"], gain["model"], gain["verdict"]) == (
        "medium",
        "base",
        "small",
        "better",
    )
    assert gain["interval"][0] < 0.39 < gain["interval"][1] and own["over_cpu_stack"] is None
    assert own["reason"].startswith("large scores higher, but not beyond noise")
    # Its test of 300 answers took 3 s on one worker's two GPUs.
    assert (
        "2 GPU-hours (a cost of 5.00) to train, and 0.56 GPU-hours (a cost of 1.39) to grade" in own["reason"]
    )
    assert conclusions(summary)[-1] == f"Recommended for answers: medium. {own['reason']}"


@pytest.mark.parametrize(("on_cpus", "recommended"), [(0.5, "medium"), (0.89, "CPU stack")])
def test_a_size_must_beat_the_cpu_stack_which_runs_once(tmp_path, monkeypatch, on_cpus, recommended):
    monkeypatch.setattr(
        "gradetune.sweeps.request.backbones", lambda _: Backbones("", (str(shared_model("bert")),), {})
    )
    summary = summary_of(
        tmp_path, [(0.4, 0.5, 1), (0.9, 0.5, 2), (0.6, 0.5, 3), (on_cpus, 0.5, 1)], cpu_stack=True
    )
    assert [run["model"] for run in summary["runs"]].count("CPU stack") == 1
    assert summary["recommendation"]["model"] == recommended
    assert re.search(r"\(95% interval \S+ to \S+\) against CPU stack", summary["recommendation"]["reason"])


def test_folds_score_every_training_answer_by_a_grader_that_has_not_learnt_it(tmp_path):
    begun = begun_sweep(tmp_path, {"folds": True, "seeds": [0]})
    held = []
    for run in begun.runs():
        study = begun.begin(run)
        if run.cell == 0 and run.fold is not None:
            held += (own := [(a.question_key, a.wording) for a in read_test_answers(study.folder)])
            assert not {(a.question_key, a.wording) for a in study.data().train} & {*own}
        # On validation the smallest is best, and on the folds the largest.
        job = study.job(Trial(number=0).write(study.trial_folder(0)))
        finish(study, job, validation=1 - run.cell / 3, test=0.5 if run.fold is None else run.cell / 2)
    summary = gradetune.sweep(name="staged", report_only=True)
    assert len(held) == len(set(held)) == summary["splits"]["answers"]["cross_validation"]["answers"] == 60
    assert summary["chosen_on"] == "cross_validation" and summary["recommendation"]["model"] == "large"
    assert [cell["value"] for cell in summary["cells"]][::2] == [0, 1]


def test_the_plan_says_what_could_be_detected_which_folds_and_seeds_lower():
    def detectable(**sweep):
        found = gradetune.plan({"sweep": {"models": ["Qwen/Qwen3-0.6B"], "data": ["beetle"]} | sweep})
        return found["detectable_accuracy"]["beetle"], len(found["tasks"])

    plain, folded, one_seed = detectable(), detectable(folds=True), detectable(seeds=[0])
    assert 0.02 < folded[0] < plain[0] < one_seed[0] < 0.1 and (plain[1], folded[1]) == (3, 18)
