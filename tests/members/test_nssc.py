from dataclasses import replace

import pytest

from gradetune.data.splits import TrainingData
from gradetune.fitting.finalize import finalize
from gradetune.training.records import Selection
from tiny import SCALE, some_answers, tiny_config, tiny_job, trained_grader


@pytest.mark.parametrize("similarity", ["plain", "weighted"])
def test_the_delivered_grader_repeats_its_validation(similarity, tmp_path):
    job = tiny_job(tiny_config("bert", {"method": "nssc", "nssc.similarity": similarity}), tmp_path)
    grader, validation, fit = trained_grader(job), job.data().validation, job.trial().best
    graded = grader.grade(validation)
    assert tuple(SCALE.names.index(one.predicted_grade) for one in graded) == fit.predictions
    assert len(set(fit.predictions)) > 1
    assert grader.spec.lead.coefficients == (0.6, 0.3, 0.4)
    assert grader.spec.lead.token_frequencies.texts == (23 + 3 if similarity == "weighted" else 0)
    for one in graded:
        truths = [
            a.grade
            for a, g in zip(validation, graded, strict=True)
            if g.predicted_grade == one.predicted_grade
        ]
        assert one.confidence == round((truths.count(one.predicted_grade) + 1) / (len(truths) + 2), 4)

    finalize(
        [job],
        Selection.of_one(job.trial()),
        job.study / "again",
        [replace(answer, split="test") for answer in validation],
    )
    scores = (job.study / "again").read("scores.json")
    assert scores["test"]["qwk"] == pytest.approx(fit.value)


def test_cut_points_come_from_the_training_answers_until_the_refit(tmp_path):
    config, answers = tiny_config("bert", {"method": "nssc"}), some_answers(32)

    def job(name, validation, **more):
        return tiny_job(config, tmp_path / name, TrainingData(SCALE, answers[:16], validation), **more)

    first = job("first", answers[16:])
    spec = trained_grader(first).spec
    assert trained_grader(job("second", answers[24:])).spec.lead.cut_points == pytest.approx(
        spec.lead.cut_points
    )
    refitted = trained_grader(job("refit", answers[16:], refit_of=first.trial().best)).spec
    assert (
        refitted.lead.cut_points != pytest.approx(spec.lead.cut_points)
        and refitted.calibration == spec.calibration
    )
