"""What holds for every kind of member."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest

from graders import world
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.splits import TrainingData
from gradetune.evaluation.metrics import Labels
from gradetune.fitting.finalize import finalize
from gradetune.fitting.trial import run_trial
from gradetune.grader.grader import BaseGrader
from gradetune.members import LEARNERS
from gradetune.members.base import DataSize, FitData, Speeds
from gradetune.modeling.calibration import probabilities
from gradetune.training.engine import TorchEngine
from gradetune.training.records import Selection
from tiny import tiny_config, tiny_job

SCALE = Scale.named(SEMEVAL[3])
CASES = {
    "stack": ("deberta", {"method": "stack"}),
    "second_stack": ("bert", {"method": "stack"}),
    "features": ("bert", {"data.features": ["judge"]}),
    "head": ("deberta", {"head.input_dropout": 0.1}),
    "network": ("qwen3", {"train.learning_rate": 1e-2, "train.batch_size": 8}),
    "nssc": ("bert", {"method": "nssc", "nssc.alpha": 0.0, "nssc.beta": 1.0}),
}


def answers(seed, each):
    noise = np.random.default_rng(seed)
    return [
        replace(a, features={"judge": SCALE.level(a) + noise.normal(0, 0.4)}) for a in world(4, each, seed)
    ]


DATA = TrainingData(SCALE, answers(0, 12), answers(1, 6))


def fitted(kind, folder):
    """Some can only join a stack."""
    jobs = [tiny_job(tiny_config(*CASES["stack"]), folder / "base", DATA)] * (
        kind in ("head", "second_stack")
    )
    job = tiny_job(tiny_config(*CASES[kind]), folder, DATA, member=kind, base=next(iter(jobs), None))
    *_, trial = [trial for one in (*jobs, job) for trial in run_trial(one, TorchEngine)]
    both = {"trials": (1, 0), "weights": (0, 1)} if jobs else {}
    finalize([*jobs, job], Selection.of_one(trial).model_copy(update=both), job.study, [])
    return job, trial, BaseGrader.load(folder / "grader")


def logits(grader, given):
    *_, member = grader.members.values()
    return member.logits(grader.reader.batch(given)).values


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_member_fits_saves_loads_gives_the_same_logits_and_refits(kind, tmp_path):
    job, trial, grader = fitted(kind, tmp_path / "trial")
    *_, spec = grader.spec.members.values()
    learner, found = LEARNERS[kind], logits(grader, DATA.validation)
    assert trial.state == "complete" and isinstance(spec, learner.spec) and found.shape == (24, 3)
    if grader.spec.has_probabilities:  # a stack's refit reads kept outputs, which have fewer digits
        np.testing.assert_allclose(
            probabilities(found, 1), probabilities(np.array(trial.best.logits), 1), atol=0.08
        )
    assert (found.argmax(1) == trial.best.predictions).mean() > 0.9

    copy = BaseGrader.load(grader.save(tmp_path / "copy"))
    np.testing.assert_array_equal(logits(copy, DATA.validation), found)
    np.testing.assert_allclose(
        np.concatenate([logits(copy, [a]) for a in DATA.validation[:3]]), found[:3], atol=1e-4
    )
    assert copy.version == grader.version and copy.grade(DATA.validation) == grader.grade(DATA.validation)
    assert {path.suffix for path in (tmp_path / "copy").rglob("*.*")} <= {".json", ".safetensors", ".txt"}

    # People now grade the other way round. An update learns that, unless the kind leaves it to a search.
    turned = [replace(a, grade=SCALE.names[2 - SCALE.level(a)]) for a in answers(2, 60)]
    if kind == "nssc":
        later = TrainingData(
            SCALE,
            [replace(a, grade=a.grade.replace("contradictory", "correct")) for a in answers(2, 60)],
            DATA.validation,
        )
        job = tiny_job(job.config, tmp_path / "refit", later, refit_of=trial.best)
        finalize([job], Selection.of_one([*run_trial(job, TorchEngine)][-1]), job.study, [])
        assert (
            logits(BaseGrader.load(tmp_path / "refit" / "grader"), turned)[:, 2].sum()
            > logits(grader, turned)[:, 2].sum()
        )
        return
    batch = copy.reader.batch(turned)
    data = FitData(job.config, SCALE, batch, batch[:0], new=turned, deadline=time.time() + 600)
    refit = learner.refit(spec, tmp_path / "copy" / spec.folder, data)
    truth = Labels.of(turned, SCALE).levels
    before, after = (
        (logits(one, turned).argmax(1) == truth).mean()
        for one in (grader, BaseGrader.load(tmp_path / "copy"))
    )
    assert after > before + 0.15
    assert (refit.known is not None) == learner.cross_validates
    np.testing.assert_array_equal(
        logits(BaseGrader.load(tmp_path / "trial" / "grader"), DATA.validation), found
    )


@pytest.mark.parametrize("kind", LEARNERS)
def test_its_estimate_grows_with_the_data(kind):
    config = tiny_config(*CASES[kind])
    speeds = Speeds(1e9, {config.model.name: 1000})
    small, large = (
        LEARNERS[kind].estimate(config, DataSize(n, 10, 10, 30, 10, 10), speeds) for n in (100, 9000)
    )
    assert 0 < small.passes + small.fitting < large.passes + large.fitting < math.inf
