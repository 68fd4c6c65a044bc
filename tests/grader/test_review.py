"""The promise, against simulated graders whose true accuracy at each certainty is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from gradetune.data.scale import Scale
from gradetune.grader.review import (
    RISK,
    HeldOutGrades,
    certainties,
    effective_size,
    least_certain,
    lower_bound,
)

TWO, POINTS = Scale.named(["wrong", "right"]), Scale.points([0, 1, 2, 3])


def held_out(confidence, right, questions=None, flagged=None):
    count = len(confidence)
    return HeldOutGrades(
        logits=np.log(np.column_stack([1 - confidence, confidence])),
        temperature=np.array([1.0]),
        cut_points=np.zeros(0),
        coefficients=np.array([1.0, 0, 0]),
        given=np.ones(count, np.intp),
        true_levels=right.astype(np.intp),
        errors=1.0 - right,
        units=np.ones(count),
        questions=np.arange(count) if questions is None else questions,
        is_new=np.full(count, questions is not None),
        flagged=np.zeros(count, bool) if flagged is None else flagged,
        known_questions=np.zeros(0, np.uint64),
    )


def calibrated(count, seed):
    """Confidences are uniform from 0.5 to 1, so the accuracy above t is (t + 1) / 2."""
    random = np.random.default_rng(seed)
    confidence = random.uniform(0.5, 1, count)
    return held_out(confidence, random.random(count) < confidence)


def test_the_bound_is_the_exact_binomial_one():
    exact = binomtest(190, 200, alternative="greater").proportion_ci(1 - RISK / 12).low
    assert lower_bound(0.95, 200) == pytest.approx(exact)
    assert lower_bound(0, 50) == 0


def test_the_promise_is_false_no_more_often_than_its_risk_and_is_still_of_use():
    promises = [calibrated(1500, seed).promise(TWO, 0.9, 0, new=False) for seed in range(100)]
    assert sum((promise.threshold + 1) / 2 < 0.9 for promise in promises) <= RISK * len(promises)
    assert np.mean([promise.skipped for promise in promises]) > 0.15


def test_answers_that_go_wrong_by_question_count_as_fewer():
    questions = np.repeat(np.arange(20), 50)
    right, confidence = questions > 0, np.full(1000, 0.95)
    assert effective_size(right, questions) == pytest.approx(19)
    assert held_out(confidence, right).promise(TWO, 0.9, 0, new=False).skipped == 1
    assert held_out(confidence, right, questions).promise(TWO, 0.9, 0, new=True).threshold == math.inf
    assert not held_out(confidence, right | True, questions % 11).promise(TWO, 0.9, 0, new=True).skipped


def test_flagged_answers_lend_the_rest_no_accuracy():
    flagged = np.arange(1000) < 900
    right = flagged | (np.arange(1000) % 2 == 0)
    assert not held_out(np.full(1000, 0.9), right, flagged=flagged).promise(TWO, 0.9, 0, new=False).skipped


def test_it_says_how_many_more_answers_would_support_a_promise_and_they_do():
    def promise(count, wrong_in):
        return held_out(np.full(count, 0.9), np.arange(count) % wrong_in > 0).promise(TWO, 0.9, 0, new=False)

    few = promise(100, 20)
    assert not few.skipped and 100 < few.more_answers < 600
    assert promise(100 + few.more_answers, 20).skipped == 1
    assert promise(1000, 5).more_answers is None
    assert calibrated(500, 0).promise(TWO, 0.9, 0, new=True)[:3] == (math.inf, 0, 0)


def test_certainty_is_the_probability_of_the_grades_within_the_tolerance():
    chances = np.tile([0.1, 0.2, 0.3, 0.4], (3, 1))
    found = certainties(chances, np.array([1, 1, 3]), POINTS, np.array([0, 1, 1.5]))
    assert found == pytest.approx([0.2, 0.6, 0.7])


def test_a_fixed_share_takes_the_forced_answers_and_then_the_least_certain():
    certainty, forced = [0.9, 0.2, 0.99, 0.5, 0.7], [False, False, True, False, False]
    chosen = {
        share: np.flatnonzero(least_certain(certainty, forced, share)).tolist() for share in (0, 0.6, 1)
    }
    assert chosen == {0: [2], 0.6: [1, 2, 3], 1: [0, 1, 2, 3, 4]}


@pytest.mark.parametrize(("count", "new"), [(600, False), (5000, False), (3000, True)])
def test_the_forecast_covers_later_sheets_of_a_hundred(count, new):
    """Questions differ in how often the grader is right on them. A sheet of new ones has just two."""
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        rates, questions = random.beta(28, 1.5, count // 50), np.arange(count) // 50
        grades = held_out(np.full(count, 0.9), random.random(count) < rates[questions], questions)
        promise = replace(grades, is_new=np.full(count, new)).promise(TWO, 0.8, 0, new)
        later = random.beta(28, 1.5, 2).repeat(50) if new else random.choice(rates, 100)
        covered.append(promise.forecast[0] <= np.mean(random.random(100) < later) <= promise.forecast[1])
    assert np.mean(covered) >= 0.92 and promise.forecast[1] - promise.forecast[0] < 0.25


def test_answers_that_chose_the_settings_give_a_wider_forecast():
    grades = calibrated(1500, 1)
    fresh, chose = (grades.promise(TWO, 0.8, 0, False, chose).forecast for chose in (False, True))
    assert chose[0] < fresh[0] < fresh[1] < chose[1]
