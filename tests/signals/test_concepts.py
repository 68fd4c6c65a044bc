import math
import random

import pytest

from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.data.answers import Answer
from gradetune.signals.concepts import ConceptMatcher, Frequencies, Match, stem_frequencies
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger

REFERENCE = "Copper conducts heat, and wood does not burn."


def match(answer, reference=REFERENCE, **settings):
    return ConceptMatcher(NsscConfig(**settings)).match(reference, answer)


@pytest.mark.parametrize(
    ("answer", "coverage", "consistency"),
    [
        (REFERENCE, 1, 1),
        ("conducting heated coppers", 3 / 5, 1),
        ("Copper doesn’t conduct heat.", 3 / 5, 1 / 3),
        ("wood burns", 2 / 5, 1 / 2),
        ("No, wood never burns", 2 / 5, 1),
        ("no wood isnt going to burn", 2 / 5, 1),
        ("copper not only conducts heat", 3 / 5, 1),
        ("copper is not without heat", 2 / 5, 1),
        ("copper is not able to conduct", 2 / 5, 1 / 2),
        ("copper is not plastic, it conducts", 2 / 5, 1),
        ("copper conducts, iron does not conduct", 2 / 5, 1),
        ("I do not know", 0, 1),
        ("", 0, 1),
    ],
)
def test_golden_algorithm_1(answer, coverage, consistency):
    """Never edit these values: stored graders rely on them. Other signals need another algorithm number."""
    assert match(answer, algorithm=1) == Match(pytest.approx(coverage), pytest.approx(consistency))
    assert match(answer, algorithm=1, consistency="binary").consistency == (consistency == 1)


@pytest.mark.parametrize(
    ("answer", "coverage", "first", "second"),
    [
        ("Copper doesn’t conduct heat.", 3 / 5, 1 / 3, 1 / 3),
        ("wood burns", 2 / 5, 1 / 2, 1 / 2),
        ("copper does not trap heat", 2 / 5, 1 / 2, 1),
        ("glass does not conduct heat", 2 / 5, 0, 1),
        ("no wood burns", 2 / 5, 1 / 2, 1),
        ("copper doesnot conduct", 2 / 5, 1, 1 / 2),
        ("copper conducts, wood stops burning", 4 / 5, 3 / 4, 1),
    ],
)
def test_golden_algorithm_2_beside_1(answer, coverage, first, second):
    """Never edit these values, nor those of test_polarity.py."""
    for algorithm, consistency in ((1, first), (2, second)):
        assert match(answer, algorithm=algorithm) == Match(
            pytest.approx(coverage), pytest.approx(consistency)
        )


@pytest.mark.parametrize("algorithm", [1, 2])
def test_golden_idf(algorithm):
    training = [
        Answer("Why?", "Copper conducts.", text) for text in ("copper, copper", "it is copper", "wood")
    ]
    frequencies = stem_frequencies(training)
    assert frequencies == Frequencies(4, {"1b2025eef7d9": 1, "2706bcbe9f25": 1, "40a0ae4d669b": 3})
    copper, conduct, heat = 1 + math.log(5 / 4), 1 + math.log(5 / 2), 1 + math.log(5)
    found = ConceptMatcher(NsscConfig(algorithm=algorithm), frequencies).match(
        "Copper conducts heat.", "copper does not conduct"
    )
    assert found.coverage == pytest.approx((copper + conduct) / (copper + conduct + heat))
    assert found.consistency == pytest.approx(copper / (copper + conduct))


def test_given_weights_go_by_stem_and_zero_drops_a_word():
    weights = {"Conducting": 3, "wood": 0, "burn": 0}
    assert match("it conducts and it burns", weights=weights, consistency="binary") == Match(3 / 5, 1)


def test_concepts_that_the_question_names_weigh_less_unless_given_a_weight():
    matcher = ConceptMatcher(NsscConfig(question_weight=0.25, weights={"heat": 2}))
    coverages = [
        matcher.match("Copper conducts heat.", "copper", question).coverage
        for question in ("What does copper do with heat?", "Which metal conducts?", "")
    ]
    assert coverages == pytest.approx([0.25 / 3.25, 1 / 3.25, 1 / 4])


def test_a_yes_against_a_no_reverses_the_whole_answer():
    assert match("Yes.", "No, wood floats.") == Match(0, 0)
    assert match("yes wood floats", "No, wood floats.").reversed == ("no",)
    assert match("Yes.", "No, wood floats.", algorithm=1) == Match(0, 1)


@pytest.mark.parametrize("algorithm", [1, 2])
def test_any_words_give_signals_in_range_and_agree_with_themselves(algorithm):
    pieces = "not no yes , . if and or it is t non too to without until stops think absent ice melts unequal"
    choose, matcher = random.Random(0), ConceptMatcher(NsscConfig(algorithm=algorithm))
    consistencies = set()
    for _ in range(1500):
        one, other = (" ".join(choose.choices(pieces.split(), k=choose.randrange(9))) for _ in range(2))
        found = matcher.match(one, other)
        assert 0 <= found.coverage <= 1 and 0 <= found.consistency <= 1
        assert bool(found.reversed) == (found.consistency < 1) == bool(matcher.match(other, one).reversed)
        assert matcher.match(one, one).consistency == 1 and not matcher.match(one, one).missed
        consistencies.add(found.consistency)
    assert {0, 0.5, 1} <= consistencies


def test_a_reference_with_no_concepts():
    assert match("it is", "It is.") == match("ice", "Ice.", weights={"ice": 0}) == Match(0, 1)


def test_extra_cues():
    assert match("Eis ist nicht dicht", "dicht", extra_cues=["Nicht"]) == Match(1, 0)


def test_all_signals_come_from_the_reference_that_the_tagger_chose():
    answer = Answer("Why?", "Salt stays.", "water boils", other_references=("Hot water boils.",))
    signals = read_signals(answer, Tagger(TaggerConfig(reference="closest")), ConceptMatcher(NsscConfig()))
    assert list(signals.columns().items()) == [
        ("similarity", 0.666667),
        ("diff_tag", "[DIFF1]"),
        ("coverage", 0.666667),
        ("negation_consistency", 1),
    ]
