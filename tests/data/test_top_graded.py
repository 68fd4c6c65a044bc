"""With no reference answer, a question's top-graded training answers stand in."""

from dataclasses import replace

import numpy as np
import pytest

import gradetune
from graders import UNDEFENDED, saved, trained, world
from gradetune import Answer
from gradetune.config.schema import DataConfig
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.splits import separate
from gradetune.data.top_graded import MOST, StandIns
from gradetune.modeling.backbone import load_tokenizer
from tiny import Rig, shared_model, some_answers, tiny_config

WITHOUT = {"data.columns.reference_answer": "", "data.columns.question": ""}


@pytest.mark.parametrize("seed", range(5))
def test_an_answer_is_compared_with_neither_itself_nor_a_held_out_one(seed):
    bare = [replace(a, question="", reference_answer="") for a in world(6, 12 + 10 * seed, seed)]
    data, test = separate([*bare, *bare[:9]], DataConfig(), quotes=True)
    best = {(a.question_id, a.student_answer) for a in data.train if a.grade == "correct"}
    assert not any(data.unseen_question())
    for answer in (*data.train, *data.validation, *test):
        assert answer.student_answer not in answer.other_references and len(answer.other_references) <= MOST
        assert {(answer.question_id, text) for text in answer.other_references} <= best
    assert all(answer.references[0] for answer in test)


def test_by_default_only_words_that_mark_several_top_graded_answers_stand_in():
    said = {
        "correct": ["salt stays behind", "the salt stays, Ann", "salt stays there"],
        "incorrect": ["it melts"],
    }
    train = [
        Answer("", "", f"hello {text}", grade, question_id="1") for grade in said for text in said[grade]
    ]
    later, scale = replace(train[0], split="test"), Scale.named(SEMEVAL[2])
    assert StandIns(train, scale, False).given(later).other_references == ("salt stays",)
    # Without its own words, too few students have used them.
    assert StandIns(train, scale, False).given(train[0]).other_references == ()


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"method": "stack", "model.name": "deberta"}, "closest"),
        ({"method": "nssc", "model.name": "bert", "search.metric": "accuracy"}, "top_graded"),
        ({"model.name": "qwen3", "train.epochs": 1}, "closest"),
    ],
    ids=["stack", "nssc", "diffcl"],
)
def test_a_study_runs_on_ids_and_answers_alone_and_its_grader_needs_no_more(tmp_path, settings, reference):
    path = saved(answers := world(6, 30), tmp_path / "a.csv")
    own = {"model.name": str(shared_model(settings["model.name"]))}
    outcome = trained("quiz", path, settings | own | WITHOUT | UNDEFENDED | {"tagger.reference": reference})
    assert outcome["tagger_version"].endswith("-top-graded")
    assert outcome["tagger_version"][-10:] == gradetune.check(path, settings=WITHOUT)["tagger_version"][-10:]
    test = [a for a in answers if a.split == "test"]
    records = [
        {"question_id": a.question_id, "student_answer": a.student_answer, "same_quiz": True} for a in test
    ]
    *graded, new = gradetune.Grader.load("models:/quiz/1").grade(
        [*records, records[0] | {"question_id": "new"}]
    )
    accuracy = np.mean([one.predicted_grade == a.grade for one, a in zip(graded, test, strict=True)])
    assert accuracy == pytest.approx(outcome["metrics"]["test"]["accuracy"])
    # Only the top-graded answers have the concepts of a question. Those of an incorrect answer are others.
    for grade, coverage in (("correct", 0.8 if reference == "top_graded" else 1), ("incorrect", 0)):
        own = [one.coverage for one, a in zip(graded, test, strict=True) if a.grade == grade]
        assert own == pytest.approx([coverage] * len(own), abs=0.1)
    assert all(one.known_question for one in graded) and (new.known_question, new.needs_review) == (
        False,
        True,
    )


def test_a_rubric_stands_in_the_shared_prefix_only_where_the_grader_was_trained_with_one():
    answers = [replace(a, rubric="2: says heat\n0: says cold") for a in some_answers(2, questions=1)]
    tokenizer = load_tokenizer(shared_model("qwen3"))
    for shows in (True, False):
        first, second = Rig.of(tiny_config("qwen3", {"prompt.rubric": shows})).encode(answers)
        assert first.prefix == second.prefix
        assert ("\n2: says heat\n0: says cold" in tokenizer.decode(first.prefix)) == shows
