from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from gradetune.config.schema import TrainConfig
from gradetune.data.answers import Answer
from gradetune.data.splits import TrainingData
from gradetune.errors import InputError
from gradetune.fitting.trial import run_trial
from gradetune.training.engine import TorchEngine
from gradetune.training.failures import TrialFailure
from gradetune.training.loop import lr_multiplier
from gradetune.training.stop_signal import set_stop_signal
from tiny import SCALE, some_answers, tiny_config, tiny_job, trained_grader


def keyword_answers(things):
    """A task in which one word of the answer gives the grade."""
    grades = {"water": "correct", "sun": "contradictory", "air": "irrelevant"}
    return [
        Answer("Which?", "Guess.", f"{thing} {word}", grade, question_id=thing)
        for thing in things
        for word, grade in grades.items()
    ]


EASY = TrainingData(SCALE, keyword_answers("abcdefgh"), keyword_answers("abxyz"))


def run(job):
    return list(run_trial(job, TorchEngine))


def exported(job, epoch):
    folder = Path(str(job.export(epoch)))
    return {str(file.relative_to(folder)): load_file(file) for file in folder.rglob("*.safetensors")}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("qwen3", {}), ("qwen3", {"model.lora": True, "train.activation_checkpointing": True}), ("bert", {})],
)
def test_an_easy_task_is_learnt_and_delivered(kind, settings, tmp_path):
    settings = settings | {"train.epochs": 4, "train.batch_size": 6, "train.learning_rate": 0.01}
    job = tiny_job(tiny_config(kind, settings), tmp_path, EASY)
    grader, trial = trained_grader(job), job.trial()
    assert (trial.state, trial.value) == ("complete", 1.0)
    assert [one.predicted_grade for one in grader.grade(EASY.validation)] == [
        a.grade for a in EASY.validation
    ]
    first, last = trial.epochs[0].losses, trial.epochs[-1].losses
    assert last["loss"] == pytest.approx(last["ce"] + 0.6 * (last["nce"] + last["distance"]))
    assert last["loss"] < first["loss"]


@pytest.mark.parametrize(("metric", "best_of"), [("accuracy", max), ("mae", min)])
def test_the_best_epoch_is_kept_and_not_the_last(metric, best_of, tmp_path):
    # Validation wants the commonest training grade throughout, so learning the task does it harm.
    train = [*EASY.train, *(answer for answer in EASY.train if answer.grade == "correct")]
    data = TrainingData(SCALE, train, [replace(answer, grade="correct") for answer in EASY.validation])
    settings = {"train.epochs": 5, "train.batch_size": 8, "search.metric": metric, "loss.lambda": 0}
    settings |= {"train.learning_rate": 0.01, "model.dropout": 0}
    job = tiny_job(tiny_config("bert", settings), tmp_path, data)
    grader, trial = trained_grader(job), job.trial()
    values = [epoch.value for epoch in trial.epochs]
    assert trial.value == best_of(values) != values[-1]
    assert trial.best.epoch == values.index(trial.value) + 1
    assert (job.folder / "graders").names() == [f"epoch-{trial.best.epoch}"]
    assert (
        tuple(SCALE.names.index(g.predicted_grade) for g in grader.grade(data.validation))
        == trial.best.predictions
    )


@pytest.mark.parametrize(
    ("batch_size", "reason"), [(4, "The loss is nan at step"), (99, "not finite after epoch")]
)
def test_a_network_that_diverges_fails_its_trial(batch_size, reason, tmp_path):
    job = tiny_job(
        tiny_config("bert", {"train.learning_rate": 1e30, "train.batch_size": batch_size}), tmp_path
    )
    with pytest.raises(TrialFailure):
        run(job)
    trial = job.trial()
    assert (trial.state, trial.value) == ("failed", None)
    assert reason in trial.reason and "train.learning_rate" in trial.reason
    assert run(job) == [] and not job.export(1).sealed


