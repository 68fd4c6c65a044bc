import random

import pytest

from gradetune.signals.negation import content_words
from gradetune.signals.polarity import concept_words


@pytest.mark.parametrize(
    ("text", "negated"),
    [
        ("Copper conducts heat", ""),
        ("Wood does not conduct heat", "conduct heat"),
        ("wood doesn’t conduct", "conduct"),
        ("wood doesnt conduct", "conduct"),
        ("Wood never conducts", "conducts"),
        ("Wood cannot conduct", "conduct"),
        ("Wood is not able to conduct", "conduct"),
        ("The bulb is not going to light", "light"),
        ("The bulb fails to light", "light"),
        ("Seeds sprout without light", "light"),
        ("There is no gap", "gap"),
        ("No current flows", "current flows"),
        ("It is neither hot nor cold", "hot cold"),
        ("It is not hot or cold", "hot cold"),
        ("It melts instead of burning", "burning"),
        ("It melts rather than burns", "burns"),
        # The scope ends with its clause or phrase.
        ("It does not sink, it floats", "sink"),
        ("It does not sink but floats", "sink"),
        ("It does not sink because ice is light", "sink"),
        ("It does not sink. Ice floats", "sink"),
        ("The bulb is not connected to the battery", "connected"),
        ("The bulb is not in a closed path", "closed path"),
        ("It is not as dense as water", "dense"),
        # Cues that negate nothing.
        ("It not only floats but also melts", ""),
        ("It doesn't just float", ""),
        ("No, ice floats", ""),
        ("No it floats", ""),
        ("no because ice floats", ""),
        ("No that's ice", ""),
        ("No it does not sink", "sink"),
        ("No copper does not rust", "rust"),
        ("no not connected", "connected"),
        ("No current flows, so it does not light", "current flows light"),
        # Double negation.
        ("It is not without mass", ""),
        ("It never fails to light", ""),
        ("No plant grows without light", "plant grows"),
    ],
)
def test_scope(text, negated):
    assert [word for word, is_negated in content_words(text) if is_negated] == negated.split()


def test_cues_and_function_words_are_not_content():
    assert list(content_words("The ice is not in the water")) == [("ice", False), ("water", True)]


def test_concept_words_are_the_content_words():
    pieces, choose = (
        ["going", "to", "no", "nor", "isn't", "rather", "than", ",", "the", "ice"],
        random.Random(0),
    )
    for _ in range(500):
        text = " ".join(choose.choices(pieces, k=choose.randrange(7)))
        assert concept_words(text) == [word for word, _ in content_words(text)]


def test_extra_cues():
    assert list(content_words("eis nicht dicht", {"nicht"})) == [("eis", False), ("dicht", True)]
