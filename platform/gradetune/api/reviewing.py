"""Reviewing a sheet in rounds, and finding the doubtful grades of a training set."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, Overrides, with_overrides
from ..config.schema import Config, DataConfig
from ..data.answers import Answer, Corpus, Table, with_added
from ..data.columns import column_of
from ..data.exports import REVIEWED
from ..data.files import review_sheet
from ..data.formats.form import Form
from ..data.formats.sheet import Row
from ..data.formats.workbook import has_more_than_answers
from ..data.frames import Data
from ..data.headers import REVIEW_STATE, candidates, further_references, named, rubric_levels
from ..data.layouts import ADDED
from ..data.sources import Source, local_path, open_source
from ..errors import InputError
from ..grader.grader import BaseGrader, graded_columns
from ..grader.spec import GraderSpec
from ..reviewing.given import FINAL, given_grades
from ..reviewing.review import Round, corrector_of, first_states
from ..reviewing.state import START_AGAIN, RowState, checksum, read_state, require_whole, states_of
from ..signals.questions import QuestionIndex
from .frames import takes_frames
from .grading import ModelRequest
from .output import Results, as_cell, check_output, collected, is_within, write_results

_DUE, _BY, _ORDER = "grade_next", "graded_by", "review_order"
_ADDED = (_DUE, REVIEWED, FINAL, _BY, _ORDER, REVIEW_STATE)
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
    resolved, is_ours = request.reading, review_sheet(local_path(data)) is not None
    resolved = with_overrides(resolved, _AS_WRITTEN) if is_ours else resolved
    check_output(output, None if is_ours else data, resolved.data.questions)
    with open_source(data, resolved.data, request.needs) as source:
        corpus, zeros = source.corpus(), source.unsure_zeros()
    spec = request.spec_for(corpus.answers, reviews=False)
    load = cache(lambda: BaseGrader(spec, request.folder, request.version, outputs={}))
    given = given_grades(corpus, resolved.data, request.version, load)
    answers = [row.answer for row in given]
    _require_nothing_lost(answers, output, is_within(output, data))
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

    table, rows = _to_show(corpus, answers, read, spec, resolved.data), list[Row]()
    for cells, state, own in zip(table.rows, states, given, strict=True):
        now, graded_by, order = result.rows[state.place]
        grades = (as_cell(grade, spec.scale) for grade in (own.reviewed, now.final))
        rows.append((*cells, now.due, *grades, graded_by, order, now.cell()))
    choices = [
        tuple(dict.fromkeys(as_cell(spec.scale.name(n, answer), spec.scale) for n in range(len(spec.scale))))
        for answer in read
    ]
    added = dict.fromkeys(_ADDED, "string") | {_ORDER: "int64"}
    results = Results.of(replace(source, columns=table.columns), added, rows, resolved)
    form = Form(REVIEWED, _DUE, REVIEW_STATE, choices, not spec.scale.numeric, not result.summary["done"])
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


def _to_show(
    corpus: Corpus, answers: Sequence[Answer], read: Sequence[Answer], spec: GraderSpec, config: DataConfig
) -> Table:
    """Without an earlier grading's results, and with what is known of the questions from elsewhere."""
    headers, chosen = corpus.table.columns, config.columns
    ours = {*(_ADDED if REVIEW_STATE in headers else ()), *(headers[n] for n in named(REVIEWED, headers))}
    if "predicted_grade" in headers:
        ours |= {*graded_columns(spec.scale, True, True), *filter(ADDED.fullmatch, headers)}
    kept = [n for n, header in enumerate(headers) if header not in ours]
    own = [a if a.reference_answer else known for a, known in zip(answers, read, strict=True)]
    more: dict[str, list[Any]] = {
        getattr(chosen, column) or column: [getattr(a, column) or "" for a in own]
        for column in ("question", "reference_answer", "max_grade", "rubric")
        if getattr(chosen, column) != "" and not candidates(column, headers, chosen)
        if column != "rubric" or not rubric_levels(headers, chosen, ())
    }
    others = [a.other_references * bool(a.reference_answer) for a in answers]
    for n in range(
        0
        if further_references(headers, candidates("reference_answer", headers, chosen))
        else max(map(len, others))
    ):
        more[f"reference_{n + 2}"] = [texts[n] if n < len(texts) else "" for texts in others]
    more = {header: cells for header, cells in more.items() if any(cells) and REVIEW_STATE not in headers}
    rows = [
        [*(row[n] for n in kept), *cells]
        for row, *cells in zip(corpus.table.rows, *more.values(), strict=True)
    ]
    return Table(with_added([headers[n] for n in kept], [*more]), rows)


def _require_nothing_lost(answers: Sequence[Answer], output: str | Path, is_input: bool) -> None:
    """The file that is to be replaced may hold a person's work."""
    if (sheet := review_sheet(path := local_path(output))) is None:
        return
    if has_more_than_answers(path):
        raise InputError(f"-o {output} has comments or tabs that a new round would lose. Give another file.")
    table, typed_in = Table(sheet.columns, [row for _, row in sheet.rows()]), Counter[int]()
    for state, grade, final, by in zip(
        *(column_of(table, h) for h in (REVIEW_STATE, REVIEWED, FINAL, _BY)), strict=True
    ):
        with suppress(InputError):
            typed_in[read_state(state, "").text] += bool(grade or (final and not by))
    lost = typed_in - Counter(checksum(answer.student_answer) for answer in answers if answer.grade)
    if lost and not is_input:
        raise InputError(
            f"-o {output} holds {lost.total()} grades that would be lost. For the next round, give that file "
            "as DATA. For a new review, give -o another file."
        )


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
    rows = [
        (
            *(getattr(answer, c) for c in standard),
            as_cell(answer.grade or "", scale),
            as_cell(grade, scale),
            round(chance, 4),
        )
        for answer, grade, chance in found
    ]
    source, added = (
        Source(model, (*standard, "grade"), lambda: iter(())),
        {"held_out_grade": "string", "probability": "double"},
    )
    counts = {"answers": len(rows), "doubtful": sum(one.probability < DOUBTFUL for one in found)}
    yield Results.of(source, added, rows, Config()), counts


def suspects(model: str, output: str | Path | None = None) -> Table:
    """The training answers of the registered version `model`, the most doubtful grade first.

    Each has the `held_out_grade` of a fit that did not see it, and that fit's `probability` of its own grade.
    """
    return collected(suspecting(model, output), output)
