from dataclasses import replace

import numpy as np
import pytest

from gradetune.data.scale import Scale
from gradetune.data.splits import TrainingData
from gradetune.modeling.exemplars import choose_exemplars
from gradetune.training.dataset import TrainDataset, negated_copies
from gradetune.training.trial_data import TrialData
from tiny import SCALE, Rig, some_answers, tiny_config, tiny_job, trained_grader

# Each answer holds a number of its own, so that it can be found in a prompt.
ANSWERS = [replace(a, student_answer=f"it is {100 + n}") for n, a in enumerate(some_answers(48, questions=4))]
DATA = TrainingData(SCALE, ANSWERS[:36], ANSWERS[36:])


def lessons_of(settings, folder):
    config = tiny_config("qwen3", settings)
    prompt = Rig.of(config).prompt
    return TrainDataset(TrialData.of(tiny_job(config, folder, DATA)), prompt, config), prompt


def test_exemplars_are_other_training_answers_to_the_same_question(tmp_path):
    dataset, prompt = lessons_of({"prompt.examples": 3}, tmp_path)
    seen = []
    for epoch in (1, 2, 3):
        for answer, one in zip(DATA.train, dataset.inputs(epoch), strict=True):
            text = prompt.vocabulary.tokenizer.decode(one.prefix).replace(" ", "")
            shown = [
                a
                for a in ANSWERS
                if a.student_answer.replace(" ", "") in text or a.student_answer[-3:] in text
            ]
            assert answer not in shown
            assert all(a in DATA.train and a.question_key == answer.question_key for a in shown)
            assert all(
                f"{a.student_answer[-3:]}\nGrade:{a.grade}" in text.replace("Ġ", "").replace("Ċ", "\n")
                for a in shown
            )
            seen.append(tuple(shown))
    assert set(map(len, seen)) == {0, 2, 3} and seen[:36] != seen[36:72]
    assert dataset.inputs(2) == dataset.inputs(2)


def test_exemplars_span_the_grades_before_one_repeats():
    own = [answer for answer in ANSWERS if answer.question_key == ANSWERS[0].question_key]
    grades = {answer.grade for answer in own}
    (chosen,) = choose_exemplars(own, SCALE, len(grades), np.random.default_rng(0)).values()
    assert len(grades) > 2 and {grade for _, grade in chosen} == grades


def test_only_correct_answers_get_a_negated_copy():
    correct = [answer for answer in ANSWERS if answer.grade == "correct"]
    copies = negated_copies(ANSWERS, SCALE, 1)
    assert [(c.student_answer, c.grade) for c in copies] == [
        (a.student_answer.replace("is", "is not"), "contradictory") for a in correct
    ]
    assert (
        0 < len(negated_copies(ANSWERS, SCALE, 0.5)) < len(copies) and negated_copies(ANSWERS, SCALE, 0) == []
    )
    on_points = [replace(correct[0], grade="2"), replace(correct[0], grade="2", student_answer=" ")]
    assert [copy.grade for copy in negated_copies(on_points, Scale.points([0, 1, 2]), 1)] == ["0"]


def test_full_balance_gives_each_grade_the_same_total_weight(tmp_path):
    dataset, _ = lessons_of({}, tmp_path)
    totals = np.bincount(dataset.levels, np.array(dataset.level_weights(1))[dataset.levels])
    present = totals[totals > 0]
    assert present == pytest.approx(36 / len(present)) and dataset.level_weights(0) is None


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("qwen3", {"prompt.examples": 2, "model.pooling": "mean", "loss.negated_copies": 1}),
        ("bert", {"prompt.answer_first": True, "model.pooling": "first", "loss.class_balance": 0.5}),
    ],
)
def test_a_grader_reads_as_its_training_did(kind, settings, tmp_path):
    job = tiny_job(tiny_config(kind, settings), tmp_path, DATA)
    grader = trained_grader(job)
    logits, _ = grader.members["network-0"].logits(grader.reader.batch(DATA.validation))
    odds = np.exp(logits / grader.spec.calibration.temperature)
    truths = odds[np.arange(12), [SCALE.level(answer) for answer in DATA.validation]] / odds.sum(1)
    assert -np.log(truths).mean() == pytest.approx(
        job.trial().epochs[0].metrics["validation.log_loss"], abs=1e-5
    )
