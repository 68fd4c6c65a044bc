"""The stack's members and its layer, against plain twins and on data whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from graders import world
from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.evaluation.metrics import Labels
from gradetune.modeling.batch import Batch, Encoding
from gradetune.modeling.memory import Memory
from gradetune.modeling.stack import Stack
from gradetune.signals.concepts import ConceptMatcher, stem_frequencies
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from gradetune.training.stacking import fit_layer, fit_stack, folds, ridge
from tiny import SCALE, some_answers

THREE = Scale.named(SEMEVAL[3])


def signals_of(answers):
    tagger, matcher = Tagger(TaggerConfig()), ConceptMatcher(NsscConfig(), stem_frequencies(answers))
    return [read_signals(answer, tagger, matcher) for answer in answers]


def batch_of(answers, encoding):
    return Batch(answers, signals_of(answers), encoding)


def encoding_of(states):
    return Encoding(
        states.astype(np.float32), np.zeros((len(states), 0), np.float32), np.zeros(len(states), bool)
    )


def with_random_grades(answers, seed):
    random = np.random.default_rng(seed)
    return [replace(answer, grade=THREE.names[random.integers(3)]) for answer in answers]


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_ridge_solves_its_normal_equations_with_a_penalty_for_each_column(shape):
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=shape), random.normal(size=(shape[0], 3))
    expected = np.linalg.solve(inputs.T @ inputs + 0.5 * shape[1] * np.eye(shape[1]), inputs.T @ targets)
    np.testing.assert_allclose(ridge(inputs, targets, 0.5), expected, atol=1e-9)


def test_out_of_fold_evidence_is_that_of_a_memory_fitted_without_the_fold():
    answers = some_answers(60)
    levels, (fold, _) = Labels.of(answers, SCALE).levels, folds(answers, 0)
    _, (found,) = Memory.cross_fit(answers, levels, len(SCALE), [fold])
    rest, held = ([answers[row] for row in np.flatnonzero(rows)] for rows in (fold != 2, fold == 2))
    expected = Memory.fit(rest, levels[fold != 2], len(SCALE)).evidence(held)
    np.testing.assert_allclose(found[fold == 2], expected, atol=0.01)


def test_folds_keep_copies_and_questions_together_and_differ_by_seed():
    answers = world()
    copies = [replace(answer, student_answer=f" {answer.student_answer.upper()}") for answer in answers]
    by_answer, by_question = folds([*answers, *copies], 0)
    assert list(by_answer[: len(answers)]) == list(by_answer[len(answers) :])
    assert len({(a.question_key, fold) for a, fold in zip(answers, by_question, strict=False)}) == 12
    assert set(by_question) == set(range(5)) and list(folds(answers, 1)[1]) != list(
        by_question[: len(answers)]
    )


def test_the_layer_finds_the_true_probabilities_and_ignores_a_useless_member():
    random = np.random.default_rng(0)
    good, useless, feature = (
        random.normal(size=(4000, 3)),
        random.normal(size=(4000, 3)),
        random.normal(size=(4000, 1)),
    )
    truth = softmax(2 * good + feature * [-1, 0, 1] + [0.5, 0, 0], axis=1)
    levels = (random.random((4000, 1)) > truth.cumsum(1)).sum(1)
    inputs = np.column_stack([good, useless, feature])
    layer = fit_layer(inputs, 2, levels, THREE)
    assert abs(softmax(inputs @ layer[:-1] + layer[-1], axis=1) - truth).mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_finds_nothing_in_random_grades_though_the_members_can_recall_them(seed):
    answers = with_random_grades(world(questions=10, each=30), seed)
    levels, states = Labels.of(answers, THREE).levels, np.random.default_rng(seed).normal(size=(300, 400))
    stack, known, new = fit_stack(batch_of(answers, encoding_of(states)), THREE)
    assert ((states @ stack.head).argmax(1) == levels).mean() > 0.8
    assert max((logits.argmax(1) == levels).mean() for logits in (known, new)) < 0.45


def test_what_holds_for_one_question_helps_only_where_that_question_is_known(tmp_path):
    answers = with_random_grades(world(questions=10, each=40), 0)
    levels, random = Labels.of(answers, THREE).levels, np.random.default_rng(0)
    directions = random.normal(size=(10, 3, 60))
    encoding = encoding_of(directions[np.arange(400) // 40, levels] + random.normal(size=(400, 60)))
    stack, known, new = fit_stack(batch_of(answers, encoding), THREE)
    assert (known.argmax(1) == levels).mean() > 0.95 and (new.argmax(1) == levels).mean() < 0.55

    stack.save(tmp_path / "stack.safetensors")
    stack, reworded = (
        Stack.load(tmp_path / "stack.safetensors"),
        [replace(a, question="Why?") for a in answers],
    )
    assert stack.knows(answers).all() and not stack.knows(reworded).any()
    mixed = [pair[row % 2] for row, pair in enumerate(zip(answers, reworded, strict=True))]
    together = stack.logits(batch := batch_of(mixed, encoding))
    assert (together.argmax(1) == levels)[::2].mean() > 0.95
    for row in (0, 1, 398, 399):
        alone = stack.logits(batch[row : row + 1])
        np.testing.assert_allclose(alone[0], together[row], atol=1e-4)


def test_answers_that_were_not_encoded_still_teach_the_memory():
    answers = world(questions=6)
    stack, known, _ = fit_stack(batch_of(answers, Encoding.none(30)), THREE)
    assert len(known) == 30 and stack.knows(answers).all()
    assert np.isfinite(stack.logits(batch_of(answers, Encoding.none(60)))).all()


@pytest.mark.parametrize(("count", "questions"), [(1, 1), (2, 2), (12, 1)])
def test_the_smallest_data_gives_finite_logits(count, questions):
    answers = some_answers(count, questions)
    encoding = encoding_of(np.random.default_rng(0).normal(size=(count, 6)))
    stack, known, new = fit_stack(batch_of(answers, encoding), SCALE)
    assert np.isfinite([known, new, stack.logits(batch_of(answers, encoding))]).all()


def test_doubt_about_new_questions_does_not_move_their_grades_toward_the_middle_of_the_scale():
    """Most questions get top grades and two get low ones, which nothing in the answers foretells."""
    question, drifts = np.arange(400) // 40, []
    for random in map(np.random.default_rng, range(3)):
        levels = np.where(question < 2, random.integers(2, size=400), len(SCALE) - 1)
        answers = [replace(a, grade=SCALE.names[n]) for a, n in zip(world(10, 40), levels, strict=True)]
        seen = encoding_of(random.normal(size=(10, 60))[question] + random.normal(size=(400, 60)))
        stack, _, held_out = fit_stack(batch_of(answers, seen), SCALE)
        others = [replace(answer, question="Why?") for answer in answers]
        unseen = encoding_of(random.normal(size=(2, 400, 60)).sum(0))
        both = softmax([held_out, stack.logits(batch_of(others, unseen))], axis=2)
        drifts.append((both @ np.arange(len(SCALE)) - levels).mean(1))
    assert np.mean(drifts, axis=0) == pytest.approx([0, 0], abs=0.1)
