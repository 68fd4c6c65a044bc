import random
from collections import Counter
from dataclasses import replace

import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.answers import Answer
from gradetune.data.splits import assign_splits, separate
from gradetune.errors import InputError

ANSWERS = [Answer(f"Q{q}", "R", f"answer {n}", str(n % 3)) for q in range(20) for n in range(50)]


def sides(answers, **settings):
    return [answer.split for answer in assign_splits(answers, DataConfig(**settings))]


def test_shares():
    data, test = separate(ANSWERS, DataConfig())
    unseen = data.unseen_question()
    assert len(data.train) + len(data.validation) + len(test) == len(ANSWERS)
    assert len(test) / len(ANSWERS) == pytest.approx(0.15, abs=0.03)
    assert len({a.question for a, held in zip(data.validation, unseen, strict=True) if held}) == 2
    assert unseen.count(False) / (len(data.train) + unseen.count(False)) == pytest.approx(0.1, abs=0.03)
    assert Counter(data.merged().train) == Counter([*data.train, *data.validation])


def test_golden_test_split():
    """Another hash would move an earlier grader's training answers into a later comparison's test split."""
    assert [n for n, side in enumerate(sides(ANSWERS)[:50]) if side == "test"] == [1, 20, 27, 28, 29]


def test_test_answers_stay_as_the_file_grows_and_is_reordered():
    def in_test(answers):
        return {answer for answer, side in zip(answers, sides(answers), strict=True) if side == "test"}

    part = random.Random(0).sample(ANSWERS[:500], 200)
    assert in_test(part) == in_test(ANSWERS) & set(part) != set()


def test_no_grade_has_a_say():
    assert sides([replace(answer, grade=None) for answer in ANSWERS]) == sides(ANSWERS)


def test_copies_of_an_answer_are_on_one_side():
    copies = [
        replace(
            a,
            question=f"{a.question} ",
            student_answer=f" {a.student_answer.upper()}\n",
            id="copy",
            grade="9",
        )
        for a in ANSWERS
    ]
    assert sides([*ANSWERS, *copies]) == sides(ANSWERS) * 2


@pytest.mark.parametrize(("given", "carved"), [("test_uq", "validation"), ("validation", "test")])
def test_only_the_missing_split_is_carved_out(given, carved):
    found = sides([*(replace(answer, split=given) for answer in ANSWERS[:100]), *ANSWERS[100:]])
    assert (set(found[:100]), set(found[100:])) == ({given}, {"train", carved})


def test_shares_of_zero_hold_nothing_out():
    assert set(sides(ANSWERS, test_share=0, validation_answer_share=0, validation_question_share=0)) == {
        "train"
    }


def test_the_only_question_is_not_held_out():
    assert "train" in sides(ANSWERS[:50], validation_question_share=0.9)


def test_the_scale_does_not_depend_on_test_answers():
    data, _ = separate([*ANSWERS, Answer("Q", "R", "A", "3", split="test")], DataConfig())
    assert data.scale.names == ("0", "1", "2")


@pytest.mark.parametrize(("grade", "levels"), [("two", None), ("99", None), ("3", [0, 1, 2])])
def test_a_wrong_test_grade_is_refused_before_training(grade, levels):
    with pytest.raises(InputError, match=f"row 9: .*{grade}"):
        separate(
            [*ANSWERS, Answer("Q", "R", "A", grade, split="test", origin="row 9")], DataConfig(levels=levels)
        )


def test_data_with_nothing_to_train_on():
    with pytest.raises(InputError, match="no training answers"):
        separate([replace(answer, split="test") for answer in ANSWERS], DataConfig())
