"""Graded answers made from numbers alone."""

import numpy as np

from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.evaluation.metrics import Labels
from gradetune.evaluation.predictions import Predictions


def marked(true, given, questions=None, points=range(5), confidence=None, ratings=None):
    """By default each answer has a question of its own."""
    scale = Scale.points([float(point) for point in points])
    questions = range(len(true)) if questions is None else questions
    answers = [
        Answer("", "", "", str(true[n]), question_id=str(question), ratings=ratings[n] if ratings else ())
        for n, question in enumerate(questions)
    ]
    stated = np.full(len(true), np.nan) if confidence is None else np.array(confidence, dtype=float)
    return Predictions(answers, Labels.at(true, scale), Labels.at(given, scale), stated)


def classes(rng, questions, skills=(0.6,), most=40):
    """Graders of these skills on the same answers. Questions differ in size, grades and difficulty.

    A grader's confidence is its chance of knowing the grade, so it is too low: a guess can be right too.
    """
    asked = np.repeat(np.arange(questions), rng.integers(most // 4, most + 1, questions))
    true = rng.binomial(4, rng.beta(4, 3, questions)[asked])
    ease, graders = rng.normal(0, 0.7, questions), []
    for skill in skills:
        knows = 1 / (1 + np.exp(-np.log(skill / (1 - skill)) - (ease + rng.normal(0, 0.3, questions))[asked]))
        given = np.where(rng.random(len(asked)) < knows, true, rng.integers(5, size=len(asked)))
        graders.append(marked(true, given, asked, confidence=knows))
    return graders
