"""The default job's climb, on two hosts that declare a GPU each."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch

from gradetune.cluster.worker import read_placement
from hosts import obstacle, two_hosts
from scaled import scaled_models, small_gpus
from studies import answers_file, pairs, study_named, train_workers, trials_of, versions_of, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="declares GPUs that do not exist"),
]


def test_it_climbs_from_heads_to_zero_across_the_hosts_and_outlives_a_worker(tmp_path, monkeypatch):
    if reason := obstacle():
        pytest.skip(reason)
    small, large = (scaled_models()[size] for size in ("small", "large"))
    settings = {"model.name": small, "search.larger_models": [large], "stack.models": [small, large]}
    settings |= {"search.stack": True, "head.trials": 8, "search.trials": 5, "search.refit": False}
    settings |= {"train.epochs": 1, "defence.enabled": False, "cluster.hardware": small_gpus(tmp_path)}
    words = ["--data", answers_file(tmp_path / "answers.csv"), "--name", "quiz", "--json", *pairs(settings)]
    with (
        tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as short,
        two_hosts(Path(short), gpus=1) as (first, second),
    ):
        monkeypatch.setenv("GRADETUNE_HOME", first.variables["GRADETUNE_HOME"])
        with (log := tmp_path / "job.log").open("w") as file:
            job = first.start(
                "ray",
                "job",
                "submit",
                "--address=http://127.0.0.1:8265",
                "--",
                "jobs/tune_lambda.py",
                *words,
                output=file,
            )
        workers = wait_until(lambda: job.poll() is not None or train_workers(second.ray.pid), 600)
        assert job.poll() is None, log.read_text()
        before = [trial for trial in trials_of("quiz") if trial.state != "running"]
        with suppress(psutil.NoSuchProcess):
            workers[0].kill()
        assert job.wait(900) == 0, log.read_text()

        study = study_named("quiz")
        trials = study.trials()
        assert len(before) > 12 and all(trials[trial.number] == trial for trial in before)
        kept = [trial for trial in trials if not trial.screening]
        assert {trial.state for trial in kept} == {"complete"}, log.read_text()
        assert [t.params["model.name"] for t in kept if t.member == "stack"] == ["", small, large]
        *_, control, own, larger, twin = (trial for trial in kept if trial.member == "network")
        heads = [trial for trial in trials if trial.screening]
        assert len(heads) == 8 and heads[-1].number < control.number
        assert {control.params["loss.lambda"], own.params["loss.lambda"]} < {
            t.params["loss.lambda"] for t in heads
        }
        assert (
            larger.params["model.name"] == large
            and twin.params == larger.params | {"loss.lambda": 0} != larger.params
        )
        for trial in (larger, twin):
            assert study.job(trial).config.cluster.zero_stage in (2, 3)
            assert len({worker["node"] for worker in read_placement(study.trial_folder(trial.number))}) == 2
        assert versions_of("quiz") == [1]
        assert "A worker died or was killed" in log.read_text()
        result = json.loads(next(line for line in log.read_text().splitlines() if line.startswith("{")))
        assert {one["model"] for one in result["effects"] if one["member"] == "network"} == {"small", "large"}
