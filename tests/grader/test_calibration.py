import numpy as np
import pytest

from gradetune.modeling.calibration import Calibration, accuracy_above, fit_temperature, probabilities


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_the_temperature_that_made_the_data_is_found(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(scale=3, size=(5000, 5))
    levels = (logits / temperature + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits, levels) == pytest.approx(temperature, rel=0.05)


def test_probabilities_of_huge_logits():
    logits = np.array([[1e4, 1e4 + 2 * np.log(3)]])
    assert probabilities(logits, 2) == pytest.approx(np.array([[0.25, 0.75]]))


def test_answers_cleared_from_review_reach_the_target_on_fresh_data():
    random = np.random.default_rng(0)
    confidence = random.uniform(size=(2, 20_000))
    right = random.uniform(size=confidence.shape) < confidence
    least = Calibration(accuracy_above=accuracy_above(confidence[0], right[0])).least_confidence(0.9)
    assert least == pytest.approx(0.8, abs=0.03)
    assert right[1][confidence[1] >= least].mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize(("answers", "least"), [(19, float("inf")), (20, 0.5)])
def test_a_few_right_answers_clear_nothing(answers, least):
    table = accuracy_above(np.linspace(0.5, 1, answers), np.ones(answers, dtype=bool))
    assert Calibration(accuracy_above=table).least_confidence(0.9) == least
