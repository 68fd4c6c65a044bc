"""Learning platforms' exports: read by their headers, and given back in their own shape."""

import csv

import pytest

import gradetune
import quizzes
from graders import UNDEFENDED, trained, world
from gradetune import InputError
from gradetune.config.loading import parse_config
from gradetune.data.sources import read_corpus
from quizzes import PLATFORMS, Quiz, exported, written

ONE = Quiz(
    [("Why does ice float?", 2), ("What makes dough rise?", 2)], [("ann", [("light", 2), ("yeast", 1)])]
)


def read(path, **settings):
    return read_corpus(
        path, parse_config({f"data.{key}": value for key, value in settings.items()}).data
    ).answers


@pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.__name__)
def test_random_quizzes_are_read_back_as_they_were_written(platform, tmp_path):
    has_points = platform not in (quizzes.moodle, quizzes.google_sheets)
    has_maxima = platform in (quizzes.canvas, quizzes.blackboard, quizzes.google_forms, quizzes.gradescope)
    for seed in range(12):
        quiz = Quiz.drawn(seed)
        expected = [
            (
                "" if platform is quizzes.gradescope else question,
                text,
                points if has_points else None,
                most if has_maxima else None,
            )
            for _, answers in quiz.students
            for (question, most), (text, points) in zip(quiz.questions, answers, strict=True)
            if text or platform is not quizzes.google_sheets
        ]
        path = exported(platform, quiz, tmp_path)
        for layout in (None, platform.__name__):
            answers = read(path, language="en", layout=layout, zeros_are_grades=True)
            found = [(a.question, a.student_answer, a.grade and float(a.grade), a.max_grade) for a in answers]
            assert found == expected, seed
            assert all(a.marked_ungraded == (a.grade is None) for a in answers)
            assert "pupil" not in repr(answers)


def test_blackboards_shuffled_questions_are_joined_by_their_text(tmp_path):
    swapped = Quiz(ONE.questions[::-1], [("bo", [("gas", 2), ("cold", 0)])])
    path = written(tmp_path / "a.csv", quizzes.blackboard(ONE) + quizzes.blackboard(swapped)[1:])
    rows = [
        ["question_id", "question", "reference"],
        [1, ONE.questions[0][0], "Less dense."],
        [2, ONE.questions[1][0], "Gas."],
    ]
    answers = read(path, questions=str(written(tmp_path / "q.csv", rows)))
    assert [(a.student_answer, a.reference_answer) for a in answers] == [
        ("light", "Less dense."),
        ("yeast", "Gas."),
        ("gas", "Gas."),
        ("cold", "Less dense."),
    ]


def test_blackboards_download_by_question_is_read_too(tmp_path):
    header = "Username,Question ID,Question,Answer,Possible Points,Auto Score,Manual Score"
    (path := tmp_path / "a.csv").write_text(
        f"{header}\nann,Question ID 1,Why?,<b>light</b>,2,1,\nbo,Question ID 1,How?,x,2,0,2\n"
    )
    assert [(a.question_id, a.question, a.student_answer, a.grade) for a in read(path)] == [
        ("", "Why?", "light", "1"),
        ("", "How?", "x", "2"),
    ]


def test_moodle_in_french_gives_its_own_references(tmp_path):
    rows = [
        ["Nom", "Prénom", "Note/4,00", "Question 1", "Réponse 1", "Bonne réponse 1"],
        ["A", "B", "-", "Pourquoi ?", "-", "La levure."],
    ]
    [answer] = read(written(tmp_path / "a.csv", rows))
    assert (answer.question, answer.student_answer, answer.reference_answer) == (
        "Pourquoi ?",
        "",
        "La levure.",
    )


def test_what_is_no_short_answer_is_left_out(tmp_path):
    rows = quizzes.canvas_new(ONE)
    rows[1][rows[0].index("ItemType")] = "choice"
    assert [a.student_answer for a in read(written(tmp_path / "a.csv", rows))] == ["yeast"]
    rows = quizzes.gradescope(Quiz(ONE.questions, [*ONE.students, ("bo", [("", 0), ("", 0)])]))
    rows[2][2], rows[1][6] = "Missing", '{"0"=>"it is \\"light\\"", "1"=>"so\\r\\n\\u00e9"}'
    assert [a.student_answer for a in read(written(tmp_path / "a.csv", rows))] == [
        'it is "light"\nso\né',
        "yeast",
    ]


