"""Effects' intervals, on made-up scores whose truth is known."""

import numpy as np

from gradetune import Answer
from gradetune.evaluation.effects import Units, luck_of_the_best

ABOUT = {"member": "head", "setting": "loss.lambda", "value": 1, "against": 0}


def units_of(questions, each=10):
    answers = [Answer(f"q{q}", "r", f"a{n}") for q in range(questions) for n in range(each)] * 2
    return Units.of(answers, np.arange(len(answers)) >= len(answers) // 2)


def noise(units, draw, mean=1.0):
    """Answers to one question share most of it."""
    losses = (
        mean
        + draw.normal(0, 0.1, units.numbers.max() + 1)[units.numbers]
        + draw.normal(0, 0.05, len(units.numbers))
    )
    return units.tally(losses, draw.random(len(losses)) < 0.7)


def test_the_intervals_cover_a_true_effect_of_one_kind_of_question_95_times_in_100():
    units, draw, covered = units_of(20), np.random.default_rng(0), []
    for _ in range(200):
        tally = noise(units, draw)
        tally[:, 1, 0] -= 0.3 * tally[:, 1, 2]
        known, new = units.effects(tally, noise(units, draw), ABOUT)
        covered += [known.log_loss.low < 0 < known.log_loss.high, new.log_loss.low < -0.3 < new.log_loss.high]
    assert 0.92 < np.mean(covered) < 0.98


def test_the_best_of_equal_rivals_passes_for_a_gain_only_if_its_luck_is_ignored():
    units, draw, claims = units_of(30), np.random.default_rng(1), []
    for _ in range(40):
        rivals, control = np.array([noise(units, draw) for _ in range(60)]), noise(units, draw)
        objectives = rivals[..., 0].sum(2)
        best, luck = rivals[objectives.sum(1).argmin()], luck_of_the_best(objectives, rivals)
        claims.append(
            [next(units.effects(best, control, ABOUT, own)).log_loss.high < 0 for own in (None, luck)]
        )
    naive, allowing = np.sum(claims, axis=0)
    assert naive >= 8 and allowing <= 2


def test_few_questions_say_nothing_of_new_ones_and_few_answers_nothing_at_all():
    draw = np.random.default_rng(2)
    for units, kinds in (
        (units_of(3), ["known"]),
        (units_of(1, 4), []),
        (units_of(900, 1), ["known", "new"]),
    ):
        assert [e.questions for e in units.effects(noise(units, draw), noise(units, draw), ABOUT)] == kinds


def test_a_seeds_luck_that_all_questions_share_widens_the_interval():
    units, draw, claims = units_of(30), np.random.default_rng(3), []
    for _ in range(60):
        seeded, control = (
            np.array([noise(units, draw, draw.normal(1, 0.05)) for _ in range(3)]) for _ in range(2)
        )
        found = (
            next(units.effects(*pair, ABOUT))
            for pair in ((seeded.mean(0), control.mean(0)), (seeded, control))
        )
        claims.append([effect.log_loss.high < 0 for effect in found])
    averaged, allowing = np.sum(claims, axis=0)
    assert averaged >= 9 and allowing <= 5
