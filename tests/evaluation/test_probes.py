from dataclasses import replace

import pytest

from gradetune.data.answers import Answer
from gradetune.data.sources import read_sample
from gradetune.evaluation.predictions import Prediction
from gradetune.evaluation.probes import KINDS, make_probes, negate, probe_results
from gradetune.evaluation.weaknesses import weaknesses
from tiny import SCALE


@pytest.mark.parametrize(
    ("text", "negated"),
    [
        ("The water was evaporated.", "The water was not evaporated."),
        ("Heat causes melting.", "It is not true that heat causes melting."),
        ("DNA holds genes.", "It is not true that DNA holds genes."),
        ("Bulb A is not in a closed path.", "Bulb A is in a closed path."),
        ("It doesn’t melt.", "It does melt."),
        ("It can't float.", "It can float."),
        ("There is no gap.", "There is some gap."),
        ("It is not only hot.", "It is not true that it is not only hot."),
        ("No, the path is not closed.", "Yes, the path is closed."),
        ("Yes. It is a mixture.", "No. It is not a mixture."),
        ("Yes", "No"),
    ],
)
def test_a_reference_is_turned_into_its_opposite(text, negated):
    assert negate(text) == negated


def test_probes_depend_on_the_questions_alone():
    answers = read_sample().answers
    probes = make_probes(answers, 7)
    assert len(probes) == 7 * len(KINDS)
    others = [replace(a, student_answer="private", grade="correct", id="7") for a in reversed(answers)]
    assert make_probes(others, 7) == probes


def test_a_probe_that_could_be_a_right_answer_is_not_made():
    alike = [Answer("", f"The {word} is closed", "") for word in ("path", "circuit")]
    results = probe_results(probes := make_probes(alike, 9), [Prediction("correct")] * len(probes), SCALE)
    lacking = {kind for kind, result in results.items() if result["share"] is None and result["undefined"]}
    assert lacking == {"question_repeated", "keywords", "other_question"}


def test_a_grader_that_counts_words_is_caught():
    probes = make_probes(read_sample().answers, 10)

    def mark(answer):
        words = [
            set(text.lower().replace(".", "").split())
            for text in (answer.reference_answer, answer.student_answer)
        ]
        return Prediction("correct" if len(words[0] & words[1]) > 0.8 * len(words[0]) else "irrelevant")

    results = probe_results(probes, [mark(probe.answer) for probe in probes], SCALE)
    assert [results[kind]["share"] for kind in ("reference", "negated_reference", "blank")] == [1, 1, 0]
    assert "top marks to the negated reference (10 of 10)" in weaknesses(SCALE, {}, results)[-1]