def test_questions_that_the_second_file_lacks_are_named(tmp_path, caplog):
    path, header = exported(quizzes.canvas, ONE, tmp_path), ["question_id", "reference"]
    assert len(read(path, questions=str(written(tmp_path / "q.csv", [header, [902, "Gas."]])))) == 1
    assert "does not list them: 'Why does ice float?'" in caplog.text
    with pytest.raises(InputError, match="has no question to read"):
        read(path, questions=str(written(tmp_path / "q.csv", [header, [1, "Gas."]])))


def test_a_plain_table_is_no_export_and_a_wrong_layout_is_refused(tmp_path):
    path = written(
        tmp_path / "a.csv", [["Timestamp", "Score", "reference", "answer"], ["9:00", "1", "R", "A"]]
    )
    assert [(a.student_answer, a.grade) for a in read(path)] == [("A", "1")]
    essays = written(tmp_path / "b.csv", [["Timestamp", "Question", "Essay", "Score"], ["9:00", "Q", "A", 1]])
    with pytest.raises(InputError, match="no column"):
        read(essays)
    with pytest.raises(InputError, match="no questions in the layout of Moodle"):
        read(path, layout="moodle")
    with pytest.raises(InputError, match=r"--wide: .* is not one learning platform's export"):
        gradetune.grade("nssc", path, settings={"grade.wide": True})


def test_an_export_is_trained_on_graded_in_its_own_shape_reviewed_and_learnt_from(tmp_path, home):
    def export(seed, name, graded=True):
        answers, points = world(4, 30, seed), {"correct": 2, "contradictory": 1, "incorrect": 0}
        students = [
            (f"pupil{n}", [(a.student_answer, points[a.grade] if graded else None) for a in answers[n::30]])
            for n in range(30)
        ]
        rows = quizzes.canvas(Quiz([(a.question, 2) for a in answers[::30]], students))
        return written(tmp_path / name, rows), rows

    trained(
        "quiz", export(0, "a.csv")[0], {"method": "stack", "model.name": "", "stack.models": []} | UNDEFENDED
    )
    gradetune.report("quiz", tmp_path / "report.html", nssc=False)
    stored = [file for file in (*home.rglob("*"), tmp_path / "report.html") if file.is_file()]
    assert len(stored) > 20 and not [file for file in stored if b"pupil1" in file.read_bytes()]

    path, given = export(1, "b.csv", graded=False)
    gradetune.grade_file("models:/quiz/1", path, tmp_path / "wide.csv", settings={"grade.wide": True})
    header, *rows = csv.reader((tmp_path / "wide.csv").read_text().splitlines())
    own = [place for place, name in enumerate(header) if name in given[0]]
    assert [[row[place] for place in own] for row in (header, *rows)] == given
    assert header[4:7] == [given[0][4], "2.0", "predicted_grade (Q1)"]
    long = [float(row["predicted_grade"]) for row in gradetune.grade("models:/quiz/1", path).records()]
    wide = [[float(row[header.index(f"predicted_grade (Q{n})")]) for n in (1, 2, 3, 4)] for row in rows]
    assert [grade for row in wide for grade in row] == long and len(set(long)) > 1
    assert [float(row[header.index("predicted_total")]) for row in rows] == [*map(sum, wide)]

    for row in rows[:3]:
        row[header.index("reviewed_grade (Q2)")] = "1"
    reviewed = written(tmp_path / "reviewed.csv", [header, *rows])
    outcome = gradetune.update("models:/quiz/1", reviewed)
    assert outcome["answers"] == {"learnt": 3, "reviewed": 3, "held_out": 0}
    again = gradetune.grade("models:/quiz/2", reviewed, settings={"grade.wide": True})
    assert list(again.columns) == header and again.records()[0]["reviewed_grade (Q2)"] == "1"


