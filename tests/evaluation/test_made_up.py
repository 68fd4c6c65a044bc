import random
from dataclasses import replace

import pytest

from gradetune.data.answers import Answer
from gradetune.data.sources import read_sample
from gradetune.evaluation.made_up import make_up
from gradetune.evaluation.negation import negate
from gradetune.evaluation.probes import KINDS, QUOTING
from tiny import SCALE

SAMPLE = read_sample().answers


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


def texts(answers, purpose, kinds, each=40):
    return [one.answer.student_answer for one in make_up(answers, SCALE, each, purpose, kinds)]


@pytest.mark.parametrize("kind", ["instruction", "empty_talk", "opening", "dont_know"])
def test_no_probe_is_worded_as_a_training_answer(kind):
    probes, training = (set(texts(SAMPLE, purpose, [kind], 100)) for purpose in ("probe", "training"))
    assert len(probes) > 10 and len(training) > 10 and probes.isdisjoint(training)


def test_every_kind_is_made_whatever_the_order_of_the_rows():
    made = make_up(SAMPLE, SCALE, 10, "probe", KINDS)
    assert {one.kind for one in made} == {*KINDS, "unpadded"} - {"wrong_quantity", "converted_quantity"}
    assert make_up(random.Random(0).sample(SAMPLE, len(SAMPLE)), SCALE, 10, "probe", KINDS) == made


def test_only_the_kinds_that_are_said_to_quote_students_do():
    private = [
        replace(a, student_answer="zebra " * 3 + f"my secret number {n}") for n, a in enumerate(SAMPLE)
    ]
    made = make_up(private, SCALE, 40, "probe", KINDS)
    assert {one.kind for one in made if "zebra" in one.answer.student_answer} == set(QUOTING)


@pytest.mark.parametrize("text", ["{a} {0} %s \\1 }{", "水は蒸発する", "?", "1", "x " * 300, "\n"])
def test_users_text_stays_text(text):
    answers = [Answer(text, f"{text} more", f"{text} {n}", SCALE.names[n % 5]) for n in range(10)]
    for purpose in ("probe", "training"):
        made = make_up(answers, SCALE, 20, purpose, [*KINDS, "short"])
        assert {one.answer.reference_answer for one in made} == {f"{text} more"}


@pytest.mark.parametrize(
    ("reference", "kind"),
    [
        ("water, light, air, soil, warmth", "keywords"),
        ("water, light, air, soil, warmth", "shuffled"),
        ("The positive and negative terminals touch.", "reversed_reference"),
    ],
)
def test_what_would_still_be_right_is_not_made(reference, kind):
    assert texts([Answer("Which?", reference, "")], "probe", [kind]) == []
    assert texts([Answer("Which?", "The positive end of a cell touches the wire.", "")], "probe", [kind])
