"""The one rule: which candidate leads, which join it, and with what weights."""

import numpy as np
import pytest
from scipy.special import log_softmax

from gradetune.fitting.selection import (
    Candidate,
    HeldOutAnswers,
    Limits,
    earns_its_cost,
    fit_weights,
    lead,
    select,
)
from gradetune.grader.blend import Blend

ROWS = 2000
MOST = {"stack": 1, "features": 1, "network": 3}


def held_out(random, rows=ROWS, questions=25):
    row = np.arange(rows)
    return HeldOutAnswers(
        random.integers(0, 3, rows), row % 2, row * questions // rows, row, np.full(rows, True)
    )


def noisy(levels, noise, random):
    """Calibrated logits from a noisy look at the truth."""
    return log_softmax((np.eye(3)[levels] + noise * random.normal(size=(len(levels), 3))) / noise**2, axis=1)


def test_a_gain_must_exceed_the_noise_the_luck_of_many_rivals_and_its_cost():
    own, before = held_out(np.random.default_rng(0), 1000), np.ones(1000)
    by_question = np.resize([0.1, -0.1], 25)[own.questions]
    assert earns_its_cost(before, before - 0.04 + by_question, own, (0, 0))
    assert not earns_its_cost(before, before - 0.02 + by_question, own, (0, 0))
    assert earns_its_cost(before, before - 0.02 + np.resize([0.1, -0.1], 1000), own, (0, 0))
    assert not earns_its_cost(before, before - 0.04 + by_question, own, (0, 0), rivals=20)
    assert earns_its_cost(before, before - 0.015, own, (0.1, 0.2))
    assert not earns_its_cost(before, before - 0.015, own, (0.1, 0.4))
    assert not earns_its_cost(before[:1], before[:1] - 1, own.first(1), (0, 0))


@pytest.mark.parametrize("seed", range(3))
def test_a_slower_lead_must_earn_its_time_or_flag_clearly_more(seed):
    own = held_out(random := np.random.default_rng(seed))
    plain, better = noisy(own.levels, 0.9, random), noisy(own.levels, 0.6, random)
    fast = Candidate("fast", "stack", 0.9, plain, 0.0, missed_by_flags=0.2)

    def leader(logits, missed, *others):
        return lead([Candidate("slow", "stack", 0.1, logits, 0.1, missed), fast, *others], own).name

    assert (leader(better, 0.2), leader(plain, 0.2), leader(plain, 0.18)) == ("slow", "fast", "fast")
    assert (leader(plain, 0.1), leader(noisy(own.levels, 2, random), 0.1)) == ("slow", "fast")
    assert leader(better[:600], 0.2) == "slow"  # it had time to encode only some
    assert leader(plain, 0.2, Candidate("network", "network", 1.0, better)) == "fast"


def test_without_cross_validation_the_first_of_the_best_on_validation_leads_and_never_the_users_columns():
    merits = {"a": 0.5, "b": 0.7, "c": 0.7}
    candidates = [Candidate("own", "features", 0.9), *(Candidate(n, "network", m) for n, m in merits.items())]
    assert lead(candidates).name == "b"


@pytest.mark.parametrize("seed", range(3))
def test_a_candidate_joins_for_what_it_adds_within_the_limits(seed):
    own = held_out(random := np.random.default_rng(seed))
    first = noisy(own.levels, 0.8, random)
    candidates = [
        Candidate("stack", "stack", 0, first, 0.01),
        Candidate("copy", "network", 1, first[:800], 0.01),
        Candidate("noise", "network", 0, random.normal(size=(800, 3)), 0.01),
        Candidate("weak", "network", 0, noisy(own.levels[:800], 1.0, random), 0.01),
        Candidate("strong", "network", 0, noisy(own.levels[:800], 0.7, random), 0.05),
        Candidate("lost", "network", 0, noisy(own.levels[:800], 0.3, random), can_join=False),
    ]

    def joined(seconds=1.0, **most):
        return select(candidates, own, Limits(MOST | most, seconds)).names[1:]

    assert (joined(), joined(0.05), joined(0.01), joined(network=1)) == (
        ["strong", "weak"],
        ["weak"],
        [],
        ["strong"],
    )


def test_weights_follow_which_member_is_good_on_known_and_on_new_questions():
    own = held_out(random := np.random.default_rng(0), 4000)
    useless, is_new = random.normal(size=(2, 4000, 3)), own.is_new[:, None]
    first = np.where(is_new, useless[0], noisy(own.levels, 0.8, random))
    second = np.where(is_new, noisy(own.levels, 0.8, random), useless[1])
    np.testing.assert_allclose(
        fit_weights(np.array([first, second]), own.levels, own.is_new), np.eye(2), atol=0.12
    )


def test_an_update_keeps_its_members_and_moves_their_weights_by_as_much_as_the_answers_tell():
    def weight_of_the_useless(rows):
        own = held_out(random := np.random.default_rng(0), rows)
        candidates = [
            Candidate("good", "stack", logits=noisy(own.levels, 0.8, random)),
            Candidate("useless", "network", logits=random.normal(size=(rows, 3))),
        ]
        even = {"good": 0.5, "useless": 0.5}
        return select(candidates, own, Limits({}), Blend(known=even, new=even)).known["useless"]

    assert weight_of_the_useless(20) > 0.35 > 0.1 > weight_of_the_useless(4000)
