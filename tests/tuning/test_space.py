import random

import numpy as np
import pytest

from gradetune import InputError
from gradetune.config.loading import parse_config, with_overrides
from gradetune.config.schema import TaggerConfig
from gradetune.config.signals import PAPER_THRESHOLDS
from gradetune.signals.tagger import Tagger
from gradetune.training.records import Epoch, Trial
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.sampler import Sampler
from gradetune.tuning.space import Similarities, Space
from tiny import some_answers

ANSWERS = some_answers(200, questions=10)


def space_of(config=None, settings=None):
    return Space(StudyRequest("tune", config, None, None, settings).config, ANSWERS)


def drawn(space, count):
    sampler = Sampler(space)
    return [space.params(sampler.ask(number)) for number in range(count)]


def test_the_default_space_and_its_baseline():
    space = space_of()
    assert set(space.outer) == {"loss.lambda", "loss.tau", "tagger.thresholds"}
    assert set(space.inner) == {"nssc.alpha", "nssc.beta", "nssc.gamma"}
    assert space.baseline() == {
        "loss.lambda": 0.6,
        "loss.tau": 0.1,
        "tagger.thresholds": [0.8, 0.6, 0.35, 0.2],
        "train.group_size": 1,
        "nssc.alpha": 1,
        "nssc.beta": 0,
        "nssc.gamma": 0,
    }
    assert space.candidates[0] == (1, 0, 0) and len(space.candidates) == 256
    assert space.draws(space.baseline())["loss.lambda"] == 0.6


def test_nssc_alone_is_searched_across_trials_from_the_papers_values():
    space = space_of({"method": "nssc"})
    assert space.candidates == ()
    assert [space.baseline()[f"nssc.{name}"] for name in ("alpha", "beta", "gamma")] == [0.6, 0.3, 0.4]


def test_a_key_that_the_user_fixes_is_not_searched_even_in_the_baseline():
    for space in (
        space_of({"loss": {"lambda": 0}}),
        space_of({"search.space": {"loss.lambda": [1, 2], "loss.tau": [1]}}, {"loss.lambda": 0}),
    ):
        assert "loss.lambda" not in space.outer and space.baseline()["loss.lambda"] == 0


def test_one_dimension_can_be_added_to_the_default_space_or_removed():
    space = space_of(None, {"search.space.train.epochs": [1, 2], "search.space.loss.tau": None})
    assert set(space.outer) == {"loss.lambda", "tagger.thresholds", "train.epochs"}


def test_a_baseline_outside_the_space_is_not_told_to_optuna():
    space = space_of({"search.space": {"loss.lambda": {"low": 1, "high": 2}}})
    assert space.baseline()["loss.lambda"] == 0.6 and space.draws(space.baseline()) == {}


def test_any_kind_of_key_and_conditions():
    written = {
        "model.lora_rank": {"low": 2, "high": 16, "step": 2, "when": {"model.lora": True}},
        "model.lora": [True, False],
        "model.lora_alpha": {"choices": [8], "when": {"model.lora_rank": [2, 4], "model.lora": True}},
        "loss.lambda": {"low": 0, "high": 1},
        "tagger.thresholds": [[0.66, 0.33], [0.8, 0.6, 0.4, 0.2]],
        "prompt.instruction": ["Mark it.", "1"],
    }
    space = space_of({"search": {"space": written}})
    points = drawn(space, 40)
    for params in points:
        config = with_overrides(space.config, params)
        assert ("model.lora_rank" in params) == config.model.lora
        assert ("model.lora_alpha" in params) == (params.get("model.lora_rank") in (2, 4))
        assert space.params(space.draws(params)) == params
    assert len({params["loss.lambda"] for params in points}) > 30  # whole bounds do not make it whole
    assert {len(params["tagger.thresholds"]) for params in points} == {2, 4}
    assert {"model.lora_alpha" in params for params in points} == {True, False}


def test_inner_candidates_stay_in_the_users_space():
    space = space_of(
        {"search.space": {"nssc.gamma": {"low": 0.2, "high": 0.5, "step": 0.1}, "nssc.beta": [0.1, 0.3]}}
    )
    assert space.candidates[0] == (1, 0.1, 0.2)
    assert set(space.candidates) == {(1, b, g) for b in (0.1, 0.3) for g in (0.2, 0.3, 0.4, 0.5)}


