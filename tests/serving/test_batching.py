import random

import pytest

from gradetune.serving.batching import Waiting
from gradetune.serving.payload import Payload


def request(question, answers=1):
    return Payload([{"question": question, "student_answer": "a"}] * answers, {})


def test_a_batch_takes_whole_questions_in_the_order_that_they_came():
    waiting = Waiting(64)
    for number, question in enumerate("abcdabcda"):
        waiting.add(request(question), number)
    batches = [[number for _, number in waiting.take()] for _ in range(4)]
    assert batches == [[0, 4, 8], [1, 5], [2, 6], [3, 7]]
    assert not waiting


def test_a_busy_question_does_not_keep_another_waiting():
    waiting = Waiting(4)
    for number, question in enumerate("a" * 20 + "b"):
        waiting.add(request(question), number)
    assert [number for _, number in waiting.take()] == [0, 1, 2, 3]
    assert [number for _, number in waiting.take()] == [20, 4, 5, 6]


@pytest.mark.parametrize("seed", range(20))
def test_each_request_is_taken_once_in_a_batch_of_bounded_size(seed):
    draw, waiting, taken = random.Random(seed), Waiting(8), []
    for number in range(100):
        waiting.add(request(draw.choice(["a", "b", ["a list"], None]), draw.randint(0, 5)), number)
        while waiting and (draw.random() < 0.2 or number == 99):
            batch = waiting.take()
            assert batch
            assert sum(len(payload.records) for payload, _ in batch[:-1]) < 8
            taken += [number for _, number in batch]
    assert sorted(taken) == [*range(100)]
