"""SemEval-2013 task 7's own data, which is not in the repository. See docs/data.md."""

import os
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from gradetune.config.schema import DataConfig, TaggerConfig
from gradetune.data.answers import by_split
from gradetune.data.scale import SEMEVAL
from gradetune.data.sources import read_corpus
from gradetune.signals.tagger import Tagger

FOLDER = os.environ.get("GRADETUNE_TEST_DATA", "")
pytestmark = pytest.mark.skipif(not FOLDER, reason="GRADETUNE_TEST_DATA names no folder with SemEval's data")

# Questions, then answers per grade from non_domain to correct.
COUNTS = {
    "scientsbank": {
        "train": (135, 23, 1115, 499, 1324, 2008),
        "test_ua": (135, 3, 133, 58, 113, 233),
        "test_uq": (15, 0, 193, 64, 175, 301),
        "test_ud": (46, 20, 1222, 417, 986, 1917),
    },
    "beetle": {
        "train": (47, 195, 113, 1049, 919, 1665),
        "test_ua": (47, 23, 17, 111, 112, 176),
        "test_uq": (9, 40, 19, 244, 172, 344),
    },
}
TAGS = {"scientsbank": [14, 26, 231, 842, 3856], "beetle": [49, 192, 561, 801, 2338]}
FIVE_WAY = [
    ("semeval-5way-rebuilt.zip", "scientsbank"),
    ("semeval-5way-rebuilt.zip", "beetle"),
    ("scientsbank-hub-layout", "scientsbank"),
]


@cache
def read(name, corpus, ways=None):
    return read_corpus(Path(FOLDER, name), DataConfig(corpus=corpus, ways=ways)).answers


@pytest.mark.parametrize(("name", "corpus"), FIVE_WAY)
def test_split_counts(name, corpus):
    counts = {
        split: (
            len({a.question_key for a in members}),
            *(sum(a.grade == g for a in members) for g in SEMEVAL[5]),
        )
        for split, members in by_split(read(name, corpus)).items()
    }
    assert counts == COUNTS[corpus]


@pytest.mark.parametrize(("name", "corpus"), FIVE_WAY)
def test_tag_counts_of_the_training_split(name, corpus):
    tagger = Tagger(TaggerConfig())
    levels = Counter(
        tagger.tag(a.references, a.student_answer).level for a in by_split(read(name, corpus))["train"]
    )
    assert [levels[level] for level in range(5)] == TAGS[corpus]


@pytest.mark.parametrize("ways", [2, 3])
@pytest.mark.parametrize("corpus", COUNTS)
def test_collapsed_labels_equal_the_organisers(corpus, ways):
    assert read("semeval-5way-rebuilt.zip", corpus, ways) == read("semeval-3way.zip", corpus, ways)
