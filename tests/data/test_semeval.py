import zipfile

import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.answers import Answer
from gradetune.data.scale import SEMEVAL
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError


def question(name="ice", grades=("correct",), text="less dense"):
    answers = "".join(
        f'<studentAnswer id="{name}.{n}" accuracy="{grade}">{text}</studentAnswer>'
        for n, grade in enumerate(grades)
    )
    return f"""<question id="{name}">
      <questionText> Why? </questionText>
      <referenceAnswers>
        <referenceAnswer category="MINIMAL">minimal</referenceAnswer>
        <referenceAnswer category="GOOD">good</referenceAnswer>
        <referenceAnswer category="best">first best</referenceAnswer>
        <referenceAnswer category="BEST">second best</referenceAnswer>
      </referenceAnswers>
      <studentAnswers>{answers}</studentAnswers>
    </question>"""


def write_folder(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path):
    def read(files, **settings):
        if request.param == "folder":
            return read_corpus(write_folder(tmp_path / "release", files), DataConfig(**settings))
        with zipfile.ZipFile(tmp_path / "release.zip", "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return read_corpus(tmp_path / "release.zip", DataConfig(**settings))

    return read


def test_one_file(tmp_path, monkeypatch):
    monkeypatch.chdir(write_folder(tmp_path, {"ice.xml": question(text="1 &lt; 2 <b>isn’t</b> &#233;")}))
    corpus = read_corpus("ice.xml", DataConfig())
    others = ("second best", "good", "minimal")
    assert corpus.answers == [
        Answer("Why?", "first best", "1 < 2 isn’t é", "correct", others, "ice.0", "ice")
    ]
    assert (corpus.name, read_corpus(".", DataConfig()).name) == ("ice", tmp_path.name)


def test_the_five_way_layout_gives_its_core_files_alone(read):
    folders = ["train", "test-unseen-answers", "test-unseen-questions", "test-unseen-domains"]
    files = {f"sciEntsBank/{folder}/Core/q.xml": question() for folder in reversed(folders)}
    outside = ["train/Extra", "reliability/round1", "train/Dependency", "train/Core/.ipynb_checkpoints"]
    files |= {f"sciEntsBank/{folder}/q.xml": question("outside") for folder in outside}
    corpus = read(files | {"__MACOSX/sciEntsBank/train/Core/._q.xml": "junk"})
    assert corpus.name == "scientsbank"
    assert [answer.split for answer in corpus.answers] == ["train", "test_ua", "test_uq", "test_ud"]


@pytest.mark.parametrize(
    ("ways", "grades"),
    [
        (None, SEMEVAL[5]),
        (5, SEMEVAL[5]),
        (3, ("incorrect", "incorrect", "contradictory", "incorrect", "correct")),
        (2, ("incorrect", "incorrect", "incorrect", "incorrect", "correct")),
    ],
)
def test_five_way_labels_collapse(ways, grades, read):
    assert tuple(a.grade for a in read({"q.xml": question(grades=SEMEVAL[5])}, ways=ways).answers) == grades


BOTH = {
    f"{side}/{ways}way/{corpus}/{split}q.xml": question(f"{corpus}{ways}", SEMEVAL[ways])
    for side, split in [("training", ""), ("test", "test-unseen-answers/")]
    for ways in (2, 3)
    for corpus in ("beetle", "sciEntsBank")
}


@pytest.mark.parametrize(("ways", "taken"), [(None, 3), (3, 3), (2, 2)])
@pytest.mark.parametrize("corpus", ["beetle", "sciEntsBank"])
def test_one_corpus_on_one_scale_is_read(corpus, ways, taken, read):
    found = [(a.question_id, a.split, a.grade) for a in read(BOTH, corpus=corpus, ways=ways).answers]
    assert found == [(f"{corpus}{taken}", split, g) for split in ("train", "test_ua") for g in SEMEVAL[taken]]


def test_a_folder_inside_the_layout_keeps_its_split(tmp_path):
    folder = write_folder(tmp_path, BOTH) / "test/3way/beetle/test-unseen-answers"
    corpus = read_corpus(folder, DataConfig())
    assert (corpus.name, {answer.split for answer in corpus.answers}) == ("beetle", {"test_ua"})


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (BOTH, {}, "data.corpus=beetle or data.corpus=scientsbank"),
        (BOTH, {"corpus": "beatle"}, "data.corpus=beetle or"),
        (BOTH, {"corpus": "beetle", "ways": 5}, "no 5-way labels. Use data.ways=3"),
        ({"q.xml": question()[:-3]}, {}, r"q\.xml is not plain, well-formed XML.*line 10"),
        ({"q.xml": "<project/>"}, {}, r"q\.xml begins with <project>"),
        ({"q.xml": "<question/>"}, {}, r"q\.xml has no questionText"),
        ({"q.xml": question(grades=())}, {}, "holds no answers"),
        ({"q.txt": ""}, {}, "no SemEval XML"),
        ({"q.xml": question(), "q copy.xml": question()}, {}, r"q\.xml, answer 1 repeats .*q copy\.xml"),
        ({"train/q.xml": question(), "test-set/q.xml": question("other")}, {}, "'test-set' is not a split"),
    ],
)
def test_refusals(files, settings, message, read):
    with pytest.raises(InputError, match=message):
        read(files, **settings)


