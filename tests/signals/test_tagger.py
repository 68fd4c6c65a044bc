import random
from fractions import Fraction

import pytest

from gradetune.config.schema import TaggerConfig
from gradetune.signals.tagger import ALGORITHM, Tagger

REFERENCE = "The water was evaporated, leaving the salt."
WORKED = [
    ("the water was evaporated leaving the salt", 1, 0),
    ("The water was boiled, leaving the salt.", 11 / 14, 1),
    ("The water evaporated and left salt.", 15 / 28, 2),
    ("Salt stays when water was evaporated", 9 / 28, 3),
    ("I used a filter.", 0, 4),
    ("The water wasn’t evaporated, leaving the salt.", 11 / 14, 4),
]
THRESHOLDS = [
    (0.8, 0.6, 0.35, 0.2),
    (0.66, 0.33),
    (0.8, 0.6, 0.4, 0.2),
    (0.84, 0.7, 0.56, 0.42, 0.28, 0.14),
    (1.0,),
]


def tagger(**settings):
    return Tagger(TaggerConfig(**settings))


@pytest.mark.parametrize(("answer", "similarity", "level"), WORKED)
def test_worked_values(answer, similarity, level):
    tagging = tagger().tag([REFERENCE], answer)
    assert (tagging.similarity, tagging.tag) == (similarity, f"[DIFF{level}]")


def test_golden_algorithm_1():
    """Never edit these values: stored graders rely on them. Other tags need another algorithm number."""
    assert (ALGORITHM, tagger().version) == (1, "1-5b8ee515cb5b")
    other = tagger(thresholds=(0.66, 0.33), similarity="edit", negation_cues=("dont",), reference="closest")
    assert other.version == "1-a32fdae89e01"
    answers = [answer for answer, _, _ in WORKED] + [
        "ＴＨＥ water was evaporated-leaving the SALT",
        "the water was evaporated leaving 1.5 salt",
        "the water's evaporated leaving the salt",
        "the water dont evaporated leaving the salt",
        "the water was 蒸发掉 leaving the salt",
        "",
    ]
    assert [tagger().tag([REFERENCE], a).level for a in answers] == [0, 1, 2, 3, 4, 4, 0, 0, 1, 1, 1, 4]
    assert [other.tag([REFERENCE], a).level for a in answers] == [0, 0, 1, 2, 2, 2, 0, 0, 0, 2, 0, 2]


def test_equal_settings_give_equal_versions():
    respelt = tagger(
        thresholds=["0.80", 0.6, 0.35, 0.2], negation_cues=["Never", "no", "cannot", "NOT", "no"]
    )
    assert respelt.version == tagger(negation_suffixes=["n’t"]).version == tagger().version


def test_each_setting_changes_the_version():
    changes = {
        "thresholds": (0.8, 0.6, 0.35, 0.2000001),
        "similarity": "jaccard",
        "negation_rule": False,
        "negation_cues": ("not",),
        "negation_suffixes": (),
        "reference": "closest",
        "languages": ("de",),
    }
    assert changes.keys() == TaggerConfig.model_fields.keys()
    versions = {tagger().version, *(tagger(**{key: value}).version for key, value in changes.items())}
    assert len(versions) == len(changes) + 1


@pytest.mark.parametrize(
    ("reference", "answer", "similarity", "level"),
    [
        ("a b c d e", "a b c d", 0.8, 0),
        ("a b c d e", "a b c", 0.6, 1),
        ("a b c d e f g h i j k l m n o p q r s t", "a b c d e f g", 0.35, 2),
        ("a b c d e", "a", 0.2, 3),  # 1 - 4/5 is below 0.2 in floats
    ],
)
def test_a_similarity_on_a_threshold_takes_the_more_similar_tag(reference, answer, similarity, level):
    tagging = tagger().tag([reference], answer)
    assert (tagging.similarity, tagging.level) == (similarity, level)


@pytest.mark.parametrize("cue", ["not", "No", "NEVER", "cannot", "isn't", "won’t"])
def test_a_cue_on_just_one_side_gives_the_last_tag(cue):
    negated = f"{REFERENCE} {cue}"
    assert tagger().tag([REFERENCE], negated).level == tagger().tag([negated], REFERENCE).level == 4
    assert tagger(thresholds=(0.5,)).tag([REFERENCE], negated).level == 1
    assert tagger().tag([f"{REFERENCE} not"], negated).level <= 1
    assert tagger(negation_rule=False).tag([REFERENCE], negated).level == 0


@pytest.mark.parametrize("word", ["nothing", "knot", "plant", "dont", "nicht"])
def test_other_words_are_cues_only_when_set(word):
    assert tagger().tag([REFERENCE], f"{REFERENCE} {word}").level == 0
    assert tagger(negation_cues=[word.upper()]).tag([REFERENCE], f"{REFERENCE} {word}").level == 4


def test_an_empty_suffix_does_not_make_every_word_a_cue():
    assert not tagger(negation_suffixes=[""]).has_cue(["water"])


def test_several_references():
    references = ["It does not stay liquid.", "It boils away.", "It boils off."]
    first = tagger().tag(references, "it boils")
    closest = tagger(reference="closest").tag(references, "it boils")
    assert (first.reference, first.level) == (references[0], 4)
    assert (closest.reference, closest.similarity, closest.level) == (references[1], 2 / 3, 1)


def test_texts_without_words_are_not_similar():
    assert tagger().tag(["?"], "").similarity == 0


def edit_distance(a, b):
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            swap = table[i - 1][j - 1] + (a[i - 1] != b[j - 1])
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, swap)
    return table[-1][-1]


def slow_similarity(a, b, kind):
    jaccard = Fraction(len(set(a) & set(b)), len(set(a) | set(b)))
    edit = 1 - Fraction(edit_distance(a, b), max(len(a), len(b)))
    return {"jaccard": jaccard, "edit": edit, "both": (jaccard + edit) / 2}[kind]


@pytest.mark.parametrize("kind", ["both", "jaccard", "edit"])
def test_the_tagger_equals_its_exact_twin(kind):
    rng = random.Random(0)
    vocabulary = [*["salt", "water", "the", "was", "1.5", "gas"] * 5, "not", "isn't"]
    on_a_threshold = 0
    for _ in range(1500):
        a, b = (rng.choices(vocabulary, k=rng.randint(fewest, 10)) for fewest in (1, 0))
        thresholds = rng.choice(THRESHOLDS)
        bounds = [Fraction(str(threshold)) for threshold in thresholds]
        similarity = slow_similarity(a, b, kind)
        level = next((n for n, bound in enumerate(bounds) if similarity >= bound), len(bounds))
        if ("not" in a or "isn't" in a) != ("not" in b or "isn't" in b):
            level = len(bounds)
        tagging = tagger(similarity=kind, thresholds=thresholds).tag([" ".join(a)], ", ".join(b).upper())
        assert (tagging.similarity, tagging.level) == (float(similarity), level), (a, b, thresholds)
        on_a_threshold += similarity in bounds
    assert on_a_threshold > 10
