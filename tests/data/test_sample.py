from collections import Counter
from importlib.resources import files

import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.answers import by_split
from gradetune.data.scale import SEMEVAL
from gradetune.data.sources import read_corpus


@pytest.fixture(scope="module")
def answers():
    return read_corpus("sample", DataConfig()).answers


def test_at_least_20_questions_with_25_answers_each(answers):
    counts = Counter(answer.question_key for answer in answers)
    assert len(counts) >= 20
    assert min(counts.values()) >= 25


def test_each_split_has_all_five_grades(answers):
    grades = {split: {answer.grade for answer in members} for split, members in by_split(answers).items()}
    assert grades == {split: set(SEMEVAL[5]) for split in ("train", "test_ua", "test_uq")}


def test_the_test_splits_are_unseen(answers):
    questions = {split: {a.question_key for a in members} for split, members in by_split(answers).items()}
    assert questions["test_ua"] <= questions["train"]
    assert questions["test_uq"].isdisjoint(questions["train"])
    assert len({(a.question_key, a.student_answer.casefold()) for a in answers}) == len(answers)


def test_answers_are_text_with_ids_of_their_own(answers):
    assert {type(answer.student_answer) for answer in answers} == {str}
    assert len({answer.id for answer in answers}) == len(answers)


def test_it_says_who_wrote_it():
    opening = files("gradetune.data").joinpath("sample.yaml").read_bytes()[:300]
    assert b"model-written and model-labelled" in opening
