"""Paired differences over questions and seeds."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from gradetune.evaluation.comparison import Paired
from gradetune.evaluation.metrics import Labels
from tiny import SCALE


def paired(true, first, second, questions, **more):
    truth = Labels.at(true, SCALE)
    tallies = (np.array([truth.tally(levels, questions) for levels in cell]) for cell in (first, second))
    return Paired(*tallies, np.bincount(questions).astype(float), **more)


def simulated(seed, effect, seeds=3, seed_noise=0.03, count=30):
    """Two cells whose accuracy varies by question, by cell on each question, and by run."""
    random, questions = np.random.default_rng(seed), np.repeat(np.arange(count), 20)
    true, ease = random.integers(5, size=len(questions)), random.normal(0.6, 0.1, count)
    cells = []
    for shift in (0, effect):
        chance = (ease + shift + random.normal(0, 0.05, count))[questions] + random.normal(
            0, seed_noise, (seeds, 1)
        )
        cells.append(np.where(random.random(chance.shape) < chance, true, (true + 1) % 5))
    return true, *cells, questions


def test_the_difference_and_the_question_interval_are_those_of_a_plain_bootstrap():
    true, first, second, questions = simulated(0, 0.05)
    pair = paired(true, first, second, questions)
    kappas = [[cohen_kappa_score(true, run, weights="quadratic") for run in cell] for cell in (first, second)]
    assert pair.difference("qwk")["by_seed"] == pytest.approx(np.subtract(kappas[1], kappas[0]))
    gains = ((second == true).mean(0) - (first == true).mean(0)).reshape(30, 20).mean(1)
    plain = np.random.default_rng(1).choice(gains, (20_000, 30)).mean(1)
    found = pair.difference("accuracy")
    assert found["difference"] == pytest.approx(gains.mean())
    assert found["question_interval"] == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=0.005)


def test_where_all_questions_gain_alike_the_interval_is_students_over_seeds():
    true, questions, gains = np.zeros(200, int), np.repeat(np.arange(10), 20), np.array([2, 3, 7])
    second = (np.arange(200) % 20 >= gains[:, None]).astype(int)
    found = paired(true, np.ones((3, 200), int), second, questions).difference("accuracy")
    assert found["interval"] == pytest.approx(stats.ttest_1samp(gains / 20, 0).confidence_interval())
    assert found["question_interval"][0] > 0 and found["verdict"] == "within noise"


@pytest.mark.parametrize("seeds", [2, 3])
def test_no_effect_is_seldom_called_one_where_questions_alone_often_would(seeds):
    found = [paired(*simulated(seed, 0, seeds)).difference("accuracy") for seed in range(300)]
    assert np.mean([one["verdict"] != "within noise" for one in found]) <= 0.05
    assert np.mean([one["question_interval"][0] * one["question_interval"][1] > 0 for one in found]) > 0.12


def test_a_real_effect_is_found_in_the_metrics_own_direction():
    pair = paired(*simulated(0, 0.2, seed_noise=0.01))
    assert pair.difference("mae")["difference"] < 0
    assert [pair.difference(metric)["verdict"] for metric in ("accuracy", "mae")] == ["better", "better"]
    assert paired(*simulated(0, -0.2, seed_noise=0.01)).difference("accuracy")["verdict"] == "worse"


def test_one_seed_or_few_questions_give_no_verdict_unless_seeds_change_nothing():
    one_seed = simulated(0, 0.3, seeds=1)
    assert paired(*one_seed).difference("accuracy")["verdict"] == "unknown"
    assert paired(*one_seed, seeded=False).difference("accuracy")["verdict"] == "better"
    assert paired(*simulated(0, 0.3, count=4)).difference("accuracy")["verdict"] == "unknown"


def test_a_cell_is_within_noise_of_itself():
    true, first, _, questions = simulated(0, 0)
    found = paired(true, first, first, questions).difference("accuracy")
    assert (found["question_interval"], found["verdict"]) == ([0, 0], "within noise")
