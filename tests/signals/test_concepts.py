import math

import pytest

from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.data.answers import Answer
from gradetune.signals.concepts import ALGORITHM, ConceptMatcher, Frequencies, Match, stem_frequencies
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
    assert ALGORITHM == 1
    assert match(answer) == Match(pytest.approx(coverage), pytest.approx(consistency))
    assert match(answer, consistency="binary").consistency == (consistency == 1)


def test_golden_idf_of_algorithm_1():
    training = [
        Answer("Why?", "Copper conducts.", text) for text in ("copper, copper", "it is copper", "wood")
    ]
    frequencies = stem_frequencies(training)
    assert frequencies == Frequencies(4, {"conduct": 1, "copper": 3, "wood": 1})
    copper, conduct, heat = 1 + math.log(5 / 4), 1 + math.log(5 / 2), 1 + math.log(5)
    found = ConceptMatcher(NsscConfig(), frequencies).match(
        "Copper conducts heat.", "copper does not conduct"
    )
    assert found.coverage == pytest.approx((copper + conduct) / (copper + conduct + heat))
    assert found.consistency == pytest.approx(copper / (copper + conduct))


def test_given_weights_go_by_stem_and_zero_drops_a_word():
    weights = {"Conducting": 3, "wood": 0, "burn": 0}
    assert match("it conducts and it burns", weights=weights, consistency="binary") == Match(3 / 5, 1)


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
