"""Reviewing a sheet in rounds, and finding the doubtful grades of a training set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, Overrides, with_overrides
from ..config.schema import Config
from ..data.answers import Table
from ..data.exports import REVIEWED
from ..data.files import review_sheet
from ..data.formats.form import Form
from ..data.formats.sheet import Row
from ..data.frames import Data
from ..data.headers import DUE, REVIEW_STATE
from ..data.sources import local_path, open_source
from ..errors import InputError
from ..grader.grader import BaseGrader
from ..reviewing.file import COLUMNS, ORDER, require_nothing_lost, to_show
from ..reviewing.given import given_grades
from ..reviewing.review import Round, corrector_of, first_states
from ..reviewing.state import START_AGAIN, RowState, require_whole, states_of
from ..signals.questions import QuestionIndex
from .frames import takes_frames
from .grading import ModelRequest
from .output import Results, as_cell, check_output, collected, is_within, write_results

_AS_WRITTEN = dict.fromkeys(
    ("data.sheet", "data.header_row", "data.layout", "data.separator", "data.encoding")
)
"""These describe the first round's file, and not those that a review writes."""


@takes_frames
def review(
    model: str | Path,
    data: Data,
    output: str | Path,
    *,
    config: ConfigSource = None,
    settings: Overrides = None,
) -> dict[str, Any]:
    """One round: write `data` to `output`, with the rows that a person should grade next marked.

    Give that file as `data`, filled in, until the result is `done`. Every row then has a final grade, and at
    95% confidence those of the model are right to `accuracy_at_least`.
    """
    request = ModelRequest.of(model, config, settings, ["data", "grade"])
    if "grade.review_share" in request.given:
        raise InputError(
            "grade.review_share: a review goes on until it proves grade.target_accuracy. Set that."
        )
    resolved, ours = request.reading, review_sheet(local_path(data))
    resolved = with_overrides(resolved, _AS_WRITTEN) if ours else resolved
    check_output(output, None if ours and REVIEW_STATE in ours.columns else data, resolved.data.questions)
    with open_source(data, resolved.data, request.needs) as source:
        corpus, zeros = source.corpus(), source.unsure_zeros()
    spec = request.spec_for(corpus.answers, reviews=False)
    load = cache(lambda: BaseGrader(spec, request.folder, request.version, outputs={}))
    given = given_grades(corpus, resolved.data, request.version, load)
    answers = [row.answer for row in given]
    require_nothing_lost(local_path(output), answers, resolved.data, is_within(output, data))
    if states := states_of(corpus):
        require_whole(states, corpus)
    else:
        states = first_states(load(), answers, zeros)
    states = _with_settings(states, request.given, resolved)
    known = QuestionIndex.load(request.folder, spec.tagger.languages)
    read = [known.recognise(answer, quietly=True).answer for answer in answers]
    first_order = sorted(range(len(states)), key=lambda row: states[row].place)
    in_order = [read[row] for row in first_order], [states[row] for row in first_order]
    result = Round.after(*in_order, corrector_of(*in_order, spec, request.folder or Path()), spec.scale)

    table, rows = to_show(corpus, answers, read, spec, resolved.data), list[Row]()
    for cells, state, own in zip(table.rows, states, given, strict=True):
        now, graded_by, order = result.rows[state.place]
        now = now._replace(grade=own.stated or now.grade, reviewed=own.reviewed or own.answer.grade or "")
        grades = (as_cell(grade, spec.scale) for grade in (now.reviewed, now.final))
        rows.append((*cells, now.due, *grades, graded_by, order, now.cell()))
    choices = [
        tuple(dict.fromkeys(as_cell(spec.scale.name(n, answer), spec.scale) for n in range(len(spec.scale))))
        for answer in read
    ]
    added = dict.fromkeys(COLUMNS, "string") | {ORDER: "int64"}
    results = Results.of(replace(source, columns=table.columns), added, rows, resolved)
    form = Form(
        REVIEWED,
        DUE,
        REVIEW_STATE,
        choices,
        not spec.scale.numeric,
        sorted({row.state.due for row in result.rows} - {""}),
    )
    write_results(replace(results, form=form), output)
    return result.summary | {"output": str(output)}


def _with_settings(states: Sequence[RowState], given: Mapping[str, Any], config: Config) -> list[RowState]:
    """The file remembers them. What an audit proves holds for any target, but for one tolerance."""
    sheet = states[0].sheet
    target = config.grade.target_accuracy if "grade.target_accuracy" in given else sheet.target
    tolerance = config.grade.tolerance if "grade.tolerance" in given else sheet.tolerance
    if sheet.attempt and tolerance != sheet.tolerance:
        raise InputError(
            f"grade.tolerance was {sheet.tolerance:g} when the audit began. Leave it out. {START_AGAIN}"
        )
    return [state._replace(sheet=sheet._replace(target=target, tolerance=tolerance)) for state in states]


@contextmanager
def suspecting(model: str, output: str | Path | None) -> Iterator[tuple[Results, dict[str, Any]]]:
    from ..grader.review import DOUBTFUL
    from ..updating.parent import Parent
    from ..updating.suspects import find_suspects

    check_output(output)
    parent = Parent.of(str(model), to_update=False)
    found, scale = find_suspects(parent), parent.spec.scale
    standard = ["question_id", "question", "reference_answer", "student_answer"]
    standard += ["max_grade"] * any(one.answer.max_grade for one in found)
    features, rows = parent.spec.columns, list[Row]()
    for answer, grade, chance in found:
        cells = [*(getattr(answer, c) for c in standard), *map((answer.features or {}).get, features)]
        rows.append((*cells, as_cell(answer.grade or "", scale), as_cell(grade, scale), round(chance, 4)))
    types = {"held_out_grade": "string", "probability": "double"}
    counts = {"answers": len(rows), "doubtful": sum(one.probability < DOUBTFUL for one in found)}
    yield Results((*standard, *features, "grade", *types), rows, types, escape_formulas=True), counts


def suspects(model: str, output: str | Path | None = None) -> Table:
    """The training answers of the registered version `model`, the most doubtful grade first.

    Each has the `held_out_grade` of a fit that did not see it, and that fit's `probability` of its own grade.
    """
    return collected(suspecting(model, output), output)