@pytest.mark.parametrize("entity", ['"expanded"', 'SYSTEM "{uri}"'])
def test_entities_are_not_expanded(entity, read, tmp_path):
    (tmp_path / "note.txt").write_text("expanded")
    doctype = f"<!DOCTYPE question [<!ENTITY e {entity.format(uri=(tmp_path / 'note.txt').as_uri())}>]>"
    with pytest.raises(InputError, match=r"q\.xml is not plain.*EntitiesForbidden"):
        read({"q.xml": doctype + question(text="&e;")})


def test_a_damaged_zip(tmp_path):
    (tmp_path / "release.zip").write_bytes(b"PK\3\4 cut short")
    with pytest.raises(InputError, match=r"Cannot unpack .*release\.zip.*Download it again"):
        read_corpus(tmp_path / "release.zip", DataConfig())


def with_parts(name="1.1", wording="Why?", parts="<response>less <b>dense</b></response>"):
    feedback = "<response_feedback>Well done.</response_feedback><verdict>Correct</verdict>"
    return f"""<question id="{name}"><questionText>{wording}</questionText>
      <referenceAnswers><referenceAnswer>It is less dense.</referenceAnswer></referenceAnswers>
      <studentAnswers><studentAnswer id="s1">
        {parts}{feedback}<score>0.5</score>
      </studentAnswer></studentAnswers></question>"""


def test_of_an_answers_parts_only_the_response_is_its_text(read):
    folders = ("training", "unseen_answers", "unseen_questions", "Held-Back")
    files = {f"{folder}/1.xml": with_parts() for folder in folders}
    answers = read(files, split_names={"Held-Back": "validation"}).answers
    assert [answer.split for answer in answers] == ["train", "validation", "test_ua", "test_uq"]
    assert {(answer.student_answer, answer.grade) for answer in answers} == {("less dense", "0.5")}


def test_an_answers_parts_are_chosen_as_columns_are(read):
    files = {"1.xml": with_parts(parts="<wrote>lighter</wrote>")}
    with pytest.raises(InputError, match=r"has the parts wrote, .*data\.columns\.student_answer=NAME"):
        read(files)
    (answer,) = read(files, columns={"student_answer": "wrote", "grade": "verdict"}).answers
    assert (answer.student_answer, answer.grade) == ("lighter", "Correct")
    with pytest.raises(InputError, match=r"data\.columns\.grade=NAME"):
        read(files, columns={"student_answer": "wrote", "grade": "absent"})


def test_different_questions_that_share_an_id_stay_apart(read):
    files = {"train/a.xml": with_parts(), "train/b.xml": with_parts(wording="How?")}
    answers = read(files | {"unseen_answers/b.xml": with_parts(wording=" How? ")}).answers
    assert [answer.question_key for answer in answers] == ["1.1", "1.1#2", "1.1#2"]
