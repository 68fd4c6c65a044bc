"""Which stack wins, and which networks join it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from graders import world
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.splits import TrainingData
from gradetune.evaluation.metrics import Labels
from gradetune.modeling.calibration import Calibration
from gradetune.training.records import Fit, Trial
from gradetune.tuning.averaging import choose_partners, fit_weights
from gradetune.tuning.selection import best_stack, earns_its_cost
from tiny import tiny_config, tiny_job

FIT = Fit(epoch=1, value=0.5, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
SIZES = [40] * 25


def test_a_gain_must_exceed_the_noise_the_luck_of_many_rivals_and_its_cost():
    before, wobble = np.ones(25), np.resize([0.1, -0.1], 25)
    assert earns_its_cost(before, before - 0.04 + wobble, SIZES, (0, 0))
    assert not earns_its_cost(before, before - 0.02 + wobble, SIZES, (0, 0))
    assert not earns_its_cost(before, before - 0.04 + wobble, SIZES, (0, 0), rivals=20)
    assert earns_its_cost(before, before - 0.015, SIZES, (0.1, 0.2))
    assert not earns_its_cost(before, before - 0.015, SIZES, (0.1, 0.4))
    assert not earns_its_cost([1, 1], [0, 0], [40, 0], (0, 0))


def stack(number, seconds, *losses, state="complete", missed=None):
    rounds = tuple(tuple((40, loss) for _ in SIZES) for loss in losses)
    fit = FIT.model_copy(update={"fold_losses": rounds, "value": -number, "missed_by_flags": missed})
    return Trial(number=number, params={"method": "stack"}, state=state, best=fit, grading_seconds=seconds)


def test_the_slower_stack_wins_only_if_fresh_folds_confirm_its_lead():
    fast = stack(0, 0, 1, 1)
    assert best_stack([fast, stack(1, 0.1, 0.8, 0.8)]).number == 1
    for rival in (stack(1, 0.1, 0.8, 1.0), stack(1, 0.1, 1, 1), stack(1, 0.1, 0.8, 0.8, state="failed")):
        assert best_stack([fast, rival]) == fast
    assert best_stack([fast, stack(1, 0.3, 0.79, 0.79), stack(2, 0.1, 0.8, 0.8)]).number == 2


def test_a_stack_whose_flags_catch_clearly_more_need_only_grade_no_worse():
    fast = stack(0, 0, 1, 1, missed=0.2)
    assert best_stack([fast, stack(1, 0.1, 1, 1, missed=0.1)]).number == 1
    for rival in (stack(1, 0.1, 1, 1, missed=0.18), stack(1, 0.1, 1, 1.1, missed=0.1), stack(1, 0.1, 1, 1)):
        assert best_stack([fast, rival]) == fast


def noisy(levels, noise, random):
    """Calibrated logits from a noisy look at the truth."""
    noise = np.broadcast_to(noise, len(levels))[:, None]
    return log_softmax((np.eye(3)[levels] + noise * random.normal(size=(len(levels), 3))) / noise**2, axis=1)


def test_weights_follow_which_member_is_good_on_known_and_on_new_questions():
    random = np.random.default_rng(0)
    levels, is_new = random.integers(0, 3, 4000), np.arange(4000) % 2
    useless = random.normal(size=(2, 4000, 3))
    first = np.where(is_new[:, None], useless[0], noisy(levels, 0.8, random))
    second = np.where(is_new[:, None], noisy(levels, 0.8, random), useless[1])
    np.testing.assert_allclose(fit_weights(np.array([first, second]), levels, is_new), np.eye(2), atol=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_a_network_joins_for_what_it_adds_and_only_if_there_is_time_to_grade_with_it(seed, tmp_path):
    answers, scale, random = (
        world(questions=20, each=40),
        Scale.named(SEMEVAL[3]),
        np.random.default_rng(seed),
    )
    data = TrainingData(scale, answers[:400:40], answers)
    job, levels = (
        tiny_job(tiny_config("bert", {"search.average": 3}), tmp_path, data),
        Labels.of(answers, scale).levels,
    )

    def trial(number, logits, seconds=0.01):
        return Trial(number=number, best=FIT.model_copy(update={"logits": logits}), grading_seconds=seconds)

    own = noisy(levels, 0.8, random)
    networks = [trial(1, own), trial(2, random.normal(size=own.shape)), trial(3, noisy(levels, 1.0, random))]
    networks.append(trial(4, noisy(levels, 0.7, random), seconds=0.05))

    def chosen(job, most_seconds):
        return [partner.number for partner in choose_partners(job, trial(0, own), networks, most_seconds)]

    assert (chosen(job, 1), chosen(job, 0.05), chosen(job, 0.01)) == ([4, 3], [3], [])
    assert chosen(replace(job, config=tiny_config("bert")), 1) == [4]
