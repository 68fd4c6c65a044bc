"""`grade --gradebook`: each student's total of final grades."""

from typing import Any

from ..config.schema import Config
from ..data.exports import same_grade
from ..data.scale import number
from ..data.sources import Source
from ..errors import InputError
from ..grader.spec import GraderSpec
from ..reviewing.given import Load, given_grades
from ..reviewing.gradebook import PLATFORMS, gradebook, students_of
from ..reviewing.review import grade_of
from ..reviewing.state import has_changed, require_whole, states_of
from .output import Results, as_cell


def gradebook_of(
    source: Source, config: Config, spec: GraderSpec, version: str | None, load: Load
) -> tuple[Results, dict[str, Any]]:
    """A person's grade comes first. The model's is final if it needs no review, or a review proved it."""
    if not spec.scale.numeric:
        raise InputError(
            f"--gradebook: grades such as {spec.scale.names[-1]} have no total. Train a grader on points."
        )
    corpus, platform = source.corpus(), config.grade.gradebook or ""
    students = students_of(corpus, platform)
    given = given_grades(corpus, config.data, version, load)
    answers = [row.answer for row in given]
    if states := states_of(corpus):
        require_whole(states, corpus)
        for row, state in zip(given, states, strict=True):
            if (has_changed(row.answer, state) and state.by_model) or not same_grade(
                row.reviewed, state.reviewed
            ):
                raise InputError(
                    f"{row.answer.origin} has changed since the last round, which may change other "
                    "grades. Run `gradetune review` on this file first."
                )
        others = [state.final for state in states]
    else:
        zeros = source.unsure_zeros()  # a person's 0 must not give way to the model unseen
        others = [
            "" if one.needs_review or (row in zeros and number(one.predicted_grade)) else one.predicted_grade
            for row, one in enumerate(load().grade(answers, explain=False))
        ]
    points = [
        number(grade_of(a, spec.scale) if a.grade else own) for a, own in zip(answers, others, strict=True)
    ]
    table = gradebook(students, points, platform, config.grade.gradebook_column)
    rows = [(*row[:-1], as_cell(row[-1], spec.scale)) for row in table.rows]
    results = Results(table.columns, rows, {}, config.grade.escape_formulas, PLATFORMS[platform].quotes_all)
    return results, {
        "answers": len(answers),
        "students": len(rows),
        "left_out": len({*students.rows}) - len(rows),
    }