def test_all_that_is_wrong_with_a_space_is_told_at_once():
    written = {
        "loss.lamda": [1],
        "loss.tau": {"low": -1, "high": 1},
        "data.test_share": [0.1],
        "model.name": {"low": 1, "high": 2},
        "train.epochs": {"quantiles": 2},
        "train.batch_size": {"low": 1.5, "high": 4},
    }
    with pytest.raises(InputError) as refusal:
        space_of({"search.space": written})
    assert len(str(refusal.value).splitlines()) == 6 and "Did you mean 'loss.lambda'" in str(refusal.value)


def test_conditions_in_a_circle_are_refused():
    written = {
        "loss.nce": {"choices": [True], "when": {"model.lora": True}},
        "model.lora": {"choices": [True], "when": {"loss.nce": True}},
    }
    with pytest.raises(InputError, match="circle"):
        space_of({"search.space": written})


@pytest.mark.parametrize("answers", [ANSWERS, ANSWERS[:1]])
def test_any_draws_give_valid_thresholds(answers):
    similarities, draw = Similarities(answers), random.Random(0)
    for _ in range(300):
        draws = [draw.choice([0, 1, draw.random()]) for _ in range(draw.randint(1, 7))]
        assert len(TaggerConfig(thresholds=similarities.thresholds(draws, TaggerConfig())).thresholds) == len(
            draws
        )


def test_thresholds_follow_the_data_and_can_reach_the_papers():
    def shares(thresholds):
        tagger = Tagger(TaggerConfig(thresholds=thresholds))
        return np.bincount(
            [
                tagger.tag(a.references, a.student_answer).similarity < t
                for a in ANSWERS
                for t in thresholds[-1:]
            ],
            minlength=2,
        ) / len(ANSWERS)

    similarities = Similarities(ANSWERS)
    assert shares(similarities.thresholds([0.5], TaggerConfig()))[1] == pytest.approx(0.5, abs=0.03)
    again = similarities.thresholds(similarities.draws(PAPER_THRESHOLDS, TaggerConfig()), TaggerConfig())
    assert again == pytest.approx(PAPER_THRESHOLDS, abs=0.05)


@pytest.mark.parametrize("metric", ["accuracy", "mae"])
def test_the_sampler_learns_and_a_new_one_that_is_told_the_history_goes_on_alike(metric):
    space = space_of({"search.space": {"loss.lambda": {"low": 0, "high": 1}}, "search.metric": metric})
    sampler, history = Sampler(space), []
    for number in range(30):
        draws = sampler.ask(number)
        epoch = Epoch(number=1, losses={}, value=draws["loss.lambda"])
        history.append(
            Trial(number=number, draws=draws, state="failed" if number == 3 else "complete", epochs=(epoch,))
        )
        sampler.tell(history[-1])
    late = np.median([trial.draws["loss.lambda"] for trial in history[15:]])
    assert late > 0.7 if metric == "accuracy" else late < 0.3
    resumed = Sampler(space)
    for trial in history[:20]:
        resumed.ask(trial.number, trial.draws)
        resumed.tell(trial)
    assert resumed.ask(20) == history[20].draws


def test_a_small_space_is_covered_before_any_point_repeats():
    points = drawn(space_of({"search.space": {"model.lora": [True, False], "train.epochs": [1, 2, 3]}}), 8)
    assert len(points) == 8 and len({tuple(params.values()) for params in points[:6]}) == 6


def test_another_searchs_best_is_moved_into_this_space():
    written = {
        "train.learning_rate": {"low": 1e-6, "high": 1e-5, "log": True},
        "model.lora": [False],
        "model.lora_rank": {"choices": [8], "when": {"model.lora": True}},
        "loss.tau": {"low": 0.05, "high": 1},
    }
    found = {"train.learning_rate": 1e-3, "model.lora": True, "model.lora_rank": 8, "train.group_size": 1}
    space = Space(parse_config({"search.space": written, "loss.lambda": 0}), [])
    expected = {"train.learning_rate": 1e-5, "model.lora": False, "loss.tau": 0.1, "train.group_size": 1}
    assert space.nearest(found | {"loss.lambda": 0.6}) == expected
