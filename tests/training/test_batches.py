import random

import pytest

from gradetune.modeling.packing import Packer
from gradetune.modeling.prompt import Encoded
from gradetune.training.batches import epoch_batches, shard_batch

QUESTIONS = [f"q{row % 7}" for row in range(101)]


def inputs_of(count, questions):
    draw = random.Random(count)
    prefixes = [(question,) * (20 + 5 * question) for question in range(questions)]
    return [Encoded(draw.choice(prefixes), (row,) * draw.randint(2, 30)) for row in range(count)]


@pytest.mark.parametrize("group_size", [1, 4, 200])
def test_an_epoch_holds_each_row_once_in_full_batches(group_size):
    batches = epoch_batches(QUESTIONS, 16, group_size, 0, 1)
    assert sorted(row for batch in batches for row in batch) == list(range(101))
    assert [len(batch) for batch in batches] == [16] * 6 + [5]


def test_batches_follow_from_the_seed_and_the_epoch_alone():
    batches = epoch_batches(QUESTIONS, 16, 4, 3, 1)
    assert batches == epoch_batches([f"renamed {question[::-1]}" for question in QUESTIONS], 16, 4, 3, 1)
    assert batches != epoch_batches(QUESTIONS, 16, 4, 4, 1)
    assert batches != epoch_batches(QUESTIONS, 16, 4, 3, 2)


def test_a_group_is_answers_to_one_question():
    questions = [f"q{row % 8}" for row in range(64)]
    for group_size, grouped in ((4, True), (1, False)):
        batches = epoch_batches(questions, 4, group_size, 0, 1)
        assert all(len({questions[row] for row in batch}) == 1 for batch in batches) == grouped


@pytest.mark.parametrize("mode", ["shared", "packed", "padded"])
@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_each_row_runs_once_and_workers_run_equally_many_passes(mode, workers):
    packer = Packer(mode, causal=True)
    for count in (1, 2, 7, 31, 97):
        for budget in (1, 120, 10_000):
            inputs = inputs_of(count, questions=3)
            shares = shard_batch(inputs, packer, workers, budget)
            passes = [rows for own in shares for rows in own]
            assert sorted(row for rows in passes for row in rows) == list(range(count))
            assert len(shares) == workers and len({len(own) for own in shares}) == 1
            assert all(
                len(rows) == 1 or packer.tokens([inputs[r] for r in rows]) <= budget for rows in passes
            )


def test_one_question_still_occupies_every_worker():
    shares = shard_batch(inputs_of(16, questions=1), Packer("shared", causal=True), 4, 10_000)
    assert [[len(rows) for rows in own] for own in shares] == [[4]] * 4


def test_short_groups_do_not_put_whole_ones_astride_two_batches():
    questions = [str(row // 36) for row in range(36 * 40)]  # four groups of 8 and one of 4 each
    batches = epoch_batches(questions, 16, 8, 0, 1)
    prefixes = [len({questions[row] for row in batch}) for batch in batches]
    assert sum(prefixes) <= 5 * 40
    assert max(prefixes[: len(batches) // 2]) == 4  # the short groups do not all come last


def test_mixed_groups_each_span_the_grades():
    questions, levels = [str(row // 32) for row in range(96)], [0, 1, 2, 2] * 24
    for seed in range(5):
        groups = epoch_batches(questions, 4, 4, seed, 1, levels)
        assert sorted(row for group in groups for row in group) == list(range(96))
        assert all(sorted(levels[row] for row in group) == [0, 1, 2, 2] for group in groups)
        assert all(len({questions[row] for row in group}) == 1 for group in groups)
        assert groups != epoch_batches(questions, 4, 4, seed, 2, levels)
    assert any(len({levels[row] for row in group}) < 3 for group in epoch_batches(questions, 4, 4, 0, 1))
