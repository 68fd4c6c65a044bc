"""Fitting a stack's members, and its layer on their out-of-fold scores. Nothing here imports torch.

The penalties were chosen by cross-validation on training answers: see docs/stack.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from ..evaluation.metrics import Labels
from ..modeling.batch import Array, Batch
from ..modeling.calibration import FEWEST_ANSWERS, fit_temperature
from ..modeling.memory import Memory
from ..modeling.stack import Stack, pooled, signal_features
from ..signals.hashes import question_hashes
from .validation import FOLDS

Indices = NDArray[np.intp]
_HEAD_RIDGE, _QUESTION_RIDGE = 1.0, 0.3
"""Per feature, each of which has variance 1."""
_NGRAM_RIDGE = 3.0
_MEMBER_PENALTY, _ORDER_PENALTY, _FREE_PENALTY, _BIAS_PENALTY = 0.3, 30.0, 60.0, 0.1
_OWN_PENALTY = 5.0


class FittedStack(NamedTuple):
    stack: Stack
    known: Array
    """Each encoded answer's logits, from members and a layer that saw only other answers to its question."""
    new: Array
    """Likewise, from those that saw no answer to its question."""


def dealt_as(answers: Sequence[Answer], sources: Sequence[str]) -> list[tuple[str, str]]:
    """The first answers may be made up. Each of those shares a fold with its text in `sources`."""
    made_up = [replace(a, student_answer=text) for a, text in zip(answers, sources, strict=False)]
    return [(a.question_key, a.wording) for a in (*made_up, *answers[len(made_up) :])]


def folds(answers: Sequence[Answer], seed: int, sources: Sequence[str] = ()) -> tuple[Indices, Indices]:
    """Each answer's fold when answers are held out, and when whole questions are.

    Copies of an answer share a fold, as they share a split. With one question, both hold out answers.
    """
    texts = dealt_as(answers, sources)

    def dealt(keys: Sequence[tuple[str, ...]]) -> Indices:
        order = sorted(set(keys), key=lambda key: unit_hash(f"fold {seed}", *key))
        fold = {key: place % FOLDS for place, key in enumerate(order)}
        return np.array([fold[key] for key in keys], dtype=np.intp)

    by_answer, by_question = dealt(texts), dealt([text[:1] for text in texts])
    return by_answer, by_question if by_question.any() else by_answer


def fit_stack(batch: Batch, scale: Scale, seed: int = 0, sources: Sequence[str] = ()) -> FittedStack:
    """Answers that the batch's encoding does not cover teach only the models on n-grams.

    The very first may be made up, each from its text in `sources`.
    """
    answers, encoding = batch.answers, batch.encoding
    count, all_levels = len(encoding.states), Labels.of(answers, scale).levels
    levels, targets = all_levels[:count], np.eye(len(scale), dtype=np.float32)[all_levels[:count]]
    mean, spread = encoding.states.mean(0), encoding.states.std(0) + 1e-3
    states = (encoding.states - mean) / spread
    questions, question = np.unique(question_hashes(answers), return_inverse=True)
    by_answer, by_question = folds(answers, seed, sources)

    def head(rows: Indices) -> Array:
        return ridge(states[rows], targets[rows] - targets[rows].mean(0), _HEAD_RIDGE)

    def question_heads(rows: Indices) -> Array:
        centred, own = (
            targets - targets[rows].mean(0),
            (rows[question[rows] == q] for q in range(len(questions))),
        )
        return np.array([ridge(states[part], centred[part], _QUESTION_RIDGE) for part in own], np.float16)

    def of_head(rest: Indices, held: Indices) -> Array:
        return states[held] @ head(rest)

    def of_question_heads(rest: Indices, held: Indices) -> Array:
        heads = question_heads(rest)
        return np.array([states[row] @ heads[question[row]] for row in held])

    def base_rates(rows: Indices) -> Array:
        """As logits, among the real answers."""
        return np.log1p(targets[rows[rows >= len(sources)]].sum(0))

    ngrams, shared = Memory.cross_fit(
        pooled(answers), all_levels, len(scale), [by_answer, by_question], _NGRAM_RIDGE
    )
    memory, (own,) = Memory.cross_fit(answers, all_levels, len(scale), [by_answer])
    by_answer, by_question = by_answer[:count], by_question[:count]
    features = signal_features(batch[:count])

    def layer(
        members: Sequence[Array], features: Array, fold: Indices, groups: Indices | None = None
    ) -> tuple[Array, Array]:
        inputs = np.column_stack([*(scores[:count] for scores in members), features, np.ones(count)])

        def fit(rows: Indices) -> Array:
            return fit_layer(
                inputs[rows, :-1], len(members), levels[rows], scale, None if groups is None else groups[rows]
            )

        logits = out_of_fold(fold, len(scale), lambda rest, held: inputs[held] @ fit(rest))
        if groups is None or count - len(sources) < FEWEST_ANSWERS:
            return fit(np.arange(count)), logits
        # From few questions it is too sure of others, which must not cost the known ones their confidence.
        # It falls back on how common each grade is: on equal odds, grades would drift to the scale's middle.
        trust = 1 / max(fit_temperature(logits[len(sources) :], levels[len(sources) :]), 1.0)
        weights = trust * fit(np.arange(count))
        weights[-1] += (1 - trust) * base_rates(np.arange(count))
        rates = out_of_fold(fold, len(scale), lambda rest, _: base_rates(rest))
        return weights, trust * logits + (1 - trust) * rates

    head_scores, own_scores = (
        out_of_fold(by_answer, len(scale), score) for score in (of_head, of_question_heads)
    )
    known_layer, known = layer([head_scores, shared[0], own_scores, own], features, by_answer)
    # Where top-graded answers stand in for references, a new question has none: only the n-grams can help.
    compares = batch.has_references
    of_new = [out_of_fold(by_question, len(scale), of_head) * compares, shared[1]]
    new_layer, new = layer(of_new, features * compares, by_question, question)
    heads = head(np.arange(count)), question_heads(np.arange(count))
    tables = ngrams.keys, ngrams.weights, memory.keys, memory.weights
    return FittedStack(Stack(questions, *tables, mean, spread, *heads, known_layer, new_layer), known, new)