@pytest.mark.parametrize(("kind", "lora"), [("bert", False), ("qwen3", True)])
def test_a_run_halted_at_every_step_ends_as_an_undisturbed_one(kind, lora, tmp_path):
    settings = {"model.lora": lora, "model.dropout": 0.2, "train.epochs": 2, "train.batch_size": 12}
    config = tiny_config(kind, settings | {"train.tokens_per_micro_batch": 500})
    engines = []

    def start_engine(*arguments):
        engines.append(TorchEngine(*arguments))
        return engines[-1]

    calm, stopped = tiny_job(config, tmp_path / "calm"), tiny_job(config, tmp_path / "halted")
    list(run_trial(calm, start_engine))
    set_stop_signal(stopped.study, True)
    for step in range(1, 5):  # two steps make an epoch
        list(run_trial(stopped, start_engine))
        assert [int(name.split("-")[1]) for name in (stopped.folder / "checkpoints").names()] == [step]
        assert stopped.trial().state == "running"
    list(run_trial(stopped, start_engine))

    expected, found = calm.trial(), stopped.trial()
    torch.testing.assert_close(engines[-1].full_state_dict(), engines[0].full_state_dict(), rtol=0, atol=0)
    assert (found.state, found.best) == ("complete", expected.best)
    assert [epoch.losses for epoch in found.epochs] == [epoch.losses for epoch in expected.epochs]
    torch.testing.assert_close(exported(stopped, found.best.epoch), exported(calm, found.best.epoch))


def test_a_trial_that_dies_goes_on_from_its_last_periodic_checkpoint(tmp_path):
    settings = {"train.batch_size": 4, "train.checkpoint_steps": 2}
    job, rates = tiny_job(tiny_config("bert", settings), tmp_path), []

    class DiesOnce(TorchEngine):
        def step(self, factor):
            rates.append(factor)
            if len(rates) == 4:
                raise ConnectionError("a node was lost")
            super().step(factor)

    with pytest.raises(ConnectionError):
        list(run_trial(job, DiesOnce))
    assert [trial.state for trial in run_trial(job, DiesOnce)] == ["complete"]
    assert rates == [lr_multiplier(step, 6, job.config.train) for step in (0, 1, 2, 3, 2, 3, 4, 5)]


def test_a_refit_sees_all_answers_and_keeps_the_winners_choices(tmp_path):
    config = tiny_config("bert", {"train.epochs": 3, "train.batch_size": 8})
    search = tiny_job(config, tmp_path / "search", exports=False, candidates=((0.9, 0.1, 0.2),))
    winner = run(search)[-1].best.model_copy(update={"epoch": 2})
    assert (search.folder / "graders").names() == []
    refit = tiny_job(config, tmp_path / "refit", refit_of=winner)
    spec = trained_grader(refit).spec
    assert [epoch.value for epoch in refit.trial().epochs] == [None, None]
    assert (spec.nssc.coefficients, spec.calibration) == ((0.9, 0.1, 0.2), winner.calibration)
    assert spec.concept_frequencies.texts == 32 + 3  # the answers and their references


def test_missing_validation_answers_are_refused_before_the_model_loads(tmp_path):
    job = tiny_job(tiny_config("bert"), tmp_path, TrainingData(SCALE, some_answers(9), []))
    with pytest.raises(InputError, match="no validation answers"):
        list(run_trial(job, lambda *_: pytest.fail("the engine was started")))


@pytest.mark.parametrize(
    ("share", "factors"), [(0, [1, 0.75, 0.5, 0.25]), (0.4, [0.5, 1, 1, 0.5]), (0.06, [1]), (0.9, [0.5, 1])]
)
def test_the_rate_rises_then_falls_and_wastes_no_step(share, factors):
    config = TrainConfig(warmup_share=share)
    assert [lr_multiplier(step, len(factors), config) for step in range(len(factors))] == factors


@pytest.mark.parametrize(("metric", "ahead"), [("accuracy", 0.001), ("mae", -0.001)])
def test_a_trial_is_exported_only_if_it_can_still_win(metric, ahead, tmp_path):
    config = tiny_config("bert", {"search.metric": metric})
    value = run(tiny_job(config, tmp_path / "first"))[-1].value
    for lead, exported in ((-ahead, True), (0, True), (ahead, False)):
        job = tiny_job(config, tmp_path / str(lead), to_beat=value + lead)
        assert run(job)[-1].value == value and job.export(1).sealed == exported
