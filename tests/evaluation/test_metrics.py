import numpy as np
import pytest
from sklearn import metrics as sk

from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.errors import InputError
from gradetune.evaluation.metrics import METRICS, Labels, compute, merit, summarise


def truth_of(scores, points):
    return Labels.of([Answer("Q", "R", "A", str(score)) for score in scores], Scale.points(points))


def by_scikit_learn(true, guess, k):
    undefined = len({*true, *guess}) == 1
    return {
        "accuracy": sk.accuracy_score(true, guess),
        "macro_f1": sk.f1_score(true, guess, labels=np.unique(true), average="macro", zero_division=0),
        "weighted_f1": sk.f1_score(true, guess, average="weighted", zero_division=0),
        "qwk": None if undefined else sk.cohen_kappa_score(true, guess, labels=range(k), weights="quadratic"),
        "mae": sk.mean_absolute_error(true, guess),
        "rmse": sk.root_mean_squared_error(true, guess),
    }


@pytest.mark.parametrize("seed", range(30))
def test_random_cases_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    k, count = int(rng.integers(2, 12)), rng.choice([2, 5, 60])
    true, guess = (rng.choice(k, count, p=rng.dirichlet([0.5] * k)) for _ in range(2))
    found = summarise(truth_of(true, range(k)).tally(guess))
    assert found == pytest.approx(by_scikit_learn(true, guess, k), abs=1e-12)


@pytest.mark.parametrize(
    ("true", "guess"),
    [
        ([3], [3]),
        ([3], [1]),
        ([0, 0], [0, 0]),
        ([2, 2, 2], [2, 2, 2]),
        ([2, 2, 2], [4, 4, 4]),
        ([2, 2, 2], [0, 2, 4]),
        ([0, 1, 4], [1, 1, 1]),
        ([0, 1, 4], [0, 1, 4]),
        ([0, 4], [4, 0]),
    ],
)
def test_degenerate_cases_equal_scikit_learn(true, guess):
    found = summarise(truth_of(true, range(5)).tally(guess))
    assert found == pytest.approx(by_scikit_learn(true, guess, 5), abs=1e-12)


def test_no_answers_give_no_numbers():
    assert summarise(truth_of([], [0, 1]).tally([])) == dict.fromkeys(METRICS)


def test_rounding_error_does_not_define_qwk():
    assert summarise(truth_of([0.3] * 7, [0.1, 0.3, 0.7]).tally([1] * 7))["qwk"] is None


def test_distances_are_to_the_scores_as_given():
    true, guess = [11, 14, 20, 18], [10, 15, 15, 20]
    found = summarise(truth_of(true, [10, 15, 20]).tally([0, 1, 1, 2]))
    expected = by_scikit_learn(true, guess, 21)
    assert found["accuracy"] == 0.75
    for metric in ("qwk", "mae", "rmse"):
        assert found[metric] == pytest.approx(expected[metric])


def test_grades_on_another_scale_are_refused():
    with pytest.raises(InputError, match="score 80 is far outside"):
        truth_of([0, 80], range(6))


def test_tallies_per_group_add_up():
    rng = np.random.default_rng(0)
    true, guess, groups = rng.integers(4, size=(3, 80))
    truth = truth_of(true, range(4))
    tallies = truth.tally(guess, groups)
    assert tallies.sum(0) == pytest.approx(truth.tally(guess))
    for metric in METRICS:
        alone = [summarise(truth[groups == g].tally(guess[groups == g]))[metric] for g in range(4)]
        assert compute(metric, tallies) == pytest.approx(alone)


@pytest.mark.parametrize("metric", METRICS)
def test_merit_ranks_right_above_wrong_above_undefined(metric):
    truth = truth_of([0, 1, 2], range(3))
    right, wrong = truth.tally([0, 1, 2]), truth.tally([2, 1, 0])
    assert merit(metric, right) > merit(metric, wrong) > merit(metric, 0 * right)