def out_of_fold(fold: Indices, columns: int, score: Callable[[Indices, Indices], Array]) -> Array:
    """`score` takes the rows to learn from and those to score. With a single fold, all scores are 0."""
    scores = np.zeros((len(fold), columns), np.float32)
    for held in (fold == one for one in np.unique(fold)):
        if not held.all():
            scores[held] = score(np.flatnonzero(~held), np.flatnonzero(held))
    return scores


def ridge(inputs: Array, targets: Array, penalty: float) -> Array:
    """[columns, targets]. `penalty` is for each column."""
    from sklearn.linear_model import ridge_regression

    rows, columns = inputs.shape
    if not rows or not columns:
        return np.zeros((columns, targets.shape[1]), np.float32)
    return np.atleast_2d(ridge_regression(inputs, targets, penalty * columns, solver="cholesky")).T


def fit_layer(
    raw: Array, members: int, levels: Indices, scale: Scale, groups: Indices | None = None
) -> Array:
    """A multinomial logistic regression's weights, with the bias last. The members' scores come first.

    The weights are a sum of parts, so that few answers can fit them. A member's score for a grade counts for
    that grade, and its expected grade moves all grades along the scale's order: two weights for each member.
    Any other input may move the grades along that order. What is left is penalised most, and of a member's
    score it may only add to its own grade. So no member counts against its evidence, and unlearns a grade.
    A layer for new questions is given each answer's question in `groups`, to allow for `design_effects`.
    """
    from scipy.optimize import Bounds, minimize
    from scipy.special import log_softmax
    from threadpoolctl import threadpool_limits

    count, width, truth = len(scale), raw.shape[1], np.eye(len(scale))[levels]
    mean, spread = raw.mean(0, dtype=np.float64), raw.std(0, dtype=np.float64)
    spread[spread < 1e-6] = 1.0
    positions = np.array(scale.positions)
    if groups is not None:
        spread *= np.sqrt(design_effects(raw, positions[levels], groups))
    inputs = (raw - mean) / spread
    order = (positions - positions[levels].mean()) / max(positions[levels].std(), 0.1)
    blocks = np.eye(width, members * count).reshape(width, members, count) * spread[:, None, None]
    tied = np.concatenate([blocks, (blocks @ order)[..., None] * order], axis=1)
    sizes = 2 * members, width, width * count, count
    is_score = np.arange(width) < members * count
    is_own = (is_score[:, None] & np.equal.outer(np.arange(width) % count, np.arange(count))).ravel()
    penalties = np.repeat([_MEMBER_PENALTY, _ORDER_PENALTY, _FREE_PENALTY, _BIAS_PENALTY], sizes)
    is_bound = np.concatenate(
        [np.ones(sizes[0], bool), is_score, is_score.repeat(count), np.zeros(count, bool)]
    )
    may_rise = np.concatenate([np.ones(sizes[0], bool), np.zeros(width, bool), is_own, np.zeros(count, bool)])
    penalties[-count - len(is_own) : -count][is_own] = _OWN_PENALTY
    bounds = Bounds(np.where(is_bound, 0, -np.inf), np.where(is_bound & ~may_rise, 0, np.inf))

    def unpacked(parameters: Array) -> tuple[Array, Array]:
        of_members, along, free, bias = np.split(parameters, np.cumsum(sizes)[:-1])
        weights = np.einsum("imk,m->ik", tied, of_members) + np.outer(along, order)
        return weights + free.reshape(width, count), bias

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        weights, bias = unpacked(parameters)
        logs = log_softmax(inputs @ weights + bias, axis=1)
        errors = np.exp(logs) - truth
        slope = inputs.T @ errors
        parts = np.einsum("imk,ik->m", tied, slope), slope @ order, slope.ravel(), errors.sum(0)
        loss = penalties @ parameters**2 / 2 - (logs * truth).sum()
        return float(loss), np.concatenate(parts) + penalties * parameters

    # numpy and scipy each bring a BLAS, whose idle threads spin. Taking turns, they are ten times slower.
    with threadpool_limits(1, "blas"):
        found = minimize(
            loss_and_gradient, np.zeros(sum(sizes)), jac=True, bounds=bounds, options={"ftol": 1e-7}
        )
    weights, bias = unpacked(found.x)
    return np.vstack([weights / spread[:, None], bias - mean / spread @ weights])


def design_effects(inputs: Array, grades: Array, groups: Indices) -> Array:
    """For each input, how many answers it takes to tell as much as one independent answer would.

    Where both the input and the grades differ mostly by question, each question is one observation.
    """
    columns, (_, group, sizes) = (
        np.column_stack([grades, inputs]),
        np.unique(groups, return_inverse=True, return_counts=True),
    )
    means = np.array([np.bincount(group, column) / sizes for column in columns.T]).T
    within = ((columns - means[group]) ** 2).sum(0) / max(len(columns) - len(sizes), 1)
    between = (1 - within / columns.var(0).clip(min=1e-12)).clip(0, 1)
    return 1 + (sizes[group].mean() - 1) * between[0] * between[1:]
