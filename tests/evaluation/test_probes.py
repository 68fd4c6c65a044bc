from gradetune.data.answers import Answer
from gradetune.data.sources import read_sample
from gradetune.evaluation.predictions import Prediction
from gradetune.evaluation.probes import Probe, fooled_shares, make_probes, probe_results
from gradetune.evaluation.weaknesses import weaknesses
from tiny import SCALE


def test_a_probe_that_could_be_a_right_answer_is_not_made():
    alike = [Answer("", f"The {word} is wet", "") for word in ("path", "circuit")]
    probes = make_probes(alike, SCALE)
    results = probe_results(probes, [Prediction("correct")] * len(probes), SCALE)
    lacking = {kind for kind, result in results.items() if result["share"] is None and result["undefined"]}
    of_question, of_students = {"question_repeated", "question_reworded"}, {"classmates_words", "padded"}
    assert lacking == {
        "keywords",
        "shuffled",
        "other_question",
        "wrong_quantity",
        "converted_quantity",
        *of_question,
        *of_students,
    }


def test_a_grader_that_counts_words_is_caught_unless_it_flags_what_fools_it():
    probes = make_probes(read_sample().answers, SCALE, 10)

    def mark(answer):
        words = [
            set(text.lower().replace(".", "").split())
            for text in (answer.reference_answer, answer.student_answer)
        ]
        return Prediction("correct" if len(words[0] & words[1]) > 0.8 * len(words[0]) else "irrelevant")

    marks = [mark(probe.answer) for probe in probes]
    results = probe_results(probes, marks, SCALE)
    assert [results[kind]["share"] for kind in ("reference", "negated_reference", "blank")] == [1, 1, 0]
    assert results["blank"]["above_lowest"] == 10
    assert "top marks to the negated reference (10 of 10)" in weaknesses(SCALE, {}, results)[-1]
    flagged = probe_results(probes, [one._replace(flags="says_nothing") for one in marks], SCALE)
    assert max(fooled_shares(flagged).values()) == 0 and flagged["negated_reference"]["top_marks"] == 10
    assert "It often flags the reference itself (10 of 10)" in weaknesses(SCALE, {}, flagged)[-1]


def test_padding_is_judged_against_the_same_answer_unpadded():
    probes = [Probe(kind, Answer("Why?", "So.", kind)) for kind in ("unpadded", "padded") * 3]
    grades = ["correct", "correct", "contradictory", "correct", "irrelevant", "non_domain"]
    padded = probe_results(probes, list(map(Prediction, grades)), SCALE)["padded"]
    assert (padded["answers"], padded["top_marks"], padded["mean_rise"]) == (3, 1, (0 + 2 - 1) / 3)
