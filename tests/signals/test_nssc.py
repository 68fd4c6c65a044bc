import numpy as np
import pytest

from gradetune.data.scale import SEMEVAL, Scale
from gradetune.signals.concepts import Match
from gradetune.signals.nssc import adjust, cut, even_cut_points, score
from gradetune.signals.reading import Signals
from gradetune.signals.tagger import Tagging

PAPER = (0.6, 0.3, 0.4)
FIVE = Scale.named(SEMEVAL[5])
SCALES = [*map(Scale.named, SEMEVAL.values()), Scale.points([-1, 0, 0.1, 7]), Scale.points(np.arange(11) / 2)]


def signals(*pairs):
    return [Signals(Tagging("", 0, 0), Match(*pair)) for pair in pairs]


def random_case(scale):
    rng = np.random.default_rng(0)
    return rng.integers(len(scale), size=200), signals(*rng.random((200, 2)))


def test_the_formula():
    assert score([0.5, 1], signals((0.2, 0.75), (1, 0)), PAPER) == pytest.approx([0.26, 0.5])


@pytest.mark.parametrize("scale", SCALES)
def test_at_1_0_0_the_grades_are_the_networks(scale):
    levels, found = random_case(scale)
    assert adjust(levels, found, (1, 0, 0), scale).tolist() == levels.tolist()


def test_the_papers_values_make_a_reversed_answer_contradictory():
    levels = adjust([4, 2, 4], signals((1, 0), (1, 0), (1, 1)), PAPER, FIVE)
    assert [FIVE.names[level] for level in levels] == ["contradictory", "contradictory", "correct"]


@pytest.mark.parametrize("ways", [3, 5])
def test_gamma_neither_raises_a_grade_nor_pushes_it_below_contradictory(ways):
    scale = Scale.named(SEMEVAL[ways])
    levels, found = random_case(scale)
    without, punished = (adjust(levels, found, (0.7, 0.2, gamma), scale) for gamma in (0, 1e6))
    assert punished.tolist() == np.minimum(without, scale.contradictory).tolist()


def test_a_scale_with_no_contradictory_level_has_no_floor():
    assert adjust([2], signals((1, 0)), (1, 0, 5), Scale.points([0, 1, 2])).tolist() == [0]


@pytest.mark.parametrize("scale", SCALES)
def test_scores_take_the_nearest_level(scale):
    scores = np.random.default_rng(0).uniform(-0.5, 1.5, 200)
    nearest = abs(scores[:, None] - np.array(scale.positions)).argmin(1)
    assert cut(scores, even_cut_points(scale)).tolist() == nearest.tolist()


def test_a_score_on_a_cut_point_takes_the_higher_level():
    assert cut([0.5, 0.7 - 0.2, 0.4999], [0.5]).tolist() == [1, 1, 0]


def test_many_coefficients_at_once_equal_one_at_a_time():
    levels, found = random_case(FIVE)
    rows = np.random.default_rng(1).random((7, 3))
    assert adjust(levels, found, rows, FIVE).tolist() == [
        adjust(levels, found, r, FIVE).tolist() for r in rows
    ]
