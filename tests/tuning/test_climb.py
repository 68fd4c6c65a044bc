"""The default study on GPUs, on a made-up clock with the planner's costs."""

from dataclasses import replace
from functools import cache

import pytest

from gradetune.api.planning import Asked
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.modeling.calibration import Calibration
from gradetune.planning.hardware import read_profile
from gradetune.training.records import Epoch, Fit, Trial
from gradetune.tuning.climb import pairs_to_climb
from gradetune.tuning.plan import RANDOM_TRIALS
from gradetune.tuning.simulation import gpu_seconds, simulate

FIT = Fit(epoch=1, value=0.5, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
SMALL, NEXT, MIDDLE, LARGEST = (f"Qwen/Qwen3-{size}" for size in ("0.6B", "1.7B", "4B", "8B"))


@cache
def planned(nodes=2, gpus=8, minutes=None, answers=None):
    hardware = read_profile("a800").model_copy(update={"nodes": nodes, "gpus_per_node": gpus})
    stated = {"answers": answers, "prefix_tokens": 90, "answer_tokens": 20} if answers else {}
    asked = Asked.of(None, None, {"train.workload": stated}, minutes)
    return asked.study_plan(Capacity([Nodes(12 * gpus, gpus, nodes)]), hardware)


def networks(schedule):
    return [one for one in schedule if (one.task.step, one.task.member) == ("trial", "network")]


@pytest.mark.parametrize(("size_helps", "size"), [(True, LARGEST), (False, NEXT)])
def test_two_nodes_of_a800s_are_kept_busy_and_most_draws_are_informed(size_helps, size):
    plan = replace(planned(), size=planned().size._replace(to_test=7000))  # SciEntsBank's, with the probes
    schedule = simulate(plan, size_helps)
    end, trials = max(one.start + one.seconds for one in schedule), networks(schedule)
    assert gpu_seconds(schedule) / (16 * end) >= 0.8
    for now in {one.start for one in schedule}:
        assert sum(one.task.devices for one in schedule if one.start <= now < one.start + one.seconds) <= 16
    assert sum(one.task.devices for one in schedule if not one.start) >= 15

    draws = [one for one in trials if one.task.params is None]
    known = [sum(other.start + other.seconds <= one.start for other in draws) for one in draws]
    assert sum(count >= RANDOM_TRIALS for count in known) >= 2 / 3 * len(draws) > 50
    assert len(trials) == plan.most_trials

    effects = next(one for one in schedule if one.task.step == "effects")
    pair = [one for one in trials if one.task.model == SMALL and one.task.params and not one.task.baseline]
    larger = [one for one in trials if one.task.model != SMALL]
    assert effects.task.devices < 1 and len(pair) == 2 and {one.task.model for one in larger} == {size}
    assert (
        effects.start + effects.seconds <= pair[0].start
        and pair[1].start + pair[1].seconds <= larger[0].start
    )
    assert [bool(one.task.params["loss.lambda"]) for one in larger] == [True, False] * 4
    assert larger[0].task.devices == (2 if size == LARGEST else 1)


@pytest.mark.parametrize(
    ("nodes", "gpus", "minutes"), [(1, 1, None), (1, 2, 20), (1, 8, 10), (2, 8, 45), (4, 8, None)]
)
def test_any_cluster_and_budget_ends_in_time_with_a_tested_grader(nodes, gpus, minutes):
    *_, last = schedule = simulate(planned(nodes, gpus, minutes))
    assert last.task.step == "test" and last.start + last.seconds <= 66 * (minutes or 600)
    assert any(one.task.model != SMALL for one in networks(schedule)) or minutes


def test_with_many_answers_every_gpu_first_fills_the_feature_store():
    first, *rest = simulate(planned(answers=20_000))
    assert (first.task.step, first.task.model, first.task.devices) == ("encode", LARGEST, 16)
    own = next(one for one in rest if (one.task.member, one.task.model) == ("stack", LARGEST))
    assert first.seconds + own.seconds < own.task.cost.passes
    assert "encode" not in {one.task.step for one in simulate(planned(1, 1, answers=20_000))}


def scored(member, log_loss, **params):
    metrics = dict.fromkeys(("validation.log_loss", "cross_validation.log_loss"), log_loss)
    own = {"params": params, "epochs": [Epoch(number=1, losses={}, metrics=metrics)]}
    return Trial(number=0, member=member, state="complete", best=FIT, **own)


@pytest.mark.parametrize(
    ("frozen", "seconds", "size"),
    [
        ((0.9, 0.8, 0.7), 1e9, LARGEST),
        ((0.9, 0.8, 0.799), 1e9, MIDDLE),
        ((0.8, 0.9, 0.7), 1e9, LARGEST),
        ((0.7, 0.8, 0.9), 1e9, NEXT),
        ((0.9, 0.8, 0.7), "less than the largest takes", MIDDLE),
        ((0.9, 0.8, 0.7), 30, None),
    ],
)
def test_the_size_is_the_largest_that_its_frozen_result_and_the_time_justify(frozen, seconds, size):
    plan = planned()
    trials = [
        scored("stack", own, **{"model.name": task.model})
        for own, task in zip(frozen, plan.larger, strict=True)
    ]
    seconds = plan.larger[-1].cost.passes if isinstance(seconds, str) else seconds
    found = pairs_to_climb(plan, [*trials, scored("network", 0.9)], seconds)
    assert {task.model for task in found} == {size} - {None}


def test_it_starts_from_the_best_small_network_and_a_later_one_changes_nothing():
    best = {"loss.lambda": 0.9, "loss.tau": 0.3, "train.learning_rate": 4e-5, "model.frozen_layers": 7}
    trials = [
        scored("network", 0.9),
        scored("network", 0.8, **best),
        scored("network", 0.7, **{"loss.lambda": 0}),
    ]
    plan = replace(planned(), pairs=2)
    first, twin, *rest = tasks = pairs_to_climb(plan, trials, 1e9)
    assert first.params == {
        "model.name": NEXT,
        "loss.lambda": 0.9,
        "loss.tau": 0.3,
        "train.learning_rate": 2e-5,
    }
    assert twin.params == first.params | {"loss.lambda": 0}
    assert [task.params["train.learning_rate"] for task in rest] == [1e-5, 1e-5]
    later = [
        Trial(number=3, member="network", params=first.params),
        scored("network", 0.1, **{"loss.lambda": 0.2}),
    ]
    assert pairs_to_climb(plan, [*trials, *later], 0) == tasks
