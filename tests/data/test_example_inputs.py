"""Model-labelled files as people save them, in the folder that GRADETUNE_TEST_INPUTS names."""

import os
from pathlib import Path

import pytest

import gradetune

FOLDER = Path(os.environ.get("GRADETUNE_TEST_INPUTS", "unset"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="GRADETUNE_TEST_INPUTS names no folder")


@pytest.mark.parametrize("name", ["clean.csv", "european-excel.csv", "unicode-text.csv", "records.jsonl"])
def test_one_quiz_saved_in_four_ways(name):
    train = gradetune.check(FOLDER / name)["splits"]["train"]
    assert (train["answers"], train["questions"]) == (10, 2)
    assert train["grades"] == {"0": 5, "1": 1, "1.5": 1, "2": 3}
    typed = [row[2] or "" for row in gradetune.tag(FOLDER / name).rows[3:9]]
    assert typed == ["None", "", "0", "-5 degrees", "=32 °F", "NA"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two-score-columns.csv", r"'score_1' and 'score_2'.*data\.columns\.grade="),
        ("misspelt-grade.csv", r"row 5: .*Did you mean 'irrelevant'"),
    ],
)
def test_refusals(name, message):
    assert gradetune.tag(FOLDER / name).rows
    for command in (gradetune.check, gradetune.train):
        with pytest.raises(gradetune.InputError, match=message):
            command(data=FOLDER / name)
