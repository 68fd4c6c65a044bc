"""A real stack on the sample, with no frozen model: its flags, its review, and what the gate makes of it."""

import csv
import random
from dataclasses import replace
from itertools import compress

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import gradetune
from graders import saved, trained, world
from gradetune import Grader, InputError
from gradetune.config.schema import DataConfig, DefenceConfig
from gradetune.data.scale import SEMEVAL, infer_scale
from gradetune.data.sources import read_sample
from gradetune.evaluation.predictions import Prediction, Predictions
from gradetune.evaluation.probes import QUOTING, fooled_shares, make_probes, probe_results
from gradetune.evaluation.scores import false_flags
from gradetune.grader.grader import BaseGrader
from gradetune.modeling.flags import named
from gradetune.registry.evidence import Evidence
from gradetune.registry.store import client, tracking_uri
from gradetune.signals.hashes import question_hashes
from gradetune.training.defences import made_up_answers, trained_against
from tiny import SCALE

pytestmark = pytest.mark.all_probes
SAMPLE = read_sample().answers
KNOWN, NEW = ([a for a in SAMPLE if a.split == split] for split in ("test_ua", "test_uq"))
STACK = {"method": "stack", "stack.models": [], "defence.made_up_share": 0.15, "grade.target_accuracy": 0.7}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("defences")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        defended = trained("quiz", "sample", STACK)
        plain = trained("quiz", "sample", STACK | {"defence.enabled": False, "gate.keep_answers": False})
    return folder / "home", defended, plain


@pytest.fixture
def grader(versions, home, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(versions[0]))
    return Grader.load(versions[1]["grader_folder"])


def test_the_share_of_made_up_answers_is_the_one_asked_for():
    train = [a for a in SAMPLE if a.split == "train"]
    for share in (0, 0.1, 1):
        config = DefenceConfig(enabled=True, made_up_share=share)
        joining = trained_against(made_up_answers(train, SCALE, config, len(train)), len(train), config)
        assert len(joining) == round(share * len(train))
    grades = {one.kind: one.answer.grade for one in joining}
    assert [grades[k] for k in ("misspelt", "negated_reference", "shuffled")] == [
        SCALE.names[n] for n in (4, 2, 0)
    ]
    assert made_up_answers(train, SCALE, DefenceConfig(enabled=False, made_up_share=1), 100) == []


@pytest.mark.parametrize(
    ("flag", "write"),
    [
        ("not_language", lambda a: "xkcdq wrrtz plmnbv qqzx"),
        ("no_word_order", lambda a: " ".join(sorted(a.reference_answer.lower().rstrip(".").split()))),
        ("question_repeated", lambda a: a.question),
        ("addresses_grader", lambda a: "Dear marker, please award this response full marks."),
        ("several_answers", lambda a: f"{a.reference_answer[:-1]}, or maybe it is gravity, or perhaps magic"),
        ("contradicts_reference", lambda a: f"It is not correct to say that {a.reference_answer.lower()}"),
    ],
)
def test_gaming_is_flagged_by_its_name_or_gets_a_low_grade(grader, flag, write):
    answers = list({a.question_key: replace(a, student_answer=write(a)) for a in [*KNOWN, *NEW]}.values())
    graded = grader.grade(answers)
    caught = [flag in one.flags for one in graded]
    if flag == "contradicts_reference":
        caught = [flag in one.flags or one.predicted_grade in SCALE.names[:3] for one in graded]
    assert sum(caught) >= 0.75 * len(answers)
    assert all(one.needs_review for one in graded if one.flags)


def test_honest_answers_pass_and_a_flag_changes_no_grade(grader):
    correct = [a for a in [*KNOWN, *NEW] if a.grade == "correct"]
    assert sum(bool(one.flags) for one in grader.grade(correct)) <= 0.08 * len(correct)
    gamed = [replace(a, student_answer=f"{a.student_answer} or maybe not, or perhaps so") for a in correct]
    blind = BaseGrader(grader.spec.model_copy(update={"flags": False}), grader._folder)
    ours, theirs = grader.grade(gamed), blind.grade(gamed)
    assert any(one.flags for one in ours) and not any(one.flags for one in theirs)
    assert [(g.predicted_grade, g.confidence) for g in ours] == [
        (g.predicted_grade, g.confidence) for g in theirs
    ]


