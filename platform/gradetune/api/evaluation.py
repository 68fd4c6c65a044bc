"""Evaluating one MODEL, and comparing two."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..config.data import ColumnsConfig
from ..config.loading import ConfigSource, merge_settings, parse_config
from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus, by_split
from ..data.columns import identifier, to_answer
from ..data.frames import Data
from ..data.headers import candidates, named
from ..data.scale import Scale
from ..data.sources import local_path, read_corpus
from ..errors import InputError, suggestion
from ..evaluation.comparison import differ, with_slices
from ..evaluation.predictions import Predictions
from ..evaluation.probes import make_probes, probe_results
from ..evaluation.scores import per_group, per_question, per_split
from .frames import takes_frames
from .output import Results, check_output, write_results
from .predictors import Predictor

log = logging.getLogger(__name__)
_MOST_GROUPS, _PROBES_OF_A_KIND = 500, 100
_DIFFERING = ("id", "split", "question", "reference_answer", "student_answer", "grade")


@takes_frames
def evaluate(
    model: str | Path,
    data: Data,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
    by: Sequence[str] | str = (),
    second_rater: str | None = None,
    probes: bool = True,
    predicted: str | None = None,
) -> dict[str, Any]:
    """Score `model` on `data`. `model` is anything that `Grader.load` takes, or a file of predictions.

    Returns metrics with 95% intervals for each split, negation slice, question, and value of the columns
    `by`. `second_rater` names a column of another person's grades. Data with no grades gets only the probes.
    `predicted` is the column of a file of predictions, if not `predicted_grade`. Its data needs no texts.
    Answers that a registered version has learnt are left out, and `trained_on` counts them.
    """
    predictor = Predictor.of(model, config, settings, predicted)
    corpus = read_corpus(data, predictor.reading, predictor.needs)
    if predicted and local_path(model) == local_path(data):
        _require_other_column(predicted, corpus, predictor.reading)
    answers = rated(corpus, second_rater, predictor.reading)
    scale = predictor.prepare(answers)
    labelled, columns = [a for a in answers if not a.marked_ungraded] or answers, groups(corpus.graded(), by)
    if probes and predictor.grades and not any(a.grade or a.grade_columns for a in answers):
        log.warning("No answer has a grade, so only the probes are run. See data.columns.grade=HEADER.")
        labelled = []
    require_on_scale(labelled, scale, second_rater)
    rows, [trained_on] = _unseen({predictor: labelled}, data)
    labelled = [labelled[row] for row in rows]
    columns = {header: [cells[row] for row in rows] for header, cells in columns.items()}
    graded = Predictions.of(labelled, predictor.predictions(labelled), scale)
    probed = None
    if probes and predictor.grades and (made := make_probes(answers, scale, _PROBES_OF_A_KIND)):
        probed = probe_results(made, predictor.predictions([probe.answer for probe in made]), scale)
    return {
        "model": str(model),
        "tagger_version": predictor.tagger_version,
        "scale": list(scale.names),
        "splits": per_split(graded),
        "trained_on": trained_on,
        "by_question": {split: per_question(graded[rows]) for split, rows in graded.splits()},
        "by_column": by_column(graded, columns),
        "probes": probed,
    }


@takes_frames
def compare(
    a: str | Path,
    b: str | Path,
    data: Data,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Compare two models, each as `evaluate` takes it, on the answers of `data` that neither has learnt.

    Returns `splits`, with each metric of `b` minus that of `a` and its paired 95% interval, and
    `differing`, the answers that they grade differently. Those also go to the file `output`.
    """
    predictors = Predictor.pair(a, b, config, settings)
    # A grader reads HTML as it was trained to, and is the one whose scale counts.
    ordered = sorted(predictors, key=lambda predictor: (not predictor.is_trained, not predictor.grades))
    reading = ordered[0].reading
    check_output(output, data, reading.questions, *(p.model for p in predictors if not p.grades))
    needs = max((p.needs for p in predictors), key=len)
    answers = list(read_corpus(data, reading, needs).answers)
    read = {
        p: answers if p.reading == reading else read_corpus(data, p.reading, needs).answers
        for p in predictors
    }
    scale = ordered[0].prepare(answers)
    other = ordered[1].prepare(read[ordered[1]], scale)
    if (other.names, other.values) != (scale.names, scale.values):
        raise InputError(
            f"{ordered[0].model} grades on ({', '.join(scale.names)}), and {ordered[1].model} on "
            f"({', '.join(other.names)}), so their scores cannot be compared. Evaluate each by itself."
        )
    read = {p: [a for a in own if not a.marked_ungraded] or own for p, own in read.items()}
    require_on_scale(read[ordered[0]], scale)
    rows, trained_on = _unseen(read, data)
    read = {p: [own[row] for row in rows] for p, own in read.items()}
    answers = list(read[ordered[0]])
    predictions = []
    for predictor in predictors:
        predictions.append(predictor.predictions(read[predictor]))
        predictor.close()
    first, second = (Predictions.of(answers, given, scale) for given in predictions)
    errors = [abs(graded.given.values - graded.truth.values).round(9) for graded in (first, second)]
    closer = np.select([errors[0] < errors[1], errors[1] < errors[0]], ["a", "b"], "neither")
    differing = [
        {"place": answers[row].origin}
        | {column: getattr(answers[row], column) for column in _DIFFERING}
        | {"a": predictions[0][row].grade, "b": predictions[1][row].grade, "closer": str(closer[row])}
        for row in sorted(
            np.flatnonzero(differ(first, second)), key=lambda r: -abs(errors[0][r] - errors[1][r])
        )
    ]
    if output is not None:
        columns = ("place", *_DIFFERING, "a", "b", "closer")
        escapes = parse_config(merge_settings(config, settings)).grade.escape_formulas
        write_results(Results(columns, [[*row.values()] for row in differing], {}, escapes), output)
    return {
        **{
            key: {"model": p.model, "tagger_version": p.tagger_version, "trained_on": counts}
            for key, p, counts in zip("ab", predictors, trained_on, strict=True)
        },
        "scale": list(scale.names),
        "splits": {split: with_slices(first[own], second[own]) for split, own in first.splits()},
        "differing": differing,
        "output": output and str(output),
    }


