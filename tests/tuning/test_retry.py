"""A trial that runs out of memory goes on with smaller passes, to the same result."""

import json
import logging
import shutil

import pytest
import torch

import gradetune
from gradetune.cluster.connection import connected
from gradetune.fitting.trial import run_trial
from gradetune.modeling.pretrained import TRUST_REMOTE_CODE
from gradetune.training.engine import TorchEngine
from gradetune.tuning.trainable import with_smaller_passes
from studies import answers_file, tiny_settings, weights_of
from tiny import shared_model, tiny_config, tiny_job

# A model whose passes above a size ask the allocator for more than any machine has, on the last rank alone.
GREEDY = """
import torch
from transformers import Qwen3Model

class Greedy(Qwen3Model):
    def forward(self, *arguments, inputs_embeds=None, **more):
        d = torch.distributed
        if self.training and d.is_initialized() and d.get_rank() == 1 and inputs_embeds.shape[1] > 250:
            torch.empty(2**60, dtype=torch.uint8, device=inputs_embeds.device)
        return super().forward(*arguments, inputs_embeds=inputs_embeds, **more)
"""


def cramped(most, from_step=0):
    class Cramped(TorchEngine):
        steps = 0

        def __call__(self, pack):
            if Cramped.steps >= from_step and pack.tokens.numel() > most:
                torch.empty(2**60, dtype=torch.uint8, device=self.device)
            return super().__call__(pack)

        def step(self, lr_multiplier):
            Cramped.steps += 1
            super().step(lr_multiplier)

    return lambda job: run_trial(job, Cramped)


def weights(job, trial):
    return weights_of({"grader_folder": str(job.export(trial.best.epoch))})


@pytest.mark.parametrize(("from_step", "where"), [(0, "the first step"), (3, "validation"), (4, "epoch 2")])
def test_the_retried_trial_equals_one_with_memory_to_spare(tmp_path, caplog, from_step, where):
    config = tiny_config("qwen3", {"train.epochs": 2, "train.batch_size": 8, "train.learning_rate": 1e-4})
    roomy, tight = tiny_job(config, tmp_path / "roomy"), tiny_job(config, tmp_path / "tight")
    *_, expected = run_trial(roomy, TorchEngine)
    found = list(with_smaller_passes(tight, cramped(200, from_step)))
    assert "ran out of memory" in caplog.text, where
    assert [len(trial.epochs) for trial in found] == [1, 2] and found[-1].state == "complete"
    assert found[-1].best.predictions == expected.best.predictions
    assert found[-1].epochs[-1].losses == pytest.approx(expected.epochs[-1].losses, rel=1e-5)
    torch.testing.assert_close(weights(tight, found[-1]), weights(roomy, expected), rtol=0, atol=1e-5)


def test_a_trial_fails_once_single_answers_do_not_fit(tmp_path):
    job = tiny_job(tiny_config("qwen3"), tmp_path)
    with pytest.raises(RuntimeError, match="alloc"):
        list(with_smaller_passes(job, cramped(40)))
    assert job.trial().state == "failed" and "smaller micro-batches cannot mend" in job.trial().reason


@pytest.mark.slow
def test_one_zero_worker_running_out_restarts_the_group_without_counting_a_failure(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "gradetune")
    monkeypatch.setenv(TRUST_REMOTE_CODE, "1")
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    model = shutil.copytree(shared_model("qwen3"), tmp_path / "greedy")
    (model / "greedy.py").write_text(GREEDY)
    config = json.loads((model / "config.json").read_text()) | {"auto_map": {"AutoModel": "greedy.Greedy"}}
    (model / "config.json").write_text(json.dumps(config))
    data, plain = answers_file(tmp_path / "answers.csv"), {"train.epochs": 1, "train.batch_size": 16}
    plain |= {"train.learning_rate": 1e-4}
    zero = {"model.name": str(model), "cluster.workers": 2, "cluster.max_failures": 0}
    with connected():
        found = gradetune.train(data=data, name="tight", settings=tiny_settings(plain | zero))
        expected = gradetune.train(data=data, name="roomy", settings=tiny_settings(plain))
    assert "ran out of memory" in caplog.text
    torch.testing.assert_close(weights_of(found), weights_of(expected), rtol=0, atol=1e-5)
