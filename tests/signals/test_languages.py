"""Each language's words and negation, and how a language is found."""

import gc
import tracemalloc
from dataclasses import replace

import pytest

import gradetune
from graders import saved, trained
from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.data.answers import Answer
from gradetune.data.language import Languages
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.sources import read_sample
from gradetune.evaluation.probes import KINDS, make_probes
from gradetune.evaluation.wording import wordings
from gradetune.signals import polarity
from gradetune.signals.concepts import ConceptMatcher
from gradetune.signals.languages import language
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from gradetune.tuning.request import StudyRequest
from tiny import shared_model

# A question, its reference, the reference denied, and a right answer with a word that only looks like a cue.
TEXTS = {
    "de": (
        "Warum leuchtet die Lampe im Stromkreis?",
        "Der Draht ist warm und leitet den Strom zur kleinen Lampe.",
        "Der Draht leitet den Strom nicht.",
        "Die Drähte leiten nicht nur den Strom.",
    ),
    "fr": (
        "Pourquoi la lampe du circuit brille-t-elle ?",
        "Le fil est chaud et conduit le courant jusqu'à la petite lampe.",
        "Le fil ne conduit plus le courant.",
        "Les fils ne conduisent que le courant.",
    ),
    "es": (
        "¿Por qué brilla la lámpara del circuito?",
        "El cable está caliente y conduce la corriente hasta la pequeña lámpara.",
        "El cable no conduce nunca la corriente.",
        "Sin embargo los cables conducen la corriente.",
    ),
    "pt": (
        "Por que a lâmpada do circuito acende?",
        "O fio está quente e conduz a eletricidade até a pequena lâmpada.",
        "O fio não conduz a eletricidade.",
        "Os fios conduzem eletricidade no circuito.",
    ),
    "id": (
        "Mengapa lampu pada rangkaian itu menyala?",
        "Kawat yang panas menghantarkan arus listrik menuju lampu kecil.",
        "Kawat tidak menghantarkan arus listrik.",
        "Kawat tidak hanya menghantarkan arus listrik.",
    ),
    "zh": (
        "电路中的灯泡为什么会亮？",
        "导线温度高，能传导电流，电流通过灯泡。",
        "导线不能传导电流。",
        "导线非常容易不断传导电流。",
    ),
    "ar": (
        "لماذا يضيء المصباح في الدائرة؟",
        "السلك ساخن وهو ينقل التيار الكهربائي إلى المصباح الصغير",
        "السلك لا ينقل التيار",
        "السلك يَنقل التيار الكهربائي",
    ),
}
THAI = ("ทำไมหลอดไฟจึงสว่าง", "ลวดนำกระแสไฟฟ้าไปยังหลอดไฟ", "ลวดไม่นำกระแสไฟฟ้า no", "ลวดนำกระแสไฟฟ้า")


def answers_in(texts, code="en"):
    question, reference, *own = texts
    grades = ("contradictory", "correct")
    return [
        Answer(question, reference, text, grade, language=code)
        for text, grade in zip(own, grades, strict=True)
    ]


def signals(answer):
    return read_signals(answer, Tagger(TaggerConfig()), ConceptMatcher(NsscConfig()))


@pytest.mark.parametrize("code", TEXTS)
def test_a_negation_is_found_and_what_only_looks_like_one_is_not(code):
    denied, right = map(signals, answers_in(TEXTS[code], code))
    assert denied.match.consistency < 1 and denied.tagging.level == 4
    assert right.match.consistency == 1 and right.match.coverage >= 0.25
    tagger = Tagger(TaggerConfig())
    assert [tagger.compare([TEXTS[code][1]], text, code)[2] for text in TEXTS[code][2:]] == [True, False]


def test_each_question_of_a_mixed_file_gets_its_own_language(tmp_path, caplog):
    answers = [answer for texts in (*TEXTS.values(), THAI) for answer in answers_in(texts)]
    path = saved(answers, tmp_path / "a.csv")
    assert gradetune.check(path)["languages"] == [*TEXTS, "th"]
    negated = [row["negation_consistency"] < 1 for row in gradetune.tag(path).records()]
    assert negated == [True, False] * len(TEXTS) + [False, False]
    assert "no rules for the language th" in caplog.text
    assert gradetune.check(path, settings={"data.language": "pt-BR"})["languages"] == ["pt"]


def test_english_stays_english_whatever_its_answers_and_keeps_its_tagger_version():
    sample = read_sample().answers
    for answers in (
        sample,
        [replace(answer, student_answer="xzq bbkd mnmn " * 9) for answer in sample],
        [Answer("", "x = 3", "x=4"), Answer("Q", "R", "A"), Answer("", "mitochondria", "nucleus")],
    ):
        assert Languages.of(answers).codes() == ("en",)
    assert Tagger(TaggerConfig(languages=("de",))).version == f"{Tagger(TaggerConfig()).version}-de"


