import logging
from types import SimpleNamespace

from gradetune.tuning import progress


def test_a_log_gets_one_line_a_minute_for_each_running_trial(monkeypatch, caplog):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    display = progress.ProgressDisplay()
    with caplog.at_level(logging.INFO, progress.log.name):
        for clock.now in range(130):
            for label in ("Trial 0", "Trial 1"):
                display._show_step(label, {"step": clock.now, "steps": 200, "loss": 1.0})
    assert caplog.messages == [f"Trial {n} is at step {step} of 200." for step in (61, 122) for n in (0, 1)]


def test_a_sweeps_stack_and_its_head_are_told_apart():
    run = SimpleNamespace(label="135M, seed 0", command="train")
    labels = [progress._label(run, SimpleNamespace(number=number)) for number in (0, 1)]
    assert labels == ["135M, seed 0", "135M, seed 0, trial 1"]
