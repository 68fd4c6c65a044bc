import numpy as np
import pytest

from gradetune.config.schema import SearchConfig
from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.data.splits import TrainingData
from gradetune.errors import InputError
from gradetune.signals import nssc
from gradetune.signals.concepts import Match
from gradetune.signals.reading import Signals
from gradetune.signals.tagger import Tagging
from gradetune.training.validation import FOLDS, Validation
from tiny import SCALE

NETWORK_ALONE = (1.0, 0.0, 0.0)
CANDIDATES = (NETWORK_ALONE, *map(tuple, np.random.default_rng(0).uniform(size=(127, 3)).tolist()))


def validation_of(levels, questions=20, **settings):
    """Question 0 is seen in training, and the others are not."""
    answers = [
        Answer("", "", "", SCALE.names[level], question_id=str(n % questions))
        for n, level in enumerate(levels)
    ]
    return Validation(TrainingData(SCALE, answers[:1], answers), SearchConfig(**settings))


def signals_of(coverage, consistency):
    return [Signals(Tagging("", 0, 0), Match(*pair)) for pair in zip(coverage, consistency, strict=True)]


def noise(seed, answers=100):
    random = np.random.default_rng(seed)
    signals = signals_of(*random.uniform(size=(2, answers)))
    return random.integers(5, size=answers), random.normal(size=(answers, 5)), signals


def test_on_pure_noise_the_inner_search_does_not_flatter():
    reported, best_in_sample = [], []
    for levels, logits, signals in map(noise, range(40)):
        reported.append(validation_of(levels).fit(1, logits, signals, CANDIDATES)[0].value)
        best_in_sample.append(
            (nssc.adjust(logits.argmax(1), signals, CANDIDATES, SCALE) == levels).mean(1).max()
        )
    assert np.mean(reported) == pytest.approx(0.2, abs=0.02)
    assert np.mean(best_in_sample) > 0.26


def test_a_folds_own_grades_have_no_say_in_its_predictions():
    levels, logits, signals = noise(0)
    own = validation_of(levels).blocks % FOLDS == 0
    first, second = (
        validation_of(np.where(own, wanted, levels)).fit(1, logits, signals, CANDIDATES)[0]
        for wanted in nssc.adjust(logits.argmax(1), signals, CANDIDATES[1:3], SCALE)
    )
    assert first.coefficients != second.coefficients
    assert np.array(first.predictions)[own].tolist() == np.array(second.predictions)[own].tolist()


@pytest.mark.parametrize(("metric", "good"), [("accuracy", 0.8), ("qwk", 0.9), ("mae", -0.2)])
def test_informative_signals_move_the_coefficients(metric, good):
    levels, logits, _ = noise(0)
    signals = signals_of(levels / 4, np.ones(100))
    fit, metrics = validation_of(levels, metric=metric).fit(1, logits, signals, CANDIDATES)
    alpha, beta, _ = fit.coefficients
    assert alpha < 0.2 and beta > 0.8
    assert np.sign(good) * fit.value > good and metrics[f"validation.{metric}"] == fit.value


def test_a_lead_on_one_question_does_not_move_them():
    levels = np.arange(100) % 5
    guessed = np.where(np.arange(100) == 0, 4, levels)
    candidates = (NETWORK_ALONE, (0.0, 1.0, 0.0))
    fit, _ = validation_of(levels).fit(
        1, np.eye(5)[guessed], signals_of(levels / 4, np.ones(100)), candidates
    )
    assert (fit.coefficients, fit.value) == (NETWORK_ALONE, 0.99)


@pytest.mark.parametrize(("part", "value"), [("both", 0.25), ("answers", 1.0), ("questions", 0.0)])
def test_the_objective_is_taken_on_the_chosen_part(part, value):
    validation = validation_of([4, 1, 1, 1] * 5, questions=4, validation=part)
    fit, metrics = validation.fit(1, np.eye(5)[[4] * 20], signals_of([1] * 20, [1] * 20), [NETWORK_ALONE])
    assert fit.value == value
    assert (metrics["validation_answers.accuracy"], metrics["validation_questions.accuracy"]) == (1, 0)


def test_an_overconfident_network_is_cooled():
    levels, logits, signals = noise(0)
    calibration = validation_of(levels).fit(1, 5 * logits, signals, [NETWORK_ALONE])[0].calibration
    assert calibration.temperature > 10 and calibration.least_confidence(0.9) == float("inf")


def test_qwk_on_a_single_grade_is_refused():
    with pytest.raises(InputError, match="QWK is undefined"):
        validation_of([4] * 10, metric="qwk")


def test_cut_points_spread_grades_that_crowd_toward_the_mean():
    scale, random = Scale.points(range(6)), np.random.default_rng(0)
    answers = [Answer("", "", "", str(random.integers(6)), question_id=str(n % 25)) for n in range(2000)]
    data, signals = TrainingData(scale, [], answers), signals_of(*np.ones((2, 2000)))
    seen = np.array([int(a.grade) for a in answers]) + random.normal(0, 2, len(answers))
    logits = -((seen[:, None] - np.arange(6)) ** 2) / 8

    def fitted(metric):
        return Validation(data, SearchConfig(metric=metric, cut_points=True)).fit(
            1, logits, signals, [(1, 0, 0)]
        )

    (for_qwk, spread), (for_rmse, nearest) = fitted("qwk"), fitted("rmse")
    assert for_rmse.cut_points == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9]) and for_qwk.cut_points[0] > 0.15
    assert spread["validation.qwk"] > nearest["validation.qwk"] + 0.02


def test_crowded_grades_on_new_questions_do_not_spoil_those_on_known_ones():
    scale, random = Scale.points(range(11)), np.random.default_rng(0)
    levels, is_new = random.binomial(10, 0.5, 2000), np.arange(2000) % 2 == 1
    answers = [Answer("", "", "", str(level), question_id=str(n % 25)) for n, level in enumerate(levels)]
    config = SearchConfig(metric="qwk", cut_points=True)
    logits = np.where(is_new[:, None], np.log1p(np.bincount(levels, minlength=11)), 9 * np.eye(11)[levels])
    fit, metrics = Validation(TrainingData(scale, [], answers), config, is_new).fit(
        1, logits, signals_of(levels / 10, np.ones(2000)), CANDIDATES
    )
    assert fit.cut_points == pytest.approx(nssc.even_cut_points(scale)) and fit.coefficients == NETWORK_ALONE
    assert metrics["validation_answers.rmse"] == 0
