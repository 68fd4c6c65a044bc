import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.answers import Answer
from gradetune.data.scale import SEMEVAL, Scale, infer_scale
from gradetune.errors import InputError


def graded(grades):
    return [Answer("Q", "R", "A", grade, origin=f"row {row}") for row, grade in enumerate(grades, start=2)]


@pytest.mark.parametrize(
    ("grades", "settings", "names", "levels"),
    [
        (["Correct", "Partially correct", "Non-Domain", "irrelevant"], {}, SEMEVAL[5], [4, 3, 0, 1]),
        (["correct", "contradictory", "incorrect"], {}, SEMEVAL[3], [2, 1, 0]),
        (["correct", "INCORRECT"], {}, SEMEVAL[2], [1, 0]),
        (["correct", "incorrect"], {"ways": 3}, SEMEVAL[3], [2, 0]),
        (
            ["10", "2", "２．０", "2.0", "1,5", "-1", "-0", "1.5E+00"],
            {},
            ("-1", "0", "1.5", "2", "10"),
            [4, 3, 3, 3, 2, 0, 1, 2],
        ),
        (["b-", "B", "B+"], {"levels": ["B-", "B", "B+"]}, ("B-", "B", "B+"), [0, 1, 2]),
        (["Very good"], {"levels": ["poor", "very_good"]}, ("poor", "very_good"), [1]),
        (["0.15", "0.14"], {"levels": [0.1, 0.2, 5]}, ("0.1", "0.2", "5"), [1, 0]),
    ],
)
def test_scales(grades, settings, names, levels):
    scale = infer_scale(graded(grades), DataConfig(**settings))
    assert (scale.names, [scale.level(answer) for answer in graded(grades)]) == (names, levels)


def test_eleven_scores_are_kept_and_of_more_those_that_matter_most():
    squares = [str(n * n) for n in range(11)]
    assert infer_scale(graded(squares), DataConfig()).names == tuple(squares)
    answers = graded([*squares, *squares, "37"])
    scale = infer_scale(answers, DataConfig())
    assert scale.names == tuple(squares)
    assert (scale.level(answers[-1]), scale.value(answers[-1])) == (6, 37)
    continuous = graded([str(n / 2) for n in range(201)])
    assert infer_scale(continuous, DataConfig()).values == tuple(range(0, 101, 10))


def test_positions_follow_the_points():
    assert Scale.points([1, 2, 5]).positions == (0, 0.25, 1)


def test_the_contradictory_level():
    assert [Scale.named(SEMEVAL[ways]).contradictory for ways in (5, 3, 2)] == [2, 1, None]


@pytest.mark.parametrize(
    ("grades", "settings", "message"),
    [
        (["correct", "irelevant"], {}, "row 3: .*Did you mean 'irrelevant'"),
        (["correct", None], {}, "row 3: the answer has no grade"),
        (["correct", "incorrect", "irrelevant"], {}, "row 4: .*data.levels.*data.ways=3"),
        (["correct", "incorrect"], {"ways": 5}, "row 3: .*data.ways=3"),
        (["good", "poor"], {}, "order of the grades good, poor is not known"),
        (["1", "2", "nan"], {}, "row 4: the grade 'nan'"),
        (["1", "2", "1,500"], {}, "row 4: the grade '1,500'"),
        (["1", "1.0"], {}, "Every score is 1"),
        (["1", "3"], {"levels": [0, 1, 2]}, "row 3: the score 3 is outside"),
        (["1"], {"levels": [2, 1, 0]}, "must rise"),
        (["a"], {"levels": ["a", "A"]}, "each grade once"),
    ],
)
def test_refusals(grades, settings, message):
    with pytest.raises(InputError, match=message):
        infer_scale(graded(grades), DataConfig(**settings))
