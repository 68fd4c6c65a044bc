"""What a study runs next, on a made-up clock and with no Ray, data or model."""

import math
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import parse_config
from gradetune.data.answers import Answer
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.splits import TrainingData
from gradetune.evaluation.effects import Effect
from gradetune.members.base import DataSize, Speeds
from gradetune.modeling.calibration import Calibration
from gradetune.training.records import Epoch, Fit, Measured, Trial
from gradetune.tuning.placement import Placer
from gradetune.tuning.plan import answers_to_test, make_plan
from gradetune.tuning.scheduler import CLOSING_SECONDS, StudyState, next_task
from gradetune.tuning.simulation import minutes_for_a_model, simulate

SIZE = DataSize(answers=4000, validation=1000, made_up=800, tokens=30, question_tokens=0, to_test=1000)
SIZES = {"small": 1_000_000, "medium": 4_000_000, "large": 16_000_000, "network": 1_000_000}
SPEEDS = Speeds(24 * 30 * 4_000_000 / 0.04, SIZES)
"""The medium model takes 0.04 s an answer."""
FIT = Fit(epoch=1, value=0.5, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
STACKING = {"search.stack": True, "stack.models": ["medium", "small", "large"], "model.name": "network"}
STACKING |= {
    "search.first_trials": [{"loss.lambda": 0}],
    "search.space": {"loss.tau": [0.1, 0.2]},
    "train.epochs": 2,
}


def planned(minutes=None, tunes=True, **settings):
    return make_plan(
        parse_config(STACKING | {"search.total_minutes": minutes} | settings), SIZE, SPEEDS, tunes
    )


def short(task):
    if task.step != "trial":
        return task.step
    if task.member != "network":
        return "+" * (task.member == "second_stack") + task.model or {"stack": "n-grams"}.get(
            task.member, task.member
        )
    return "paper" if task.baseline else "drawn" if task.params is None else "first"


def run(plan, slowness=1.0, fails=(), state=None):
    """The tasks in their order, one at a time, on a machine that is so much slower than planned.

    A trial that would pass its time gives up after five seconds, and is shown in brackets.
    """
    state, tried = state or StudyState(seconds_left=plan.total_seconds), []
    while task := next_task(plan, state):
        tried.append(name := short(task))
        seconds, changes = 5.0, {}
        if task.step == "select":
            seconds, changes = 0, {"is_closed": True, "exported": [one.number for one in state.members]}
        elif task.step == "refit":
            seconds = 1.25 * state.trials[task.number].epochs[0].seconds
            changes = {"refitted": [*state.refitted, task.number]}
        elif task.step == "test":
            seconds = SIZE.to_test * sum(one.grading_seconds for one in state.members) + CLOSING_SECONDS / 2
            changes = {"is_tested": True}
        else:
            number, grading = len(state.trials), task.cost.grading * slowness
            own = {"number": number, "member": task.member, "baseline": task.baseline}
            own["params"] = {"loss.tau": number} if task.params is None else task.params
            work = task.cost.passes * slowness + 10
            if name in fails:
                trial = Trial(**own, state="failed", reason="broken")
            elif work + grading * SIZE.to_test > task.seconds_left:
                trial, tried[-1] = Trial(**own, state="pruned", reason="late"), f"({name})"
            else:
                seconds, epochs = work, [Epoch(number=1, losses={}, seconds=work)]
                trial = Trial(**own, state="complete", best=FIT, epochs=epochs, grading_seconds=grading)
                members = {one.member: one for one in state.members}
                members |= {} if trial.member == "network" in members else {trial.member: trial}
                changes = {"members": list(members.values())}
                changes |= {"base": number} if grading and trial.member == "stack" else {}
            changes["trials"] = [*state.trials, trial]
        state = replace(
            state, seconds=state.seconds + seconds, seconds_left=state.seconds_left - seconds, **changes
        )
    return tried, state


@pytest.mark.parametrize(
    ("minutes", "slowness", "expected"),
    [
        (0.1, 1, "n-grams select test"),
        (4, 1, "n-grams (medium) small (first) (drawn) select test"),
        (15, 1, "n-grams medium +small first select test"),
        (15, 4, "n-grams (medium) small (first) (drawn) select test"),
        (29, 1, "n-grams medium +small first paper select refit test"),
        (30, 1, "n-grams medium large +medium (first) (drawn) select test"),
        (30, 2, "n-grams medium +small first select test"),
        (60, 1, "n-grams medium large +medium first paper drawn drawn select refit test"),
    ],
)
def test_cheap_trials_come_first_and_the_rest_as_time_allows(minutes, slowness, expected):
    assert run(planned(minutes), slowness)[0] == expected.split()


@pytest.mark.parametrize("seed", range(40))
def test_whatever_the_budget_and_the_machine_it_ends_in_time_with_a_tested_grader(seed):
    draw = random.Random(seed)
    plan = planned(
        draw.uniform(1, 120), **{"search.refit": draw.random() < 0.7, "data.features": ["x"][: seed % 2]}
    )
    tried, state = run(
        plan, math.exp(draw.uniform(-2, 2)), draw.sample(["medium", "first", "paper", "drawn"], seed % 3)
    )
    assert (
        state.is_tested
        and state.seconds_left > 0
        and tried[: 1 + seed % 2] == ["n-grams", "features"][: 1 + seed % 2]
    )
    assert all(tried.count(name) == 1 for name in tried if name != "drawn")


def test_no_larger_model_follows_one_that_was_too_slow_and_failures_end_a_search_that_only_time_limits():
    tried, _ = run(planned(60), slowness=100, fails=("first", "paper", "drawn"))
    assert " ".join(tried) == "n-grams (medium) (small) first paper drawn drawn select test"
    assert run(planned(**{"search.trials": 7}), fails=("drawn",))[0].count("drawn") == 5


def test_without_a_stack_the_papers_setting_comes_first_and_runs_whatever_the_budget():
    alone = {"search.stack": False}
    assert run(planned(**alone, **{"search.trials": 3}))[0] == [
        "paper",
        "first",
        "drawn",
        "select",
        "refit",
        "test",
    ]
    assert run(planned(0.1, **alone))[0] == ["paper", "select", "test"]
    assert run(planned(**alone, **{"search.minutes": 8}))[0] == ["paper", "first", "select", "refit", "test"]
    assert run(planned(tunes=False, **alone, **{"search.trials": 1}))[0] == ["drawn", "select", "test"]
    assert run(planned(**alone, **{"search.trials": 2}), fails=("paper", "first"))[0] == ["paper", "first"]


def test_a_longer_budget_tries_again_what_the_shorter_one_cut_short():
    _, state = run(planned(4))
    again = replace(state, is_closed=False, is_tested=False, searched=len(state.trials), seconds_left=13 * 60)
    assert run(planned(16), state=again)[0][:3] == ["medium", "+small", "(first)"]


def test_a_stopped_trial_goes_on_first_and_the_last_steps_wait_for_what_runs():
    plan, (_, done) = planned(**{"search.trials": 2}), run(planned(**{"search.trials": 2}))
    stopped = [*done.trials[:-1], done.trials[-1].model_copy(update={"state": "running"})]
    state = StudyState(stopped, done.members)
    assert (next_task(plan, state).step, next_task(plan, state).number) == ("trial", 4)
    assert next_task(plan, replace(state, running=[("trial", 4)])) is None
    closed = StudyState(done.trials, done.members, is_closed=True, seconds_left=0)
    assert next_task(plan, closed).step == "refit"  # it kept no weights, so there is no other way
    assert next_task(plan, replace(closed, running=[("refit", 3)])) is None
    assert next_task(plan, replace(closed, exported=[3])).step == "test"


def test_the_printed_plan_is_what_runs_if_the_estimates_hold_and_fills_a_cluster():
    for minutes in (4, 15, 60):
        ran = [name for name in run(planned(minutes))[0] if name[0] != "(" and name != "select"]
        assert [short(one.task) for one in simulate(planned(minutes))][:3] == ran[:3]
        assert sum(one.seconds for one in simulate(planned(minutes))) <= 60 * minutes
    config = parse_config(STACKING | {"search.trials": 6})
    wide = simulate(make_plan(config, SIZE, SPEEDS, True, placer=Placer(config, Capacity([Nodes(8, 0)]))))
    starts = [one.start for one in wide if one.task.member == "network" and one.task.step == "trial"]
    assert [starts.count(start) for start in sorted(set(starts))] == [4, 2]
    assert min(starts) == pytest.approx(sum(one.seconds for one in wide if "stack" in one.task.member))


def test_it_needs_neither_ray_nor_torch():
    code = "import sys, gradetune.tuning.scheduler; print({'ray', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("seed", range(30))
def test_heads_follow_the_frozen_model_and_always_leave_time_for_their_effects(seed):
    minutes = random.Random(seed).uniform(4, 40)
    plan = planned(minutes, **{"head.trials": 384})
    steps = [(one.task.step, one.task.member) for one in simulate(plan)]
    rounds, first = steps.count(("heads", "head")), steps.index(("heads", "head"))
    assert steps[first - 1] == ("trial", "stack") and 1 <= rounds <= 12 and (rounds >= 7 or minutes < 20)
    assert steps[first + rounds :][:2] == [("effects", "head"), ("trial", "head")]
    assert sum(one.seconds for one in simulate(plan)) <= 60 * minutes * 1.1


def test_networks_start_from_the_best_head_in_pairs_and_its_loss_goes_first_only_if_it_helped():
    def networks(high):
        own = {"loss.lambda": 0.9, "loss.tau": 0.3, "tagger.thresholds": [0.4], "head.input_dropout": 0.2}
        change = {"difference": -0.01, "low": -0.02, "high": high}
        effect = Effect(
            member="head",
            setting="loss.lambda",
            value=0.9,
            against=0,
            questions="new",
            log_loss=change,
            accuracy=change,
        )
        found = Measured(trials=64, best=own, contrastive=own, effects=[effect])
        plan = make_plan(parse_config(STACKING | {"head.trials": 64}), SIZE, SPEEDS, True, measured=found)
        return [task.params for task in plan.trials if task.member == "network"][:2]

    pair = [
        {"loss.lambda": 0, "tagger.thresholds": [0.4]},
        {"loss.lambda": 0.9, "loss.tau": 0.3, "tagger.thresholds": [0.4]},
    ]
    assert networks(0.001) == pair and networks(-0.001) == pair[::-1]


def test_the_minutes_that_it_names_for_a_frozen_model_are_enough_and_not_far_too_many():
    minutes = minutes_for_a_model(planned(1))
    assert {"small", "medium"} & {*run(planned(minutes))[0]}
    assert not {"small", "medium"} & {*run(planned(minutes / 2))[0]}
    assert minutes_for_a_model(planned(1, **{"stack.models": []})) is None


@pytest.mark.parametrize(
    ("settings", "tested"),
    [
        ({}, 3000),
        ({"search.total_minutes": 600}, 3000),
        ({"search.total_minutes": 1}, 1000),
        ({"search.total_minutes": 1, "search.test_answers": 2500}, 2500),
    ],
)
def test_only_a_short_budget_samples_the_test_and_only_its_large_splits(settings, tested):
    splits = ["test_ua"] * 300 + ["test_ud"] * 3000
    test = [
        Answer(f"Why {n % 9}?", "It is cold.", f"as {n}", "correct", split=own)
        for n, own in enumerate(splits)
    ]
    data, config = TrainingData(Scale.named(SEMEVAL[2]), test[:50], []), parse_config(STACKING | settings)
    kept = Counter(answer.split for answer in answers_to_test(config, data, test, SPEEDS))
    assert kept == {"test_ua": 300, "test_ud": tested}
