"""Data as people publish it: each is read right, or refused with advice that works."""

import json
import re
import shlex

import pytest

import gradetune
from graders import nssc, trained
from gradetune import InputError
from gradetune.cli.app import main
from gradetune.config.loading import parse_config, parse_pairs
from gradetune.data.sources import read_corpus
from quizzes import written

HEADER = ["question", "reference_answer", "student_answer", "grade"]
RUBRIC = {
    "Incorrect": "No mention of heat.",
    "Correct": "Heat melts the wax.",
    "Partially correct": "Only heat.",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content, encoding="utf-8") if isinstance(content, str) else written(path, content)
        return name

    return write


def read(path, *pairs):
    return read_corpus(path, parse_config(parse_pairs(pairs)).data).answers


def checked(path, *pairs):
    result = gradetune.check(path, settings=parse_pairs(pairs))
    return result | {"warnings": {warning["kind"]: warning for warning in result["warnings"]}}


def refusal(work, *arguments, **more):
    with pytest.raises(InputError) as caught:
        work(*arguments, **more)
    return str(caught.value)


def advice(message, key):
    """The setting for this key that a message proposes, as a shell would pass it."""
    return shlex.split(re.search(rf"'{key}=[^']*'|{key}=\S*", message)[0])[0]


def test_one_header_in_both_files_has_one_role_in_each(file):
    file("marks.csv", [["item", "text", "score"], [1, "wax melts", 1], [1, "no idea", 0]])
    file("key.csv", [["item", "text"], [1, "Heat melts the wax."]])
    both = [
        "data.columns.question_id=item",
        "data.columns.reference_answer=text",
        "data.columns.student_answer=text",
    ]
    answers = read("marks.csv", *both, "data.questions=key.csv")
    assert [(a.reference_answer, a.student_answer) for a in answers] == [
        ("Heat melts the wax.", "wax melts"),
        ("Heat melts the wax.", "no idea"),
    ]
    assert "named as both reference_answer and student_answer" in refusal(read, "marks.csv", *both)
    assert "which is the student_answer" in refusal(
        read, "marks.csv", both[2], "data.columns.reference_answer=", "data.raters=[score,text]"
    )


def test_what_makes_a_result_too_good_is_found(file):
    honest = [["Q", "Heat melts wax.", f"it has {n} flames and {n % 3} wicks", n % 2] for n in range(3, 20)]
    assert (
        not {"grade_in_answer", "answers_equal_references"}
        & checked(file("a.csv", [HEADER, *honest]))["warnings"].keys()
    )
    for grades in (["0", "0.5", "1"], ["incorrect", "contradictory", "correct"]):
        leaking = [
            ["Q", "R", f"the wax, take {n + 10}. Mark: {grades[n % 3]}", grades[n % 3]] for n in range(9)
        ]
        assert checked(file("a.csv", [HEADER, *leaking]))["warnings"]["grade_in_answer"]["count"] == 9
    equal = [["Q", f"text {n}", f"Text  {n}", n % 2] for n in range(9)]
    assert checked(file("a.csv", [HEADER, *equal]))["warnings"]["answers_equal_references"]["count"] == 9


def test_a_negative_score_is_questioned_and_the_advice_leaves_those_rows_out(file):
    rows = [
        ["Q", "Heat melts wax.", f"heat {'wax ' * (n % 3)}{n}", ("0", "1", "-1.0")[n % 3]] for n in range(60)
    ]
    setting = advice(
        checked(file("a.csv", [HEADER, *rows]))["warnings"]["negative_grade"]["message"], "data.ungraded"
    )
    result = checked("a.csv", setting)
    assert (result["scale"], result["splits"]["train"]["ungraded"]) == (["0", "1"], 20)
    trained("quiz", "a.csv", nssc() | parse_pairs([setting]))
    assert gradetune.Grader.load("models:/quiz/1").scale.names == ("0", "1")
    scores = gradetune.evaluate("models:/quiz/1", "a.csv", settings=parse_pairs([setting]), probes=False)
    assert scores["splits"]["train"]["answers"] + scores["trained_on"]["train"] == 40
    splits = [
        row["study_split"] for row in gradetune.split("a.csv", settings=parse_pairs([setting])).records()
    ]
    assert (
        splits[2::3] == ["left_out"] * 20
        and {s: splits.count(s) for s in result["study_splits"]} == result["study_splits"]
    )