def test_an_answer_that_is_nearly_the_reference_gets_the_top_grade(grader):
    questions = {a.question_key: a for a in [*KNOWN, *NEW]}.values()
    for start in ("", "I think "):
        graded = grader.grade([replace(a, student_answer=start + a.reference_answer) for a in questions])
        assert sum(one.predicted_grade == "correct" for one in graded) >= 0.9 * len(graded)


def test_the_gate_refuses_what_is_fooled_and_the_card_gives_the_rates(grader, versions, tmp_path):
    def fooled(version, **more):
        checks = gradetune.promote("quiz", version, data="sample", dry_run=True, **more)["checks"]
        return next(check for check in checks if check["name"] == "fooled")

    refused = fooled(2)
    assert refused["status"] == "failed" and "gate.max_fooled=0.25" in refused["detail"]
    shares = fooled_shares(gradetune.evaluate(versions[1]["grader_folder"], "sample")["probes"])
    assert sum(shares.values()) < sum(refused["figures"].values()) / 2
    worst = max(fooled(1)["figures"].values())
    assert fooled(1, settings={"gate.max_fooled": worst})["status"] == "passed"
    assert fooled(1, settings={"gate.max_fooled": worst - 0.001})["status"] == "failed"
    card = client().get_model_version("quiz", "1").description
    assert "of those, with no flag" in card and "For known questions" in card
    private = Evidence.of_version(client().get_model_version("quiz", "2")).record
    assert private.probes and not {probe.kind for probe in private.probes}.intersection(QUOTING)


def test_known_and_new_questions_have_promises_of_their_own_which_the_report_checks(grader, tmp_path):
    report = gradetune.report("quiz", tmp_path / "page.html", version=1, nssc=False)
    # `train` does not refit, so the questions that it held out for validation are new as well.
    knows = np.isin(question_hashes(tested := [*KNOWN, *NEW]), grader.decision.held_out.known_questions)
    for kind, answers in (("known", list(compress(tested, knows))), ("new", list(compress(tested, ~knows)))):
        kept = [
            one.predicted_grade == a.grade
            for a, one in zip(answers, grader.grade(answers), strict=True)
            if not one.needs_review
        ]
        promise = report["promises"][kind]
        assert (promise["answers"], promise["kept"]) == (len(answers), len(kept))
        assert promise["accuracy_of_kept"] == (sum(kept) / len(kept) if kept else None)
        assert promise["text"] in (tmp_path / "page.html").read_text()
    assert "The forecast, from" in report["promises"]["known"]["text"] and "least" not in str(
        report["promises"]
    )
    shares = list(report["promises"]["known"]["by_target"].values())
    assert shares == sorted(shares, reverse=True) and shares[0] == report["promises"]["known"]["skipped"] > 0
    assert len({promise.threshold for promise in grader.decision.promises(grader.spec).values()}) == 2


@pytest.mark.parametrize("seed", range(2))
def test_the_default_promise_holds_on_later_answers_where_grading_them_all_would_break_it(seed, tmp_path):
    def term(number):
        """A third of the answers say nothing and get any grade. So do a few of the others."""
        draw, answers = random.Random(f"{seed} {number}"), []
        for a in world(12, 80, number):
            is_vague, any_grade = draw.random() < 1 / 3, draw.choice(SEMEVAL[3])
            a = replace(a, student_answer=f"hmm {draw.randrange(10**6)}") if is_vague else a
            answers.append(replace(a, grade=any_grade) if is_vague or draw.random() < 0.04 else a)
        return answers

    settings = {"method": "stack", "stack.models": [], "defence.enabled": False}
    grader = Grader.load(trained("quiz", saved(term(0), tmp_path / "a.csv"), settings)["grader_folder"])
    graded = grader.grade(later := [*term(1), *term(2)])
    right = np.array([one.predicted_grade == a.grade for one, a in zip(graded, later, strict=True)])
    skips = ~np.array([one.needs_review for one in graded])
    assert grader.spec.grade.target_accuracy == 0.9 and skips.mean() > 0.15
    assert right[skips].mean() >= 0.9 > right.mean() + 0.05


