import pytest

from gradetune.config.loading import parse_config
from gradetune.config.search import Dimension
from gradetune.errors import InputError


def test_a_list_is_choices():
    assert Dimension.model_validate([1, "two", None]).choices == (1, "two", None)


def test_bounds_keep_their_types():
    assert repr(Dimension(low=1, high=8).bounds) == "(1, 8)"
    assert repr(Dimension(low=0.1, high=0.3, step=0.2).bounds) == "(0.1, 0.3)"


@pytest.mark.parametrize(
    ("dimension", "message"),
    [
        ({}, "exactly one"),
        ({"low": 0, "high": 1, "choices": [1]}, "exactly one"),
        ({"low": 0}, "both low and high"),
        ({"low": 1, "high": 1}, "low below high"),
        ({"low": 0, "high": 1, "log": True}, "low above 0"),
        ({"low": 1, "high": 9, "log": True, "step": 2}, "no step"),
        ({"low": 0, "high": 1, "step": 2}, "wider than the range"),
        ({"quantiles": 4, "log": True}, "belong to a range"),
        ([], "at least 1"),
    ],
)
def test_a_bad_dimension_is_named(dimension, message):
    with pytest.raises(InputError, match=rf"search\.space\.loss\.tau.*{message}"):
        parse_config({"search.space": {"loss.tau": dimension}})
