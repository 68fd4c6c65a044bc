import csv
import json
from dataclasses import replace

import openpyxl
import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune.cli import display_scores

WORLD = world()
QUIZ = """id,question,reference,answer,grade,second,school
a,Q,R,=1+1,2,2,north
b,Q,R,two,0,1,north
c,Q,R,three,1,,<b>south</b>
d,Q,R,four,2,2,
"""


@pytest.fixture
def evaluated(tmp_path):
    def evaluated(predictions, data=QUIZ, **options):
        (tmp_path / "quiz.csv").write_text(data)
        (tmp_path / "theirs.csv").write_text(predictions)
        return gradetune.evaluate(tmp_path / "theirs.csv", tmp_path / "quiz.csv", **options)

    return evaluated


@pytest.mark.parametrize(
    "predictions",
    [
        "predicted_grade\n2\n0\n2\n1\n",
        "id,predicted_grade\nd,1\nc,2\nextra,0\na,2\nb,0\n",
        "Their scores\n\nID;Predicted Grade\na;2,0\nb;0\nc;2\nd;1\n",
        "answer,predicted_grade\n'=1+1,2\ntwo,0\nthree,2\nfour,1\n",
    ],
    ids=["by order", "by id", "from a spreadsheet", "as grade writes it"],
)
def test_another_systems_predictions_are_scored(predictions, evaluated):
    result = evaluated(predictions)
    assert result["splits"]["train"]["confusion"] == [[1, 0, 0], [0, 0, 1], [0, 1, 1]]
    assert (result["probes"], result["trained_on"], result["tagger_version"]) == (None, None, None)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ("predicted_grade\n2\n0\n2\n", "3 predictions for 4 answers"),
        ("id,predicted_grade\na,2\nb,0\nc,2\n", "no prediction for the id 'd'"),
        ("id,predicted_grade\na,2\na,1\nb,0\nc,2\nd,1\n", "row 3: an earlier row"),
        ("id,predicted_grade\na,2\nb,\nc,2\nd,1\n", "row 3: predicted_grade is empty"),
        ("id,predicted_grade\na,2\nb,90\nc,2\nd,1\n", "theirs.csv, row 3: the score 90 is far outside"),
        ("id,predicted_grade\na,2\nb,good\nc,2\nd,1\n", "theirs.csv, row 3: the grade 'good'"),
        ("answer,predicted_grade\ntwo,0\n=1+1,2\nthree,2\nfour,1\n", "row 2 holds another answer"),
        ("predicted_grade,confidence\n2,90\n0,1\n2,1\n1,1\n", "row 2: the confidence '90'"),
        ("id,score\na,2\n", "a column predicted_grade"),
    ],
)
def test_predictions_that_do_not_fit_the_answers_are_refused(predictions, message, evaluated):
    with pytest.raises(gradetune.InputError, match=message):
        evaluated(predictions)


def test_predictions_add_whole_scores_to_the_scale_but_no_fractions(evaluated):
    assert evaluated("predicted_grade\n3\n0\n1\n2\n")["scale"] == ["0", "1", "2", "3"]
    result = evaluated("predicted_grade,confidence\n1.8,1\n0.2,1\n1,1\n2,0.6\n")
    scores = result["splits"]["train"]
    assert (len(result["scale"]), scores["accuracy"]) == (3, 1)
    assert (scores["mae"], scores["calibration_error"]) == pytest.approx((0.1, 0.1))


def test_groups_and_a_second_rater(evaluated, capsys):
    predictions = "predicted_grade\n2\n0\n2\n1\n"
    result = evaluated(predictions, by=["school"], second_rater="second")
    schools = result["by_column"]["train"]["school"]
    assert {school: s["accuracy"] for school, s in schools.items()} == {"": 0, "<b>south</b>": 0, "north": 1}
    people = result["splits"]["train"]["human_human"]
    assert (people["answers"], people["exact_agreement"]) == (3, pytest.approx(2 / 3))
    assert schools["north"]["human_human"]["exact_agreement"] == 0.5
    averaged = evaluated(predictions, settings={"data.raters": ["grade", "second"]})
    assert averaged["splits"]["train"]["prmse"] == pytest.approx(result["splits"]["train"]["prmse"])
    display_scores.of_evaluation(json.loads(json.dumps(result, allow_nan=False)))
    assert "<b>south</b>" in capsys.readouterr().out
    for options, message in [
        ({"by": "schol"}, "Did you mean 'school'"),
        ({"second_rater": "school"}, "row 2, school: the grade 'north'"),
        ({"settings": {"nssc.alpha": 1}}, "only data"),
    ]:
        with pytest.raises(gradetune.InputError, match=message):
            evaluated(predictions, **options)


def test_ungraded_answers_get_the_probes_alone(tmp_path):
    data = saved([replace(answer, grade="") for answer in WORLD], tmp_path / "new.csv")
    settings = {key: value for key, value in nssc(gamma=0).items() if key != "method"}
    result = gradetune.evaluate("nssc", data, settings=settings)
    shares = {kind: probe["share"] for kind, probe in result["probes"].items()}
    assert result["splits"] == {} and (shares["keywords"], shares["negated_reference"], shares["blank"]) == (
        1,
        1,
        0,
    )


def test_two_graders_are_compared_on_the_same_answers(tmp_path, capsys):
    formula = [replace(a, student_answer=f"={a.student_answer}") for a in WORLD]
    data = saved(formula, tmp_path / "quiz.csv")
    blind, good = (trained("quiz", data, nssc(gamma=gamma))["model_uri"] for gamma in (0, 0.5))
    graded = gradetune.grade(blind, data, tmp_path / "blind.csv").records()
    wrong = {row["id"] for row in graded if row["predicted_grade"] != row["grade"] and row["split"] == "test"}

    result = gradetune.compare(blind, good, data, tmp_path / "differing.xlsx")
    accuracy = result["splits"]["test"]["metrics"]["accuracy"]
    assert (accuracy["b"], accuracy["difference"], accuracy["better"]) == (1, pytest.approx(1 / 3), "b")
    assert {(row["id"], row["closer"]) for row in result["differing"]} == {(key, "b") for key in wrong}
    assert result["a"]["trained_on"] == {"train": 72, "test": 0}
    sheet = openpyxl.load_workbook(tmp_path / "differing.xlsx").active
    assert (sheet.max_row, sheet["F2"].value[0], sheet["F2"].data_type) == (len(wrong) + 1, "=", "s")
    display_scores.of_comparison(result)
    assert "72 of train" in capsys.readouterr().out

    # The file that a grader wrote stands for the grader.
    from_file = gradetune.compare(tmp_path / "blind.csv", good, data, tmp_path / "differing.csv")
    assert from_file["splits"] == result["splits"]
    with (tmp_path / "differing.csv").open() as file:
        assert next(csv.DictReader(file))["student_answer"].startswith("'=")
    assert (
        gradetune.evaluate(tmp_path / "blind.csv", data)["splits"]["test"]
        == gradetune.evaluate(blind, data)["splits"]["test"]
    )
    with pytest.raises(gradetune.InputError, match="is the input"):
        gradetune.compare(tmp_path / "blind.csv", good, data, tmp_path / "blind.csv")

    untrained = {key: value for key, value in nssc().items() if key != "method"}
    assert gradetune.compare("nssc", good, data, settings=untrained)["differing"] == []
    coarse = trained("quiz", data, nssc(**{"data.ways": 2}))["model_uri"]
    with pytest.raises(gradetune.InputError, match="cannot be compared"):
        gradetune.compare(good, coarse, data)