def test_a_score_that_only_the_test_has_is_not_on_the_scale_and_is_never_moved(file):
    train = [
        ["Q", "Heat melts wax.", f"heat {'wax ' * (n % 3)}{n}", (1, 2, 4)[n % 3], "train"] for n in range(90)
    ]
    test = [["Q", "Heat melts wax.", f"wax {n}", grade, "test"] for n, grade in enumerate((5, 5, 3, 3, 1))]
    result = checked(file("a.csv", [[*HEADER, "split"], *train, *test]))
    outcome = trained("quiz", "a.csv", nssc())
    assert result["scale"] == [*gradetune.Grader.load(outcome["model_uri"]).scale.names] == ["1", "2", "4"]
    assert (
        outcome["metrics"]["test"]["majority_accuracy"] == 0.4
        and outcome["metrics"]["test"]["accuracy"] <= 0.2
    )
    assert (
        gradetune.report("quiz", nssc=False)["held_out"]["baselines"]["all"]["majority"]["scores"]["accuracy"]
        == 0.4
    )
    wider = checked("a.csv", advice(result["warnings"]["grades_only_in_test"]["message"], "data.levels"))
    assert wider["scale"] == [*"12345"] and "grades_only_in_test" not in wider["warnings"]
    test[0][3] = 40
    file("a.csv", [[*HEADER, "split"], *train, *test])
    assert refusal(gradetune.check, "a.csv") == refusal(trained, "quiz", "a.csv", nssc())


def test_check_tells_of_a_file_that_is_too_small_to_train_on(file):
    file("a.csv", [HEADER, ["Q", "R", "one", 0], ["Q", "R", "two", 1]])
    assert (
        refusal(trained, "quiz", "a.csv", nssc()) in checked("a.csv")["warnings"]["cannot_train"]["message"]
    )


def test_tabs_with_no_quoting_keep_the_students_quotation_marks(file):
    file("a.tsv", 'reference\tanswer\nR\t"hot" wax melts\nR\tcold\n')
    assert [a.student_answer for a in read("a.tsv")] == ['"hot" wax melts', "cold"]
    assert "not valid CSV" in refusal(read, file("b.tsv", '"reference"\t"answer"\n"R"\t"cut sho'))


def test_references_under_no_header_are_not_dropped_in_silence(file, caplog):
    file("a.csv", [["question_id", "answer"], [1, "heat"]])
    file("key.csv", [["question_id", "reference", "", ""], [1, "heat", "warmth", "fire"]])
    assert read("a.csv", "data.questions=key.csv")[0].references == ("heat",)
    file(
        "key.csv",
        [
            ["question_id", "reference", *re.findall(r"reference_\d", caplog.text)],
            [1, "heat", "warmth", "fire"],
        ],
    )
    assert read("a.csv", "data.questions=key.csv")[0].references == ("heat", "warmth", "fire")


def test_a_rubric_by_level_is_read_from_an_object_from_columns_and_from_a_second_file(file):
    lines = "\n".join(f"{level}: {text}" for level, text in RUBRIC.items())
    file("a.json", json.dumps([{"question": "Q", "answer": "A", "rubric": RUBRIC}]))
    file(
        "b.csv",
        [["question", "answer", *(f"rubric.{level}" for level in RUBRIC)], ["Q", "A", *RUBRIC.values()]],
    )
    file("c.csv", [["question", "answer"], ["Q", "A"]])
    file("key.csv", [["question", "rubric"], ["Q", json.dumps(RUBRIC)]])
    for arguments in (["a.json"], ["b.csv"], ["c.csv", "data.questions=key.csv"]):
        [answer] = read(*arguments)
        assert (answer.rubric, answer.reference_answer) == (lines, RUBRIC["Correct"])
    assert (
        read("a.json", "data.columns.reference_answer=rubric.Incorrect")[0].reference_answer
        == RUBRIC["Incorrect"]
    )
    [whole] = read(file("d.csv", [["rubric", "answer"], ["2 points for heat", "A"]]))
    assert whole.reference_answer == whole.rubric == "2 points for heat"


def test_partial_credit_is_a_level_of_its_own(file):
    result = checked(file("a.csv", [HEADER, *(["Q", "R", f"a {n}", [*RUBRIC][n % 3]] for n in range(30))]))
    assert result["splits"]["train"]["grades"] == {"incorrect": 10, "partially_correct": 10, "correct": 10}
    assert result["scale"] == ["incorrect", "partially_correct", "correct"]


def test_a_file_with_no_reference_is_offered_the_way_to_do_without(file):
    message = refusal(read, file("a.csv", [["answer", "score"], ["heat", 1], ["cold", 0]]))
    assert "write data.columns.reference_answer= and" in message
    assert checked("a.csv", "data.columns.reference_answer=")["splits"]["train"]["questions"] == 1


