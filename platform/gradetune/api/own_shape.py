"""A learning platform's export given back as it came, with the grades beside each answer."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from ..data.exports import REVIEWED, Export
from ..data.formats.sheet import Row, Typed, typed
from ..data.layouts import ADDED
from ..data.scale import Scale
from .output import Results

_BESIDE = ("predicted_grade", "confidence", "needs_review", "flags", "known_question")


def in_own_shape(export: Export, long: Results, added: Mapping[str, str], scale: Scale) -> Results:
    """`long` has a row for each answer, which ends in the `added` columns.

    What an earlier grading added gives way, except for the grades that a person filled in.
    """
    headers, blocks = export.sheet.columns, export.blocks
    beside = [*_BESIDE, *(name for name in added if name.startswith("probability_"))]
    own = [place for place, header in enumerate(headers) if not ADDED.fullmatch(header)]
    ends = {max(set(block.places).intersection(own)): number for number, block in enumerate(blocks)}
    of_student = {"predicted_total": "double"} if scale.numeric else {}
    of_student |= {"answers_to_review": "int64", "model_version": "string"}
    of_student |= {"final_total": "double"} if scale.numeric else {}

    def laid_out(cells: Row, per_block: Mapping[int, Iterable[Any]]) -> list[Any]:
        return [one for place in own for one in (cells[place], *per_block.get(ends.get(place, -1), ()))]

    def rows() -> Iterator[Row]:
        graded = iter(long.rows)
        for row, answered in export.students():
            results = (
                dict(zip(added, one[-len(added) :], strict=True)) for one in islice(graded, len(answered))
            )
            found = dict(zip(answered, results, strict=True))
            per_block = {
                number: [
                    *map(found.get(number, {}).get, beside),
                    next((row[place] for place in block.cells.get(REVIEWED, ())), None),
                ]
                for number, block in enumerate(blocks)
            }
            by_person = {n: a for n, (_, a) in answered.items() if a.grade is not None}
            due = sum(one["needs_review"] for n, one in found.items() if n not in by_person)
            predicted = {n: float(one["predicted_grade"]) for n, one in found.items() if scale.numeric}
            final = predicted | {n: scale.value(a) * scale.unit(a) for n, a in by_person.items() if predicted}
            summary = {
                "predicted_total": _total(predicted),
                "final_total": None if due else _total(final),
                "answers_to_review": due,
                "model_version": next((one["model_version"] for one in found.values()), None),
            }
            yield [*laid_out(row, per_block), *map(summary.get, of_student)]

    names = {
        number: [f"{name} (Q{number + 1})" for name in (*beside, REVIEWED)] for number in range(len(blocks))
    }
    types = {f"{name} (Q{number + 1})": added[name] for number in names for name in beside}
    types |= {name: kind for name, kind in of_student.items() if not name.endswith("_total")}
    return replace(long, columns=(*laid_out(headers, names), *of_student), rows=rows(), types=types)


def _total(points: Mapping[int, float]) -> Typed | None:
    total = round(sum(points.values()), 3)
    return typed(f"{total:.10g}", total, "General") if points else None
