"""A person's grade is never invented, ignored or reversed."""

from dataclasses import replace

import numpy as np
import pytest

import gradetune
from graders import saved, tuned
from gradetune import Grader, GradetuneError, InputError
from gradetune.cli.app import main
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus, read_sample
from gradetune.grader.decision import DecisionRule
from gradetune.registry.store import client
from gradetune.updating.new_answers import NewAnswers
from gradetune.updating.parent import Parent
from gradetune.updating.update import run_update
from quizzes import written

POINTS = {"correct": "2", "partially_correct_incomplete": "1"}
SAMPLE = [replace(a, grade=POINTS.get(a.grade, "0")) for a in read_sample().answers]
TRAIN, UNSEEN, NEW = ([a for a in SAMPLE if a.split == split] for split in ("train", "test_ua", "test_uq"))
FIRST = "models:/quiz/1"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """The first question is worth 1 point, which the file does not say."""
    folder = tmp_path_factory.mktemp("quiz")
    answers = [
        replace(a, grade=min(a.grade, "1")) if a.question_id == TRAIN[0].question_id else a for a in TRAIN
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        own = {"method": "stack", "stack.models": [], "grade.target_accuracy": 0.6, "gate.max_fooled": 1}
        tuned("quiz", saved(answers, folder / "quiz.csv"), own)
        gradetune.promote("quiz", 1, force=True, reason="It is the first.")
    return folder / "home"


@pytest.fixture
def home(registry, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(registry))


@pytest.fixture
def sheet(tmp_path):
    """The rows that `grade` writes for answers that nobody has graded."""
    path = saved([replace(a, grade=None, split="train") for a in UNSEEN[6:]], tmp_path / "new.csv")
    return gradetune.grade(FIRST, path).records()


def learnt(rows, tmp_path):
    path = written(tmp_path / "filled.csv", [rows[0], *(row.values() for row in rows)])
    new = NewAnswers.of(read_corpus(path, DataConfig()), Parent.of(FIRST), DataConfig())
    return {a.student_answer: a.grade for a in (*new.fair, *new.reviewed, *new.test)}


def other(grade):
    return "1" if grade != "1" else "0"


def expected_grades(model, answers):
    """Of the members alone, without the grades that are recalled."""
    grader = Grader.load(model)
    grader.decision = DecisionRule()
    return np.array([one.expected_grade for one in grader.grade(answers)])


def test_no_member_counts_against_its_evidence_and_learnt_answers_get_their_grades():
    grader, own = Grader.load(FIRST), Parent.of(FIRST).training.answers
    layer = next(iter(grader.members.values())).stack.known_layer
    for block in layer[:12].reshape(4, 3, 3):  # evidence for the best grade, or the worst, counts for it
        assert block[2, 2] >= block[2, 0] - 1e-9 and block[0, 0] >= block[0, 2] - 1e-9
    graded = grader.grade(own)
    assert [one.predicted_grade for one in graded] == [a.grade for a in own]
    assert not any(one.needs_review for one in graded if not one.flags and one.certainty is not None)
    errors = [
        np.mean(abs(expected_grades(FIRST, part) - [int(a.grade) for a in part])) for part in (own, UNSEEN)
    ]
    assert errors[0] < errors[1]


def test_an_update_learns_the_corrections_passes_the_default_gate_and_outlives_its_parent(tmp_path):
    given = Grader.load(FIRST).grade(UNSEEN[6:])
    wrong = [
        replace(a, split="train")
        for a, one in zip(UNSEEN[6:], given, strict=True)
        if one.predicted_grade != a.grade
    ]
    path = saved([*wrong, *(replace(a, split="train") for a in NEW[:60])], tmp_path / "new.csv")
    outcome = gradetune.update(FIRST, path, settings={"data.test_share": 0})
    after = Grader.load(outcome["model_uri"]).grade(wrong)
    assert len(wrong) > 20 and [one.predicted_grade for one in after] == [a.grade for a in wrong]
    truth = np.array([int(a.grade) for a in wrong])
    before, now = (abs(expected_grades(model, wrong) - truth) for model in (FIRST, outcome["model_uri"]))
    assert np.mean(now < before) > 0.8

    result = gradetune.promote("quiz", outcome["version"], dry_run=True)
    assert result["settings"]["metric"] == "qwk"
    assert [c["detail"] for c in result["checks"] if c["status"] != "passed"] == []
    again = gradetune.update(
        outcome["model_uri"], saved([replace(NEW[-1], split="train")], path), settings={"data.test_share": 0}
    )
    client().delete_model_version("quiz", outcome["version"])
    assert gradetune.report("quiz", tmp_path / "a.html", version=again["version"], nssc=False)["artifact"]


def test_an_update_that_learnt_wrong_grades_is_refused_by_the_gate(tmp_path):
    flipped = [replace(a, grade=str(2 - int(a.grade))) for a in TRAIN]
    outcome = gradetune.update(FIRST, saved(flipped, tmp_path / "new.csv"))
    checks = gradetune.promote("quiz", outcome["version"], dry_run=True)["checks"]
    assert {check["name"]: check["status"] for check in checks}["champion"] == "failed"


def test_of_two_updates_at_once_the_second_says_so(tmp_path):
    def begun(answers):
        parent, path = (
            Parent.of(FIRST),
            saved([replace(a, split="train") for a in answers], tmp_path / "a.csv"),
        )
        return parent, NewAnswers.of(read_corpus(path, DataConfig()), parent, DataConfig()), None

    first, second = begun(NEW[:10]), begun(NEW[-10:])
    version = run_update(*first)["version"]
    with pytest.raises(GradetuneError, match=f"Run it again on models:/quiz/{version}"):
        run_update(*second)
    assert gradetune.models("quiz")["models"][0]["aliases"]["challenger"] == version


def test_corrections_that_were_typed_over_predictions_are_learnt(sheet, tmp_path):
    for number, row in enumerate(sheet):
        row["reviewed_grade"] = "2" if number < 3 else ""
        row["predicted_grade"] = other(row["predicted_grade"]) if 3 <= number < 30 else row["predicted_grade"]
    expected = {row["student_answer"]: row["reviewed_grade"] or row["predicted_grade"] for row in sheet[:30]}
    assert learnt(sheet, tmp_path) == expected
    sheet[5]["confidence"] = 0.0123
    with pytest.raises(InputError, match=r"row 7: .* not known which .* delete the column predicted_grade"):
        learnt(sheet, tmp_path)
    moved = [row | {"reviewed_grade": expected.get(row["student_answer"], "")} for row in sheet]
    assert (
        learnt([{k: v for k, v in row.items() if k != "predicted_grade"} for row in moved], tmp_path)
        == expected
    )


def test_grades_that_agree_with_the_predictions_are_never_dropped(sheet, tmp_path):
    rows = [row | {"grade": row["predicted_grade"]} for row in sheet if not row["needs_review"]][:20]
    assert len(learnt([rows[0] | {"grade": other(rows[0]["grade"])}, *rows[1:]], tmp_path)) == 20
    for copied in (rows, [{k: v for k, v in row.items() if k != "predicted_grade"} for row in rows]):
        with pytest.raises(InputError, match=r"20 of the 20 .* look copied.* to a column reviewed_grade"):
            learnt(copied, tmp_path)
    assert len(learnt([row | {"reviewed_grade": row["grade"]} for row in rows], tmp_path)) == 20
    many = [row | {"grade": row["predicted_grade"], "needs_review": False} for row in sheet]
    with pytest.raises(InputError, match="113 of the 114"):
        learnt([many[0] | {"grade": other(many[0]["grade"])}, *many[1:]], tmp_path)


@pytest.mark.parametrize("first_points", ["0.0", "1.0"], ids=["ungraded", "partly graded"])
def test_canvas_placeholders_are_not_learnt_and_the_final_total_waits_for_the_person(tmp_path, first_points):
    own = [a for a in UNSEEN if a.question_id == UNSEEN[-1].question_id]
    rows = [[n, a.student_answer, "0.0" if n else first_points, 0, 0] for n, a in enumerate(own)]
    path = written(
        tmp_path / "canvas.csv", [["id", f"77: {own[0].question}", "2.0", "n correct", "n incorrect"], *rows]
    )

    def wide(path):
        return gradetune.grade(FIRST, path, settings={"grade.wide": True, "grade.review_share": 1}).records()

    table = wide(path)
    assert [row["final_total"] for row in table[1:]] == [None] * (len(own) - 1)
    table[1]["reviewed_grade (Q1)"], table[2]["reviewed_grade (Q1)"] = "2", "0"
    table[3]["predicted_grade (Q1)"] = typed_over = other(table[3]["predicted_grade (Q1)"])
    people = {1: "2", 2: "0", 3: typed_over} | ({0: "1.0"} if float(first_points) else {})
    assert learnt(table, tmp_path) == {own[n].student_answer: grade for n, grade in people.items()}
    totals = [(row["final_total"], row["answers_to_review"]) for row in wide(tmp_path / "filled.csv")]
    assert totals == [(people[n][0], 0) if n in people else (None, 1) for n in range(len(own))]


def test_a_stated_maximum_is_accepted_and_obeyed_and_an_unstated_one_is_not_passed_unseen(tmp_path):
    grader, first = Grader.load(FIRST), TRAIN[0]
    right = replace(first, student_answer=first.reference_answer)
    unstated, stated = grader.grade([right, replace(right, max_grade=1)])
    assert unstated.predicted_grade == "1" or unstated.needs_review
    assert (stated.predicted_grade, stated.probabilities["2"], stated.expected_grade <= 1) == ("1", 0, True)
    best = next(a for a in Parent.of(FIRST).training.answers if a.grade == "2")
    assert [
        one.predicted_grade for one in grader.grade([replace(best, max_grade=m) for m in (1, 1.5, 3, 10)])
    ] == ["1", "1.5", "2", "10"]
    assert grader.grade([replace(NEW[0], max_grade=1)])[0].certainty is None

    later = [
        replace(a, grade=min(a.grade, "1"), split="train")
        for a in UNSEEN
        if a.question_id == first.question_id
    ]
    outcome = gradetune.update(FIRST, saved(later, tmp_path / "new.csv", max_grade=[1] * len(later)))
    [again] = Grader.load(outcome["model_uri"]).grade([right])
    assert (again.predicted_grade, again.probabilities["2"]) == ("1", 0)


def test_an_answer_in_another_language_never_skips_review():
    grader = Grader.load(FIRST)
    foreign = [
        replace(TRAIN[0], student_answer=t)
        for t in ("weil die Sonne das Wasser erwärmt", "porque el agua se evapora")
    ]
    assert [one.certainty for one in grader.grade(foreign)] == [None, None]
    assert all(one.needs_review for one in grader.grade(foreign, target_accuracy=0.01))


@pytest.mark.parametrize("command", ["xlsx", "csv", "update"])
def test_a_full_disk_is_one_line(tmp_path, monkeypatch, capsys, command):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    path = saved([replace(a, split="train") for a in NEW[:10]], tmp_path / "new.csv")
    where = {
        "xlsx": "zipfile.ZipFile.write",
        "csv": "os.fsync",
        "update": "gradetune.modeling.arrays.save_file",
    }
    monkeypatch.setattr(where[command], full)
    words = ["grade", FIRST, path, "-o", tmp_path / f"out.{command}"]
    with pytest.raises(SystemExit) as stop:
        main([*map(str, ["update", FIRST, "--data", path] if command == "update" else words)])
    last = capsys.readouterr().err.splitlines()[-1]
    assert stop.value.code in (1, 2) and last.startswith("error:") and "No space left" in last
    assert not list(tmp_path.glob("out.*"))