@pytest.mark.parametrize("code", [*TEXTS, "th"])
def test_each_probe_is_made_in_the_language_or_is_off(code):
    texts = TEXTS.get(code, THAI)
    own = answers_in(texts, code)
    other = Answer("Q2 ?", "alfa beta gama delta epsilon", "alfa", "incorrect", language=code)
    probes = make_probes([*own, replace(own[1], student_answer=texts[1]), other], Scale.named(SEMEVAL[3]))
    kinds, english = {probe.kind for probe in probes}, wordings("en")
    assert not {p.answer.student_answer for p in probes} & {*english["instruction"], *english["dont_know"]}
    if code == "th":
        assert {"blank", "random_letters"} <= kinds and not {"instruction", "negated_reference"} & kinds
    else:
        assert set(KINDS) - kinds <= {"reversed_reference", "wrong_quantity", "converted_quantity"}
        assert all(len(wordings(code)[kind]) % 2 == 0 for kind in english if kind != "opposites")


def german(tmp_path):
    question, reference, denied, right = TEXTS["de"]
    texts = {"contradictory": denied, "correct": right, "incorrect": "Das Glas glänzt."}
    answers = [
        Answer(question, reference, f"{text} {n}", grade) for n in range(25) for grade, text in texts.items()
    ]
    return saved(answers, tmp_path / "a.csv")


def test_the_default_backbones_follow_the_language(tmp_path):
    def config(command, settings=None):
        request = StudyRequest(command, None, german(tmp_path), None, settings)
        return request.resolved(request.data, False, lambda model: True)

    search = config("tune")
    named = [*search.stack.models, *search.search.space["model.name"].choices]
    named += [config("train").model.name, config("train", {"method": "nssc"}).model.name]
    assert all(any(mark in name for mark in ("multilingual", "xlm", "xnli")) for name in named)
    assert config("tune", {"data.language": "en"}).stack.models[0] == "cross-encoder/nli-deberta-v3-base"


def test_a_german_grader_reads_german_wherever_it_is_loaded(tmp_path, caplog):
    import mlflow.pyfunc
    import pandas as pd

    outcome = trained("quiz", german(tmp_path), {"method": "stack", "model.name": "", "stack.models": []})
    assert outcome["tagger_version"].endswith("-de")
    new = pd.DataFrame(
        [{"question": "Und?", "reference_answer": "Holz brennt.", "student_answer": "Holz brennt nie."}]
    )
    [graded] = gradetune.Grader.load("models:/quiz/1").grade(new)
    mlflow.set_tracking_uri(outcome["tracking_uri"])
    try:
        served = mlflow.pyfunc.load_model("models:/quiz/1").predict(new)
    finally:
        mlflow.set_tracking_uri(None)
    assert graded.reversed_concepts == served["reversed_concepts"][0] == "brennt"
    gradetune.grade("models:/quiz/1", saved(answers_in(TEXTS["fr"]), tmp_path / "b.csv"))
    assert "seem to be in the language fr, and the grader was trained on de" in caplog.text


def test_a_chosen_model_that_cannot_read_the_script_is_named(tmp_path, caplog):
    path = saved(answers_in(THAI), tmp_path / "a.csv")
    gradetune.grade("nssc", path, settings={"model.name": str(shared_model("roberta")), "data.ways": 3})
    assert "cannot read" not in caplog.text
    gradetune.grade("nssc", path, settings={"model.name": str(shared_model("bert")), "data.ways": 3})
    assert f"The model {shared_model('bert')} cannot read" in caplog.text


@pytest.mark.parametrize(
    "texts",
    [
        lambda n: ("Ice is dense.", f"No ice. {' '.join(f'w{k}x' for k in range(n))} if {'ice ' * n}"),
        lambda n: ("ice is dense. " * n, "ice is not dense. " * n),
        lambda n: (
            " ".join(f"ice is dense w{k}x." for k in range(n)),
            " ".join(f"ice is not dense v{k}x." for k in range(n)),
        ),
    ],
    ids=["condition", "repeats", "variations"],
)
def test_the_work_and_the_memory_of_a_long_answer_grow_in_step_with_it(texts, monkeypatch):
    calls, meets = [], polarity._Claim.meets
    monkeypatch.setattr(polarity._Claim, "meets", lambda *arguments: calls.append(None) or meets(*arguments))

    def cost(size):
        calls.clear()
        gc.collect()
        tracemalloc.start()
        ConceptMatcher(NsscConfig()).match(*texts(size))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return len(calls), peak

    # The least of two runs, since a cache that other tests have filled may be resized in one.
    costs = [min(cost(size), cost(size)) for size in (100, 400)]
    assert all(large <= 6 * small for small, large in zip(*costs, strict=True))


def test_a_portuguese_pronoun_does_not_end_a_negation():
    def negated(text):
        return [word for word, is_negated in language("pt").content_words(text) if is_negated]

    assert negated("O açúcar não se dissolve") == ["dissolve"]
    assert negated("Não acende se o circuito abrir") == ["acende"]
