"""What a sweep starts, and when, with the test in Tune's place."""

from itertools import count

import pytest

from gradetune.cluster.layout import Capacity, Nodes
from gradetune.sweeps import ledger
from gradetune.sweeps.record import Run
from gradetune.sweeps.searcher import SweepSearcher
from scaled import small_gpus
from staged_sweeps import begun_sweep, finish

SMALL, MEDIUM, LARGE = range(3)


class Tune:
    def __init__(self, folder, gpus, sweep, base=None):
        capacity, base = Capacity([Nodes(2, 0), Nodes(4 * gpus, gpus)]), base or {}
        self.sweep = begun_sweep(folder, sweep, {"cluster.hardware": small_gpus(folder)} | base, capacity)
        self.searcher, self.running, self.ids = SweepSearcher(self.sweep, capacity), {}, map(str, count())

    def start(self):
        """All that may start now."""
        started = []
        while isinstance(config := self.searcher.suggest(trial := next(self.ids)), dict):
            job = config["task"].job
            run = next(run for run in self.sweep.runs() if self.sweep.run_folder(run) == job.study)
            self.searcher.on_start(trial)
            self.running[trial] = run, job
            started.append((*run[:2], job.config.cluster.workers))
        self.finished = config == SweepSearcher.FINISHED
        return started

    def end(self, *runs):
        for trial, (run, job) in list(self.running.items()):
            if run[:2] in runs or not runs:
                finish(self.sweep.study(run), job)
                self.searcher.on_trial_complete(trial, {"done": True})
                del self.running[trial]


def test_the_wide_trial_goes_first_and_is_not_starved_by_narrow_ones(tmp_path):
    tune = Tune(tmp_path, 3, {"seeds": [0, 1]})
    assert tune.start() == [(LARGE, 0, 2), (SMALL, 0, 1)]
    tune.end((LARGE, 0))
    assert tune.start() == [(MEDIUM, 0, 1)]  # a GPU stays idle for the next wide one
    tune.end((SMALL, 0))
    assert tune.start() == [(LARGE, 1, 2)]
    tune.end()
    assert tune.start() == [(SMALL, 1, 1), (MEDIUM, 1, 1)]
    tune.end()
    assert tune.start() == [] and tune.finished


def test_a_search_waits_for_the_size_below_and_seeds_for_their_search(tmp_path):
    tune = Tune(
        tmp_path, 4, {"seeds": [0]}, {"search": {"trials": 2, "space": {"loss.tau": [0.1, 0.2, 0.3]}}}
    )
    assert tune.start() == [(SMALL, None, 1)] * 2
    tune.end()
    assert tune.start() == [(MEDIUM, None, 1)] * 2 + [(SMALL, 0, 1)]
    tune.end()
    assert tune.start() == [(LARGE, None, 2)] * 2


def test_concurrency_caps_the_trials_of_all_runs(tmp_path):
    assert len(Tune(tmp_path, 8, {"concurrency": 2}).start()) == 2


def test_a_run_starts_only_if_the_budget_covers_it_by_the_plan_and_later_by_what_its_like_cost(
    tmp_path, monkeypatch
):
    now = [0.0]
    monkeypatch.setattr(ledger, "monotonic", lambda: now[0])
    tune = Tune(tmp_path, 8, {"seeds": [0, 1, 2]})
    small, large = (tune.searcher.ledger.planned(Run(cell, 0)) for cell in (SMALL, LARGE))
    assert large > 7 * small > 0

    def budget(hours):
        settings = tune.sweep.description.settings.model_copy(update={"gpu_hours": hours})
        tune.sweep.description = tune.sweep.description.model_copy(update={"settings": settings})

    budget(2.5 * small)
    assert tune.start() == [(SMALL, 0, 1), (MEDIUM, 0, 1)]
    now[0] += 3600
    tune.end()
    assert tune.searcher.ledger.total().gpu_hours == pytest.approx(2)
    budget(3.5)
    assert tune.start() == [(LARGE, 0, 2), (LARGE, 1, 2), (SMALL, 1, 1), (LARGE, 2, 2)]
    now[0] += 600
    tune.end()
    assert tune.start() == [] and tune.finished


def test_no_narrow_trial_takes_the_room_that_a_wide_one_waits_for_on_a_node(tmp_path, monkeypatch):
    waiting = {2}
    monkeypatch.setattr("gradetune.sweeps.searcher.waiting_for_a_node", lambda: waiting)
    monkeypatch.setattr("gradetune.sweeps.searcher._POLL_SECONDS", 0)
    tune = Tune(tmp_path, 4, {"seeds": [0]})
    assert tune.start() == [(LARGE, 0, 2)]
    waiting.clear()
    assert tune.start() == [(SMALL, 0, 1), (MEDIUM, 0, 1)]