def test_a_missing_header_row_and_other_xml_are_named(file):
    assert "header row seems to be missing" in refusal(
        read, file("a.csv", "1,Wax melts.,it melts,1.0\n1,Wax melts.,no,0\n")
    )
    message = refusal(read, file("a.xml", "<rows><row><answer>A</answer></row></rows>"))
    assert "SemEval" in message and "Save other XML as a table" in message and "Repair" not in message


def test_the_advice_on_a_file_beside_the_splits_works(file):
    for name in ("all", "train", "test"):
        file(f"quiz/{name}.csv", [HEADER, ["Q", "R", name, 1]])
    message = refusal(read, "quiz")
    assert "give that file alone" in message and len(read("quiz/all.csv")) == 1
    assert len(read("quiz", advice(message, "data.split_names"))) == 3


def test_scores_with_no_texts_are_evaluated_and_two_raters_smd_is_pooled(file):
    file(
        "a.csv",
        [
            ["machine", "h1", "h2"],
            *zip((1, 2, 2, 3, 3, 4), (1, 1, 2, 3, 4, 4), (2, 2, 2, 3, 3, 4), strict=True),
        ],
    )
    assert "--predicted HEADER" in refusal(
        gradetune.evaluate, "a.csv", "a.csv", settings={"data.columns.grade": "h1"}
    )
    options = {"settings": {"data.columns.grade": "h1"}, "second_rater": "h2"}
    scores = gradetune.evaluate("a.csv", "a.csv", predicted="machine", **options)["splits"]["train"]
    assert scores["accuracy"] == pytest.approx(4 / 6)
    assert scores["human_human"]["smd"] == pytest.approx((1 / 6) / ((1.9 + 2 / 3) / 2) ** 0.5)
    assert "both the prediction and the true grade" in refusal(
        gradetune.evaluate, "a.csv", "a.csv", predicted="h1", **options
    )


def test_several_columns_of_scores_are_named_and_one_that_only_looks_like_it_is_not(file):
    file(
        "a.csv", [[*HEADER[:3], "score_a", "score_b", "score_avg"], *(["Q", "R", n, n, n, n] for n in (0, 1))]
    )
    message = refusal(gradetune.check, "a.csv")
    assert "'score_a' and 'score_b' and 'score_avg'" in message
    assert checked("a.csv", advice(message, "data.raters"))["scale"] == ["0", "1"]
    assert checked(file("b.csv", [[*HEADER[:3], "grade_level"], ["Q", "R", "A", 7]]))["scale"] is None


BOMB = "a0: &a0 [x,x,x,x,x,x,x,x,x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("b.csv", "reference,answer\nR,A\n", "reads one DATA"),
        ("deep.yaml", f"nssc: {'[' * 2000}{']' * 2000}", "nested over 32 deep"),
        ("aliases.yaml", BOMB, "aliases make over"),
        ("itself.yaml", "nssc: &a [*a]", "aliases make over"),
        ("deep.jsonl", f'{{"reference": "R", "answer": "A", "x": {"[" * 500}{"]" * 500}}}', "nested over 64"),
        ("deeper.jsonl", f'{{"x": {"[" * 50_000}{"]" * 50_000}}}', "nested over 64"),
        ("codes.csv", "reference,answer,grade\nR,A,1\nR,B,\x1b[2Jbad\n", r"\x1b[2Jbad"),
        ("nul.csv", "reference,answer\nR,A\nR,some\0thing\n", "row 3, counted in lines: it holds a NUL"),
    ],
    ids=lambda value: value[:12],
)
def test_a_refusal_is_one_short_line_with_no_control_code(file, capsys, name, content, words):
    first = [file("a.csv", "reference,answer\nR,A\n")] * name.endswith((".yaml", "b.csv"))
    with pytest.raises(SystemExit, match="2"):
        main(["check", *first, file(name, content)])
    error = capsys.readouterr().err
    assert words in error and len(error) < 400 and error.rstrip("\n").isprintable()


def test_data_given_twice_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "--data", "a.csv", "--data=b.csv"])
    assert "given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    "marks",
    [
        [["Rubric score", "Rubric comments"], ["full", "Well done, Ann"], ["none", "See me"]],
        [["rubric_1", "rubric_2"], [1, 0], [1, 0]],
        [["rubric"], ["says heat"], ["says nothing"]],
    ],
)
def test_how_each_answer_did_on_a_rubric_is_no_rubric(file, caplog, marks):
    texts = [["question", "reference", "answer"], ["Q", "R", "heat"], ["Q", "R", "cold"]]
    path = file("a.csv", [own + more for own, more in zip(texts, marks, strict=True)])
    assert [answer.rubric for answer in read(path)] == ["", ""]
    assert "is not read as a rubric" in caplog.text
