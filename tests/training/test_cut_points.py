import numpy as np
import pytest

from gradetune.evaluation.metrics import METRICS, Labels
from gradetune.signals import nssc
from gradetune.training.cut_points import fit_cut_points
from tiny import SCALE


def fitted(scores, levels, metric):
    cuts = fit_cut_points(scores, Labels(SCALE, levels, levels.astype(float)), metric)
    assert len(cuts) == 4 and list(cuts) == sorted(cuts)
    return cuts


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("used", [(0, 1, 2, 3, 4), (1, 3), (0, 4), (2,)])
def test_scores_that_part_the_grades_are_cut_without_error(metric, used):
    levels = np.repeat(used, 8)
    scores = levels / 10 - 0.2
    assert nssc.cut(scores, fitted(scores, levels, metric)).tolist() == levels.tolist()


def test_cuts_move_from_the_grades_shares_to_what_the_metric_wants():
    random = np.random.default_rng(0)
    levels = random.choice([1, 4], size=4000, p=[0.8, 0.2])
    scores = (levels == 4) + random.normal(size=4000)
    accuracy = (nssc.cut(scores, fitted(scores, levels, "accuracy")) == levels).mean()
    by_shares = (np.where(scores > np.quantile(scores, 0.8), 4, 1) == levels).mean()
    best = max((np.where(scores > cut, 4, 1) == levels).mean() for cut in scores)
    assert by_shares + 0.02 < accuracy == pytest.approx(best, abs=0.003)


def test_equal_scores_give_the_commonest_grade():
    scores, levels = np.zeros(5), np.array([0, 3, 3, 3, 4])
    assert set(nssc.cut(scores, fitted(scores, levels, "accuracy"))) == {3}
