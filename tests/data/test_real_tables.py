import pytest

from gradetune.config.loading import parse_config
from gradetune.config.schema import DataConfig
from gradetune.data.markup import plain_text
from gradetune.data.scale import infer_scale
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError

QUESTIONS = "id,question,reference,max points\n1,Why?,R1,2\n1,Why?,R2,2\n2,How?,R3,10"


@pytest.fixture
def read(tmp_path):
    def read(text, questions=None, **settings):
        (tmp_path / "a.csv").write_text(text)
        if questions:
            (tmp_path / "q.csv").write_text(questions)
            settings["questions"] = str(tmp_path / "q.csv")
        return read_corpus(tmp_path / "a.csv", DataConfig(**settings)).answers

    return read


def test_the_question_may_be_missing_but_not_misspelt(read):
    assert read("reference,answer\nR,A")[0].question == ""
    with pytest.raises(InputError, match="Did you mean 'qestion'"):
        read("qestion,reference,answer\nQ,R,A")


def test_several_references(read):
    assert read("reference 2,reference 1,reference 3,answer\nb,a,,A")[0].references == ("a", "b")
    assert read("reference,answer\na | b,A", reference_separator="|")[0].references == ("a", "b")


def test_questions_in_a_second_file(read):
    found = [(a.question, a.references, a.max_grade) for a in read("qid,answer\n2,A\n1,B", QUESTIONS)]
    assert found == [("How?", ("R3",), 10), ("Why?", ("R1", "R2"), 2)]
    assert read("question,answer\nHow?,A", QUESTIONS)[0].reference_answer == "R3"
    assert read("id,answer\n2,A", QUESTIONS, columns={"question_id": "id"})[0].reference_answer == "R3"
    with pytest.raises(InputError, match=r"data\.columns\.question_id=id"):
        read("id,answer\n2,A", QUESTIONS)
    with pytest.raises(InputError, match=r"row 2: .*has no questions '3'"):
        read("qid,answer\n3,A", QUESTIONS)


def test_raters_are_averaged_when_asked(read):
    answers = read("reference,answer,ann,bo\nR,A,1,2\nR,B,,3", raters=["ann", "bo"])
    assert [answer.grade for answer in answers] == ["1.5", "3"]


@pytest.mark.parametrize(("decimal", "top"), [(",", 1.667), (".", 1667)])
def test_an_ambiguous_comma_needs_its_key(decimal, top, read):
    text = "reference;answer;grade\nR;A;0\nR;B;1\nR;C;1,667"
    with pytest.raises(InputError, match=r"row 4: .*data\.decimal"):
        infer_scale(read(text), DataConfig())
    assert infer_scale(read(text, decimal=decimal), DataConfig()).values[-1] == top


def test_a_maximum_per_question(read):
    short, long, *_ = answers = read("qid,answer,grade\n1,A,1\n2,B,5\n2,C,3\n2,D,10", QUESTIONS)
    scale = infer_scale(answers, DataConfig())
    assert scale.values == (0, 0.3, 0.5, 1) and scale.level(short) == scale.level(long) == 2
    assert [scale.name(level, short) for level in range(4)] == ["0", "1", "1", "2"]
    assert [scale.name(level, long) for level in range(4)] == ["0", "3", "5", "10"]
    with pytest.raises(InputError, match="above its maximum"):
        scale.value(read("qid,answer,grade\n1,A,3", QUESTIONS)[0])
    out_of_ten = infer_scale(answers[1:], DataConfig())
    assert [out_of_ten.name(level, short) for level in range(3)] == ["0.6", "1", "2"]
    assert out_of_ten.level(short) == 1


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('<p dir="ltr">x&nbsp;&lt; 10<sup>3</sup><br>a<b and c>d</p>', "x < 10^3\na<b and c>d"),
        ("<p><br></p>", ""),
        ("use <br> if x < 3 &amp;", "use <br> if x < 3 &amp;"),
    ],
)
def test_html(cell, text):
    assert (plain_text(cell), plain_text(cell, "keep")) == (text, cell)


@pytest.mark.parametrize("key", ["tagger.negation_cues", "nssc.extra_cues"])
@pytest.mark.parametrize("cue", ["ne pas", "no-one", "没有"])
def test_a_cue_of_several_words_is_refused(key, cue):
    parse_config({key: ["don’t", "नहीं", "不"]})
    with pytest.raises(InputError, match="several words"):
        parse_config({key: [cue]})
