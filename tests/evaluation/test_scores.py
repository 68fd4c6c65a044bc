import numpy as np
import pytest

from gradetune.data.answers import Answer
from gradetune.evaluation.predictions import Predictions
from gradetune.evaluation.scores import overall
from tiny import SCALE


def answers_to(questions, each, text="it melts", grade="correct"):
    return [Answer("", "", text, grade, question_id=str(n)) for n in range(questions) for _ in range(each)]


def test_slices_part_the_answers_by_their_negation_cue():
    answers = answers_to(1, 3) + answers_to(1, 1, "it doesn’t melt", "contradictory")
    scores = overall(Predictions.at_levels(answers, [4, 4, 4, 4], SCALE))
    assert (scores["accuracy"], scores["majority_accuracy"]) == (0.75, 0.75)
    assert scores["macro_f1_classes"] == ["contradictory", "correct"]
    assert {name: (s["answers"], s["accuracy"]) for name, s in scores["slices"].items()} == {
        "negation": (1, 0),
        "non_negation": (3, 1),
    }


def test_what_is_undefined_is_missing():
    scores = overall(Predictions.at_levels(answers_to(4, 2), [4] * 8, SCALE))
    empty = scores["slices"]["negation"]
    assert (empty["answers"], empty["accuracy"], scores["qwk"]) == (0, None, None)
    assert set(scores["intervals"].values()) == {None}  # too few questions


def test_intervals_resample_questions_and_not_answers():
    scores = overall(Predictions.at_levels(answers_to(100, 10), [4] * 500 + [1] * 500, SCALE))
    half_width = 1.96 * np.sqrt(0.25 / 100)
    assert scores["intervals"]["accuracy"] == pytest.approx([0.5 - half_width, 0.5 + half_width], abs=0.015)
