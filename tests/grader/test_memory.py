from dataclasses import replace

import numpy as np
import pytest

from gradetune.data.answers import Answer
from gradetune.data.splits import TrainingData
from gradetune.errors import InputError
from gradetune.grader.grader import BaseGrader
from gradetune.modeling.calibration import fit_memory_weight
from gradetune.modeling.memory import Memory, features
from tiny import SCALE, some_answers, tiny_config, tiny_job, trained_grader

ANSWERS = some_answers(60)
LEVELS = np.array([SCALE.level(answer) for answer in ANSWERS])


def test_it_is_a_ridge_regression_for_each_question():
    found = Memory.fit(ANSWERS[:45], LEVELS[:45], 5).evidence(ANSWERS)
    targets = np.eye(5)[LEVELS[:45]]
    for question in range(3):  # the answers take turns among three
        rows, keys, values = features(ANSWERS[question::3])
        columns = np.unique(keys, return_inverse=True)[1]
        matrix = np.zeros((20, columns.max() + 1))
        matrix[rows, columns] = values
        kernel = matrix @ matrix[:15].T
        solved = np.linalg.solve(kernel[:15] + 0.35 * np.eye(15), targets[question::3] - targets.mean(0))
        np.testing.assert_allclose(found[question::3], kernel @ solved, atol=1e-4)


def test_a_question_is_known_by_its_words_and_not_by_its_id():
    memory, known = Memory.fit(ANSWERS, LEVELS, 5), ANSWERS[0]
    same = replace(known, question_id="other", question=f" {known.question.upper()}\n")
    others = [replace(known, question="Why?"), replace(known, reference_answer="Because.")]
    evidence = memory.evidence([known, same, *others])
    assert evidence[0].argmax() == LEVELS[0] and (evidence[0] == evidence[1]).all() and not evidence[2:].any()


def test_stored_keys_keep_their_meaning():
    assert features([Answer("Why?", "Ice floats.", "It floats")])[1].sum() == 10698703123830776490


def test_the_weight_follows_how_much_the_evidence_tells():
    random = np.random.default_rng(0)
    logits, evidence, noise = random.normal(size=(3, 4000, 5))
    levels = (logits + 2 * evidence + random.gumbel(size=(4000, 5))).argmax(1)
    assert fit_memory_weight(3 * logits, evidence, levels) == pytest.approx(6, rel=0.1)
    assert fit_memory_weight(logits, noise, levels) < 0.1
    assert fit_memory_weight(logits, -evidence, levels) == fit_memory_weight(logits, 0 * noise, levels) == 0


def test_a_grader_gives_what_validation_saw_and_needs_its_memory(tmp_path):
    def answers(things):  # each word is right for one question, and wrong for the other
        return [
            Answer(question, "Guess.", f"{thing} {word}", "correct" if word == right else "irrelevant")
            for question, right in (("Wet?", "water"), ("Hot?", "sun"))
            for thing in things
            for word in ("water", "sun")
        ]

    data = TrainingData(SCALE, answers("abcd"), answers("xyz"))
    job = tiny_job(tiny_config("bert", {"model.memory": True, "train.learning_rate": 1e-9}), tmp_path, data)
    folder = trained_grader(job).save(tmp_path / "copy")
    assert job.trial().value == 1
    assert [one.predicted_grade for one in BaseGrader.load(folder).grade(data.validation)] == [
        a.grade for a in data.validation
    ]
    next(folder.glob("members/*/memory.safetensors")).unlink()
    with pytest.raises(InputError, match="incomplete"):
        BaseGrader.load(folder)
