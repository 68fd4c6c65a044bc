import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.evaluation.agreement import agreement
from gradetune.evaluation.metrics import Labels
from gradetune.evaluation.scores import per_group, per_question
from simulated import marked

DEGENERATE = [
    ([3], [3]),
    ([3], [1]),
    ([0, 0], [0, 0]),
    ([2] * 6, [2] * 6),
    ([2] * 6, [4] * 6),
    ([2] * 6, [0, 2, 4] * 2),
    ([0, 1, 4] * 2, [1] * 6),
    ([0, 1, 4] * 2, [0, 1, 4] * 2),
    ([0, 4], [4, 0]),
]


def random_case(seed):
    rng = np.random.default_rng(seed)
    k, count = int(rng.integers(2, 12)), rng.choice([2, 5, 60])
    return *(rng.choice(k, count, p=rng.dirichlet([0.5] * k)) for _ in range(2)), k


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("true", "given", "k"), [*map(random_case, range(30)), *((*c, 5) for c in DEGENERATE)]
)
def test_every_metric_equals_scikit_learn_or_scipy_or_is_null_with_a_reason(true, given, k):
    true, given = np.array(true), np.array(given)
    found = agreement(marked(true, given, np.arange(len(true)) % 7, range(k)))
    matrix = sk.confusion_matrix(true, given, labels=range(k))
    expected = {
        "accuracy": sk.accuracy_score(true, given),
        "macro_f1": sk.f1_score(true, given, labels=np.unique(true), average="macro"),
        "weighted_f1": sk.f1_score(true, given, average="weighted"),
        "qwk": sk.cohen_kappa_score(true, given, labels=range(k), weights="quadratic"),
        "mae": sk.mean_absolute_error(true, given),
        "rmse": sk.root_mean_squared_error(true, given),
        "exact_agreement": matrix.trace() / len(true),
        "adjacent_agreement": sum(matrix.trace(offset) for offset in (-1, 0, 1)) / len(true),
        "over_scored": np.triu(matrix, 1).sum() / len(true),
        "pearson_r": stats.pearsonr(true, given).statistic if len(true) > 1 else np.nan,
        "smd": stats.zmap([given.mean()], true, ddof=1)[0] if np.ptp(true) else np.nan,
        "calibration_error": np.nan,
    }
    precision, recall, _, support = sk.precision_recall_fscore_support(
        true, given, labels=range(k), zero_division=np.nan
    )
    pairs = [(found, expected)] + [
        (found["per_grade"][str(n)], {"precision": precision[n], "recall": recall[n], "answers": support[n]})
        for n in range(k)
    ]
    for scores, values in pairs:
        for metric, value in values.items():
            assert scores[metric] == (None if np.isnan(value) else pytest.approx(value, abs=1e-9)), metric
            assert bool(scores["undefined"].get(metric)) == np.isnan(value), metric
    assert found["macro_f1_classes"] == [str(level) for level in np.unique(true)]
    json.dumps(found, allow_nan=False)


@pytest.mark.parametrize("seed", range(10))
def test_calibration_error_follows_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    confidence, right = np.r_[rng.beta(3, 2, 98), 0, 1], rng.random(100) < 0.6
    accuracy, stated = calibration_curve(right, confidence, n_bins=10)
    counts = np.histogram(confidence, 10, (0, 1))[0]
    found = agreement(marked(np.ones(100), right, confidence=confidence))["calibration_error"]
    assert found == pytest.approx(np.average(abs(accuracy - stated), weights=counts[counts > 0]))


def test_scores_between_the_levels_count_as_given():
    true, given = [0.5, 2, 3.5, 4], [1, 2, 2.4, 3.9]
    found = agreement(marked(true, given))
    assert (found["accuracy"], found["exact_agreement"]) == (0.75, 0.25)
    assert found["rmse"] == pytest.approx(sk.root_mean_squared_error(true, given))
    assert found["pearson_r"] == pytest.approx(stats.pearsonr(true, given).statistic)


def test_levels_in_bulk_are_those_of_the_scale():
    scale, scores = Scale.points([0.1, 0.3, 0.7, 1.5]), np.arange(0, 33) / 20
    one_by_one = [scale.level(Answer("", "", "", str(score))) for score in scores]
    assert Labels.at(scores, scale).levels.tolist() == one_by_one


def test_rounding_error_is_no_variance():
    found = agreement(marked([0.3] * 7, [0.1, 0.7] * 3 + [0.3], points=[0.1, 0.3, 0.7]))
    assert (found["pearson_r"], found["smd"], found["smd_flagged"]) == (None, None, None)


@pytest.mark.parametrize(("raised", "lowered", "flagged"), [(7, 0, False), (8, 0, True), (0, 8, True)])
def test_a_mean_difference_is_flagged_beyond_its_limit(raised, lowered, flagged):
    given = [1] * raised + [0] * (50 - raised + lowered) + [1] * (50 - lowered)
    assert agreement(marked([0] * 50 + [1] * 50, given))["smd_flagged"] is flagged


def test_groups_and_questions_are_scored_as_if_alone():
    rng = np.random.default_rng(0)
    true, given, labels = rng.integers(4, size=(3, 90))
    whole = marked(true, given, labels)
    groups, moved = (
        per_group(whole, list(map(str, labels))),
        stats.zscore(given, ddof=1) - stats.zscore(true, ddof=1),
    )
    for question in per_question(whole):
        rows, group = labels == int(question["question_id"]), groups[question["question_id"]]
        assert (
            question["mae"] == group["mae"] == pytest.approx(sk.mean_absolute_error(true[rows], given[rows]))
        )
        assert group["dsm"] == pytest.approx(moved[rows].mean())
    assert len(groups) == 4
