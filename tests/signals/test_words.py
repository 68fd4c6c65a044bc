import pytest

from gradetune.signals.words import words, words_and_pauses


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wasn't wasn’t WASN‘T wasnʼt", ["wasn't"] * 4),
        ("1.5 volts, then 2.", ["1.5", "volts", "then", "2"]),
        ("non-metal and/or snake_case", ["non", "metal", "and", "or", "snake", "case"]),
        ("salt.Water", ["salt", "water"]),
        ("'quoted' students'", ["quoted", "students"]),
        ("ﬁlter ＡＢ H₂O", ["filter", "ab", "h2o"]),
        ("Straße cafe\u0301", ["strasse", "caf\u00e9"]),
        ("a\u00a0b\r\nc", ["a", "b", "c"]),
        ("水蒸发。", ["水", "蒸", "发"]),
        ("पानी गरम", ["पानी", "गरम"]),
        (" ?! ", []),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_a_dash_is_a_pause_but_a_hyphen_or_decimal_point_is_not():
    assert words_and_pauses("non-metal - 1.5, so") == ["non", "metal", "-", "1.5", ",", "so"]


def test_the_ascii_shortcut_finds_the_same_words():
    import random

    from gradetune.signals import words as module

    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("aZ19.'-_ ,(\n\t\x0b\x1c", k=9))
        assert module.words(text) == module._WORDS.findall(text.casefold())
        assert module.words_and_pauses(text) == module._WORDS_AND_PAUSES.findall(text.casefold())
