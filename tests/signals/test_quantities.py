"""Quantities as students write them. The cases are model-written and model-labelled."""

import random

import pytest

from gradetune import Answer
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.evaluation.probes import make_probes
from gradetune.signals.quantities import read_quantities
from gradetune.signals.quantity_match import wrong_quantities

pytestmark = pytest.mark.all_probes
CASES = {
    ("How long is the plank?", "The plank is 1.5 m long."): (
        "150 cm; 1,5 m; 1.5m; one and a half metres; 1 m 50 cm; 1½ meters; 1.5; 1500 mm, by 2 rulers; long; "
        "it is 1.50 meeters; 0.5 m + 1 m = 1.5 m",
        "15 m; 1.5 km; 1.5 kg; 1.6 m; -1.5 m; two metres; 1.5 m²; 15; the plank is more like 150 m long",
    ),
    ("How much work is done?", "The work is 6 J."): (
        "6 joules; six j; 6 N m; 6 N·m; 0.006 kJ; 2 N x 3 m = 6 J; 6e0 J",
        "6 N; 6 kJ; 60 N; 6 W; 6 J/s; 2 x 3 = 5; sixty joules",
    ),
    ("It was 10 °C and got 4 degrees colder. What is it now?", "It is now 6 °C."): (
        "6 degrees; 6 C; six degrees celcius; 42.8 °F; 279.15 K; 10 - 4 = 6 °C; 10 minus 4 is 6 degrees",
        "-6 degrees Celsius; 6 degrees Fahrenheit; minus six degrees; 6 K; 6 degrees below zero; 10 °C; 14",
    ),
    ("How fast does light go?", "Light goes at 3 × 10^8 m/s."): (
        "300,000 km/s; 3e8 m s-1; 3x10⁸ metres per second; 300 million m/s; 2.998 × 10^8 m/s",
        "3 × 10^6 m/s; 3e8 km/h; 3 × 10^-8 m/s; 3e8 m; 3e8 m/s^2",
    ),
    ("What share is left?", "A quarter is left."): (
        "25%; 0.25; 1/4; 1 in 4; 2/8",
        "0.25%; 1/3; 75 percent; half",
    ),
    ("Solve 3x + 12 = 0.", "x = -4"): (
        "-4; x = − 4; x is negative four; -12/3 = -4",
        "4; x = +4; x > -4; x = -0.4",
    ),
    ("What does the pump draw?", "It draws 5 mW."): ("5 mw; 0.005 W; 5 milliwatts", "5 MW; 5 W; 5 mV"),
    ("What goes in?", "It takes 200 g of flour and 50 g of sugar."): (
        "50 g sugar and 0.2 kg flour; 200 grams of flour",
        "50 g of flour and 200 g of sugar; 200 g of flour and 5 g of sugar",
    ),
    ("Give 2 km in metres.", "It is 2000 m."): ("2000; 2,000 metres", "200; 2000 cm; 20. That is what I get"),
    ("What does the pump move?", "It moves 6 litres of oil per minute."): (
        "6 L; 0.1 l/s",
        "6 L of oil an hour",
    ),
    ("Why does ice float?", "It is less dense than water."): ("it has 0.9 g/cm3; 9% lighter", ""),
}


@pytest.mark.parametrize(("question", "reference"), CASES)
def test_only_another_quantity_in_the_references_place_is_wrong(question, reference):
    right, wrong = (list(filter(None, texts.split("; "))) for texts in CASES[question, reference])
    found = [text for text in (*right, *wrong) if wrong_quantities(Answer(question, reference, text))]
    assert found == wrong


@pytest.mark.parametrize(
    ("code", "reference", "right", "wrong"),
    [
        ("de", "Es sind 2,5 kg.", "zwei komma fünf Kilogramm", "2,5 Gramm"),
        ("de", "Es dauert 1.200 Sekunden.", "zwanzig Minuten", "zwölf Minuten"),
        ("fr", "Il fait moins 3 °C.", "moins trois degrés", "trois degrés"),
        ("es", "Mide 1,2 metros.", "120 centímetros", "doce metros"),
    ],
)
def test_in_other_languages(code, reference, right, wrong):
    found = [bool(wrong_quantities(Answer("?", reference, text, language=code))) for text in (right, wrong)]
    assert found == [False, True]


def test_agreeing_with_any_reference_will_do():
    answer = Answer("What is g?", "It is 9.8 N/kg.", "10 N/kg")
    assert wrong_quantities(answer)
    assert not wrong_quantities(Answer(*[*vars(answer).values()][:3], other_references=("About 10 m/s².",)))


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_read_without_an_error(seed):
    draw = random.Random(seed)
    pieces = [
        *"0123456789",
        *" ./,-−^e×%°$/½²()=\n",
        "m",
        "kg",
        " per ",
        "half",
        "10^",
        "dB",
        "9" * 400,
        "\ud83d",
    ]
    pieces += ["__class__", "nan", "inf", "dimensionless", "degC", "٣", "million", "twenty ", "delta_"]
    for _ in range(300):
        reference, text = ("".join(draw.choices(pieces, k=draw.randint(1, 12))) for _ in range(2))
        assert all(one.text for one in read_quantities(text))
        assert isinstance(wrong_quantities(Answer("", reference, text)), list)


def test_probes_change_a_quantity_or_only_its_unit():
    answers = [Answer(question, reference, "no idea", "incorrect") for question, reference in CASES]
    probes = make_probes(answers, Scale.named(SEMEVAL[2]))
    wrong, converted = (
        [bool(wrong_quantities(probe.answer)) for probe in probes if probe.kind == kind]
        for kind in ("wrong_quantity", "converted_quantity")
    )
    assert len(wrong) > 15 and all(wrong) and len(converted) > 5 and not any(converted)
