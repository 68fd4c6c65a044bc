"""What `evaluate` reports: the metrics per split, slice, question and group, with those of any raters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale, number
from ..signals.languages import language
from .agreement import agreement, defined
from .bootstrap import FEWEST_QUESTIONS, interval, resample, wilson
from .metrics import Floats, Labels, compute
from .predictions import Predictions, rows_by

DSM_LIMIT = 0.1
SHORT_WORDS = 5
_HIGHEST_QWK = 0.999
_BETWEEN_PEOPLE = ("exact_agreement", "adjacent_agreement", "qwk", "pearson_r", "mae", "rmse", "smd")


def per_split(graded: Predictions) -> dict[str, dict[str, Any]]:
    return {split: overall(graded[rows]) for split, rows in graded.splits()}


def overall(graded: Predictions) -> dict[str, Any]:
    """The metrics overall and on the negation slices, beside always guessing the commonest grade."""
    k = len(graded.scale)
    confusion = np.bincount(graded.truth.levels * k + graded.given.levels, minlength=k * k).reshape(k, k)
    scores = _metrics(graded) | {
        "majority_accuracy": float(confusion.sum(1).max() / len(graded)),
        "confusion": confusion.tolist(),
        "question_qwk": _question_qwk(graded),
        "slices": {name: _metrics(graded[rows]) for name, rows in graded.slices.items()},
    }
    if graded.flagged is not None:
        words = np.array([len(language(a.language).words(a.student_answer)) for a in graded.answers])
        scores["false_flags_of_short"] = false_flags(graded[words <= SHORT_WORDS])
    return scores


def _question_qwk(graded: Predictions) -> dict[str, Any]:
    """The mean of each question's own QWK, plain and through Fisher's z, over those that have one."""
    each = compute("qwk", graded.truth.tally(graded.given.levels, graded.questions, graded.given.values))
    if not len(each := each[~np.isnan(each)]):
        return {"questions": 0, "mean": None, "fisher_mean": None}
    fisher = np.tanh(np.arctanh(each.clip(-_HIGHEST_QWK, _HIGHEST_QWK)).mean())
    return {"questions": len(each), "mean": float(each.mean()), "fisher_mean": float(fisher)}


def false_flags(graded: Predictions) -> dict[str, Any]:
    """How many of the answers that deserve the top grade were flagged."""
    assert graded.flagged is not None
    flagged = graded.flagged[graded.deserves_top]
    share = float(flagged.mean()) if len(flagged) else None
    bounds = None if share is None else wilson(share, len(flagged))
    return {"answers": len(flagged), "flagged": int(flagged.sum()), "share": share, "interval": bounds}


def per_question(graded: Predictions) -> list[dict[str, Any]]:
    found = []
    for rows in rows_by([answer.question_key for answer in graded.answers]).values():
        first = graded.answers[rows[0]]
        names = {key: getattr(first, key) for key in ("question_id", "question", "reference_answer")}
        found.append(names | _metrics(graded[rows]))
    return found


def per_group(graded: Predictions, labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The metrics for the answers with each label, and `dsm`: how far the grader moves the group.

    That is the group's mean z-score by the grader minus that by people, each standardised over all the
    answers, so a grader that is equally lenient with everyone has none.
    """
    true, given = graded.truth.values, graded.given.values
    moved = None
    if len(graded) > 1 and np.ptp(true) > 1e-9 and np.ptp(given) > 1e-9:
        moved = (given - given.mean()) / given.std(ddof=1) - (true - true.mean()) / true.std(ddof=1)
    found = {}
    for label, rows in sorted(rows_by(labels).items()):
        scores, dsm = _metrics(graded[rows]), None if moved is None else float(moved[rows].mean())
        if dsm is None:
            scores["undefined"]["dsm"] = "Over all groups, the true or the predicted grades do not vary."
        found[label] = scores | {"dsm": dsm, "dsm_flagged": None if dsm is None else abs(dsm) > DSM_LIMIT}
    return found


