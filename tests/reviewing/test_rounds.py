"""The rounds and their audit, on made-up sheets and with no files."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax

from gradetune.data.scale import Scale
from gradetune.reviewing.audit import RISK, most_errors, risk_of
from gradetune.reviewing.learning import Corrector
from gradetune.reviewing.rounds import AUDIT, TEACHES, Review, Standing, next_round, proved_accuracy


def sheet(seed, rows=240, accuracy=0.97, confidence=0.97, questions=4, is_new=False):
    """The states tell nothing, so the grader stays as right as it is."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=rows)
    given = np.where(rng.permutation(rows) < round(accuracy * rows), truth, 1 - truth)
    prior = np.where(np.eye(2)[given], confidence, 1 - confidence)
    words, states = csr_array(np.eye(rows, dtype=np.float32)), np.zeros((rows, 0))
    corrector = Corrector(prior, np.full(rows, is_new), np.arange(rows) % questions, words, states)
    errors, rest = (
        abs(np.arange(2) - truth[:, None]).astype(float),
        (np.ones(rows, int), np.zeros(rows), seed),
    )
    return Review(
        corrector, Scale.points([0, 1]), np.arange(rows), np.full(rows, -1), errors, [""] * rows, *rest
    ), truth


def begun(rows):
    return Standing(0, [""] * rows, np.full(rows, -1), np.zeros(rows, bool), 0)


def finished(review, truth, target=0.9):
    standing = next_round(review, begun(len(truth)), target)
    while (due := np.array([*map(bool, standing.due)])).any():
        review = replace(review, levels=np.where(due, truth, review.levels))
        standing = next_round(review, standing, target)
        assert standing.round <= 7
    return review, standing


@pytest.mark.parametrize(("rows", "drawn", "attempt"), [(40, 12, 1), (60, 29, 1), (60, 45, 2), (25, 25, 1)])
def test_the_bound_fails_no_more_often_than_its_risk_and_is_the_tightest_that_does(rows, drawn, attempt):
    bounds = np.array([most_errors(rows, drawn, wrong, attempt) for wrong in range(drawn + 1)])
    for errors in range(rows + 1):
        ways = [comb(errors, wrong) * comb(rows - errors, drawn - wrong) for wrong in range(drawn + 1)]
        chances = np.array(ways, float) / comb(rows, drawn)
        assert chances[bounds < errors].sum() <= risk_of(attempt)
        assert errors not in bounds or chances[bounds <= errors].sum() > risk_of(attempt)
    assert sum(map(risk_of, range(1, 50))) <= RISK + 1e-12


def test_a_good_grader_keeps_most_rows_and_a_poor_one_none():
    review, standing = finished(*sheet(0, 400))
    assert review.is_open.mean() > 0.5 and proved_accuracy(review, standing) >= 0.9
    assert not finished(*sheet(0, accuracy=0.7, confidence=0.7))[0].is_open.any()


def test_a_grader_that_is_sure_but_just_short_of_the_target_seldom_gets_a_false_claim():
    false, attempts = 0, []
    for seed in range(40):
        review, truth = sheet(seed, 150, accuracy=0.89, confidence=0.99)
        review, standing = finished(review, truth)
        attempts.append(standing.attempt)
        right = (standing.audited == truth)[review.is_open]
        false += bool(len(right) and right.mean() < proved_accuracy(review, standing))
    assert false <= 3 and min(attempts) >= 1


def test_a_second_audit_is_sized_by_the_errors_that_the_first_found():
    ends = [finished(*sheet(seed, 1500, accuracy=0.95, confidence=0.999)) for seed in range(6)]
    assert any(review.is_open.any() for review, standing in ends if standing.attempt == 2)


def test_half_an_audit_proves_nothing_and_running_again_draws_no_other():
    review, truth = sheet(1, 400, accuracy=1)
    standing = next_round(review, begun(400)._replace(round=1), 0.9)
    drawn = np.flatnonzero(np.array(standing.due) == AUDIT)
    levels = np.where(np.isin(np.arange(400), drawn[1:]), truth, -1)
    again = next_round(replace(review, levels=levels), standing, 0.9)
    assert proved_accuracy(replace(review, levels=levels), again) == 0
    assert (again.round, again.attempt) == (standing.round, 1)
    assert np.flatnonzero(again.due).tolist() == [drawn[0]]


def test_the_first_picks_are_ten_of_each_new_question_and_neither_junk_nor_copies():
    review, _ = sheet(2, 200, questions=2, is_new=True)
    copies = np.where(np.arange(200) < 80, np.arange(200) % 2, np.arange(200))
    review = replace(review, copies=copies, must_see=["" if row < 150 else "flagged" for row in range(200)])
    due = next_round(review, begun(200), 0.9).due
    picks = np.flatnonzero(due)
    assert {*due} == {"", TEACHES} and np.bincount(picks % 2).tolist() == [10, 10]
    assert picks.max() < 150 and len({*copies[picks]}) == len(picks)


def test_picks_cover_the_kinds_of_answer_teach_at_once_and_stand_beside_their_like():
    rng = np.random.default_rng(0)
    kinds = rng.integers(6, size=120)
    states, truth = rng.normal(size=(6, 30))[kinds] + 0.3 * rng.normal(size=(120, 30)), kinds % 3
    prior, rows = softmax(0.2 * rng.normal(size=(120, 3)), axis=1), np.arange(120)
    corrector = Corrector(prior, rows >= 0, rows * 0, csr_array(np.eye(120, dtype=np.float32)), states)
    picks = np.array(corrector.most_telling(rows, rows[:0], 6))
    assert len({*kinds[picks]}) == 6
    assert (
        np.mean(corrector.chances(picks, truth[picks]).argmax(1) == truth)
        > 0.9
        > 0.5
        > np.mean(prior.argmax(1) == truth)
    )
    assert np.count_nonzero(np.diff(kinds[corrector.side_by_side(rows)])) == 5
