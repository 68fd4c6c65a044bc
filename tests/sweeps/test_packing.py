import random

from gradetune.sweeps.searcher import admits


def test_narrow_tasks_fill_gaps_but_leave_a_waiting_wide_one_its_room():
    assert admits(2 / 6, [4 / 6], waiting=[4 / 6])
    assert not admits(3 / 6, [4 / 6], waiting=[])
    assert not admits(1 / 8, [1 / 8] * 7, waiting=[4 / 8])


def test_nothing_is_oversubscribed_and_a_wide_task_waits_only_for_those_already_running():
    for seed in range(200):
        draw = random.Random(seed)
        gpus = draw.choice([3, 8, 16])
        wide = draw.randint(2, gpus) / gpus
        running = [[1 / gpus, draw.randint(1, 10)] for _ in range(gpus)]  # a share, and its time left
        for _ in range(10):
            running = [[share, left - 1] for share, left in running if left > 1]
            if admits(wide, [share for share, _ in running], []):
                break
            while admits(1 / gpus, [share for share, _ in running], [wide]):  # narrow ones never run out
                running.append([1 / gpus, 100])
            assert sum(share for share, _ in running) <= 1 + 1e-9, seed
        else:
            raise AssertionError(f"the wide task starved, with seed {seed}")