def _ratings_of(answers: Sequence[Answer], scale: Scale) -> Floats | None:
    """[answers, raters], with NaN where a rater gave nothing. None unless there are several raters."""
    raters = max((len(answer.ratings) for answer in answers), default=0)
    if raters < 2:
        return None
    ratings = np.full((len(answers), raters), np.nan)
    for row, answer in enumerate(answers):
        given = answer.ratings or (answer.grade or "",)
        # Names that all raters agree on are the grade, which may have been collapsed since.
        agree = not scale.numeric and len({rating.casefold() for rating in given if rating}) == 1
        for rater, rating in enumerate(given):
            if scale.numeric and (points := number(rating)) is not None:
                ratings[row, rater] = points / scale.unit(answer)  # one rater may exceed the means' scale
            elif rating:
                ratings[row, rater] = scale.value(answer if agree else replace(answer, grade=rating))
    return ratings


def _metrics(graded: Predictions) -> dict[str, Any]:
    """If the answers have several raters, also how well those agree (`human_human`), and `prmse`."""
    scores = agreement(graded) | ({} if graded.flagged is None else {"false_flags": false_flags(graded)})
    ratings = _ratings_of(graded.answers, graded.scale)
    if ratings is None:
        return scores
    twice = (~np.isnan(ratings)).sum(1) >= 2
    # Where raters take turns, each answer's first two ratings stand for the first and the second rater.
    first, second = np.take_along_axis(ratings, np.isnan(ratings).argsort(1, kind="stable"), 1)[twice, :2].T
    pair = Labels.at(first, graded.scale), Labels.at(second, graded.scale)
    people = agreement(
        Predictions(graded[twice].answers, *pair, np.full(len(first), np.nan)), between_people=True
    )
    between = {key: people[key] for key in ("answers", *_BETWEEN_PEOPLE)} | {
        part: {key: value for key, value in people[part].items() if key in (*_BETWEEN_PEOPLE, "intervals")}
        for part in ("intervals", "undefined")
    }
    tallies, sizes = _prmse_sums(graded, ratings), np.bincount(graded.questions)
    value = defined(prmse(tallies.sum(0)))
    has_interval = value is not None and len(sizes) >= FEWEST_QUESTIONS
    why = "The raters differ as much as the answers do." if twice.any() else "No answer has two ratings."
    return scores | {
        "human_human": between,
        "prmse": value,
        "intervals": scores["intervals"]
        | {"prmse": interval(prmse(resample(tallies)), sizes) if has_interval else None},
        "undefined": scores["undefined"] | ({"prmse": why} if value is None else {}),
    }


def prmse(totals: Floats) -> Floats:
    """1 - MSE(true score | grader) / Var(true score), each freed of the raters' own error variance.

    These are the estimates of a one-way analysis of variance, so any share of answers may be rated twice.
    """
    answers, ratings, ratings_squared, within, total, squares, misses = np.moveaxis(totals, -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = np.where(ratings > answers, within / (ratings - answers), np.nan)
        between = squares - total**2 / ratings - (answers - 1) * noise
        variance = between / (ratings - ratings_squared / ratings)
        error = (misses - answers * noise) / ratings
        return np.where((between > 1e-12 * squares) & (answers > 1), 1 - error / variance, np.nan)


def _prmse_sums(graded: Predictions, ratings: Floats) -> Floats:
    count, mean = (~np.isnan(ratings)).sum(1), np.nanmean(ratings, 1)
    within = np.nansum((ratings - mean[:, None]) ** 2, 1)
    above, miss = mean - graded.scale.values[0], mean - graded.given.values
    columns = (np.ones(len(mean)), count, count**2, within, count * above, count * above**2, count * miss**2)
    return np.column_stack([np.bincount(graded.questions, column) for column in columns])