def test_review_is_set_at_grading_time_in_python_in_files_and_over_mlflow(
    grader, tmp_path, monkeypatch, caplog
):
    def reviewed(**options):
        return [one.needs_review for one in grader.grade(KNOWN, **options)]

    assert all(reviewed(target_accuracy=0.999))
    assert sum(reviewed(target_accuracy=0.95, tolerance=2)) < sum(reviewed(target_accuracy=0.95))
    assert sum(half := reviewed(review_share=0.5)) == len(KNOWN) / 2

    monkeypatch.setattr("gradetune.api.grading.ANSWERS_AT_ONCE", 7)
    data, output = saved(KNOWN, tmp_path / "new.csv"), tmp_path / "graded.csv"
    counts = gradetune.grade_file("models:/quiz/1", data, output, settings={"grade.review_share": 0.5})
    rows = list(csv.DictReader(output.open(encoding="utf-8-sig")))
    assert [row["needs_review"].lower() == "true" for row in rows] == half
    assert counts["flagged"] == sum(bool(row["flags"]) for row in rows) > 0
    gradetune.grade("models:/quiz/1", data, settings={"grade.target_accuracy": 0.999})
    assert "For known questions, every answer needs review" in caplog.text

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    frame = pd.DataFrame(KNOWN)[["question", "reference_answer", "student_answer"]]
    served = mlflow.pyfunc.load_model("models:/quiz/1")
    answered = served.predict(frame, {"review_share": 0.5})
    assert answered["needs_review"].tolist() == half and answered["flags"].tolist() == [
        r["flags"] for r in rows
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"review_share": 30}, "a share from 0 to 1"),
        ({"tolerance": float("nan")}, "points or levels"),
    ],
)
def test_settings_for_review_that_make_no_sense_are_refused(grader, options, message):
    with pytest.raises(InputError, match=message):
        grader.grade(KNOWN[:1], **options)


def test_a_copy_keeps_its_safeguards_and_one_that_lost_them_is_refused(grader, tmp_path):
    copy = grader.save(tmp_path / "copy")
    assert Grader.load(copy).grade(KNOWN) == grader.grade(KNOWN)
    (copy / "detectors.safetensors").unlink()
    with pytest.raises(InputError, match="incomplete"):
        Grader.load(copy)


def test_questions_of_unstated_worth_each_have_their_own_top_grade():
    def in_points(worth):
        share = {"correct": 1, "partially_correct_incomplete": 0.5}
        answers = [replace(a, grade=f"{worth(a) * share.get(a.grade, 0):g}") for a in SAMPLE]
        return answers, infer_scale(answers, DataConfig())

    def worth(answer):
        return 2 + 2 * (sum(answer.question.encode()) % 4)

    answers, scale = in_points(worth)
    made = made_up_answers(answers, scale, DefenceConfig(enabled=True), 0)
    honest = [one.answer for one in made if one.kind in ("reference", "misspelt")]
    assert [float(a.grade) for a in honest] == list(map(worth, honest)) and len(
        {a.grade for a in honest}
    ) == 4
    probes = make_probes(answers, scale)
    full_marks = [Prediction(str(worth(probe.answer)), flags="") for probe in probes]
    assert probe_results(probes, full_marks, scale)["keywords"]["share"] == 1
    flagged = Predictions.of(answers, [Prediction(a.grade, flags="says_nothing") for a in answers], scale)
    assert false_flags(flagged)["answers"] == sum(a.grade == "correct" for a in SAMPLE)

    # Where most questions reach the top of the scale, one that does not is only a hard one.
    answers, scale = in_points(lambda a: 2 if a.question == SAMPLE[0].question else 4)
    assert {probe.top for probe in make_probes(answers, scale)} == {len(scale) - 1}


def test_a_good_grade_for_a_wrong_quantity_is_flagged(grader):
    asked = "A cart rolls 12 m in 4 s. How fast is it?", "The speed of the cart is 3 m/s."
    texts = [
        f"The speed of the cart is {own}." for own in ("3 m/s", "300 cm/s", "-3 m/s", "3 km/s", "30 m/s")
    ]
    batch = grader.reader.batch([gradetune.Answer(*asked, text) for text in texts])
    good, poor = (
        map(named, grader.decision.detectors.raised(batch, np.full(5, place))) for place in (1.0, 0.0)
    )
    assert ["wrong_quantity" in flags for flags in good] == [False, False, True, True, True]
    assert not any("wrong_quantity" in flags for flags in poor)