def _unseen(
    read: Mapping[Predictor, Sequence[Answer]], data: str | Path
) -> tuple[list[int], list[dict[str, int] | None]]:
    """The rows that none has learnt, and how many of each split each has. None where that is not known."""
    seen, answers = [p.has_seen(own) for p, own in read.items()], next(iter(read.values()))
    rows = [row for row in range(len(answers)) if not any(own and own[row] for own in seen)]
    if answers and not rows:
        raise InputError(
            f"All {len(answers)} answers of {data} were seen in training, and are left out, so there is "
            "nothing to score. Give other answers."
        )
    counts = (None if own is None else Counter(a.split for a in compress(answers, own)) for own in seen)
    return rows, [None if n is None else {split: n[split] for split in by_split(answers)} for n in counts]


def _require_other_column(predicted: str, corpus: Corpus, config: DataConfig) -> None:
    headers = corpus.table.columns
    truth = [n for h in config.raters or () for n in named(h, headers)] or candidates(
        "grade", headers, config.columns
    )
    if set(truth) & set(named(predicted, headers)):
        raise InputError(
            f"The column {predicted!r} would be both the prediction and the true grade. Name the true grade "
            "with data.columns.grade=HEADER."
        )


def require_on_scale(answers: Sequence[Answer], scale: Scale, second_rater: str | None = None) -> None:
    """A bad grade is refused before any time is spent."""
    for answer in answers:
        scale.value(answer)
        if second_rater and answer.ratings[1]:
            scale.value(replace(answer, grade=answer.ratings[1], origin=f"{answer.origin}, {second_rater}"))


def by_column(graded: Predictions, columns: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """By split, then column, then value."""
    return {
        split: {name: per_group(graded[rows], [cells[r] for r in rows]) for name, cells in columns.items()}
        for split, rows in graded.splits()
        if columns
    }


def groups(corpus: Corpus, headers: Sequence[str] | str) -> dict[str, list[str]]:
    """Each named column's cells. An empty cell is the group `""`."""
    found = {}
    for header in [headers] if isinstance(headers, str) else headers:
        found[header] = [identifier(cell) for cell in _column(corpus, header, "--by")]
        if (count := len(set(found[header]))) > _MOST_GROUPS:
            raise InputError(
                f"--by {header}: it has {count} different values, and {_MOST_GROUPS} is the most. "
                "Name a column of groups, such as a school or a language."
            )
    return found


def rated(corpus: Corpus, header: str | None, config: DataConfig) -> list[Answer]:
    """The answers, with the grade as the first rating and the named column as the second."""
    if header is None:
        # Columns that could each be the grade are not known to be raters.
        return [answer if config.raters else replace(answer, ratings=()) for answer in corpus.answers]
    if config.raters:
        raise InputError("--second-rater: data.raters names all the raters already. Give one of the two.")
    if config.columns.grade and named(header, [config.columns.grade]):
        raise InputError(f"--second-rater: {header!r} is the grade itself. Name the other rater's column.")
    answers, as_read = [], config.model_copy(update={"columns": ColumnsConfig(reference_answer="")})
    for answer, cell in zip(corpus.answers, _column(corpus, header, "--second-rater"), strict=True):
        second = to_answer({"student_answer": "", "grade": cell}, answer.origin, as_read).grade
        answers.append(replace(answer, ratings=(answer.grade or "", second or "")))
    return answers


def _column(corpus: Corpus, header: str, option: str) -> list[Any]:
    headers = corpus.table.columns
    if len(found := named(header, headers)) != 1:
        raise InputError(
            f"{option} {header}: {len(found) or 'no'} columns have that header, among "
            f"{', '.join(map(repr, headers[:20]))}.{suggestion(header, set(headers) - {header})} Name one."
        )
    return [row[found[0]] for row in corpus.table.rows]