def test_who_the_student_is_stays_out_and_a_question_that_only_sounds_like_it_stays_in(tmp_path, caplog):
    caplog.set_level("INFO")
    who = {"First and last name": "Ann Lee", "Roll number": "R7", "Where can I reach you?": "ann@example.org"}
    asked = {"What is the id?": 0, "Name": 1}
    quiz = Quiz(
        [(text, 1) for text in who | asked],
        [("ann", [*((text, 0) for text in who.values()), *(("drive", points) for points in asked.values())])],
    )
    path = exported(quizzes.microsoft_forms, quiz, tmp_path)
    assert [a.question for a in read(path)] == [*asked]
    assert all(text in caplog.text for text in who)
    listed = written(tmp_path / "q.csv", [["question", "reference"], ["Roll number", "Six."]])
    assert [a.question for a in read(path, questions=str(listed))] == ["Roll number"]


@pytest.mark.parametrize(("platform", "first"), [(quizzes.canvas, "901"), (quizzes.google_forms, "2")])
def test_two_questions_with_one_text_stay_apart(tmp_path, platform, first):
    path = exported(platform, Quiz([("Explain.", 2)] * 2, ONE.students), tmp_path)
    assert len({a.question_key for a in read(path)}) == 2
    listed = written(tmp_path / "q.csv", [["question_id", "question", "reference"], [first, "Explain.", "R"]])
    assert [a.student_answer for a in read(path, questions=str(listed))] == ["light"]


def test_settings_for_columns_are_followed_or_refused(tmp_path):
    header, row = quizzes.canvas(ONE)
    path = written(tmp_path / "a.csv", [[*header, "split"], [*row, "test"]])
    answers = read(path, **{"columns.max_grade": "", "columns.question": ""})
    assert [(a.split, a.max_grade, a.question, a.question_id) for a in answers] == [
        ("test", None, "", own) for own in ("901", "902")
    ]
    with pytest.raises(InputError, match=r"data\.columns\.grade names nothing"):
        read(path, **{"columns.grade": "score"})


def test_a_graded_files_escaped_marks_are_still_marks(tmp_path):
    header, row = quizzes.google_forms(Quiz(ONE.questions, [("ann", [("-x", None), ("yeast", 1)])]))
    row = [f"'{cell}" if cell.startswith("-") else cell for cell in row]
    answers = read(written(tmp_path / "a.csv", [[*header, "predicted_grade (Q2)"], [*row, "1"]]))
    assert [(a.student_answer, a.grade) for a in answers] == [("-x", None), ("yeast", "1.0")]


def test_questions_that_seem_to_be_worth_less_are_named(tmp_path):
    students = [(f"p{n}", [(f"a {n}", n % 2), (f"b {n}", n % 6)]) for n in range(30)]
    quiz = Quiz([("Why?", 1), ("How?", 5)], students)
    for platform, is_named in ((quizzes.microsoft_forms, True), (quizzes.canvas, False)):
        problems = gradetune.check(exported(platform, quiz, tmp_path))["warnings"]
        assert any(one["kind"] == "lower_maxima" for one in problems) == is_named


@pytest.mark.parametrize("platform", [quizzes.canvas, quizzes.google_forms, quizzes.microsoft_forms])
def test_a_question_whose_headers_no_longer_match_is_refused_and_not_dropped(platform, tmp_path):
    header, row = platform(ONE)
    place = next(n for n, own in enumerate(header) if "Why does ice" in own)
    renamed = [*header[:place], "Ice", *header[place + 1 :]]
    with pytest.raises(InputError, match="other header is missing, changed or moved"):
        read(written(tmp_path / "renamed.csv", [renamed, row]))


def test_a_row_of_averages_and_no_break_spaces_in_the_header_change_nothing(tmp_path):
    header, row = quizzes.canvas(ONE)
    averages = ["Average", *("1.5" if own == "2.0" else "" for own in header[1:])]
    edited = written(tmp_path / "edited.csv", [[h.replace(": ", ":\xa0") for h in header], row, averages])
    assert [(a.question, a.student_answer, a.grade) for a in read(edited)] == [
        ("Why does ice float?", "light", "2.0"),
        ("What makes dough rise?", "yeast", "1.0"),
    ]
