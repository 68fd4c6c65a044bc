"""A learning platform's export given back as it came, with the grades beside each answer."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from ..data.columns import identifier
from ..data.exports import REVIEWED, SAME_CONFIDENCE, Export, same_grade
from ..data.formats.sheet import Row, Typed, is_blank, typed
from ..data.layouts import ADDED, QuestionBlock
from ..data.scale import Scale, number
from .output import Results

_BESIDE = ("predicted_grade", "confidence", "needs_review", "flags", "known_question")


def in_own_shape(export: Export, long: Results, added: Mapping[str, str], scale: Scale) -> Results:
    """`long` has a row for each answer, which ends in the `added` columns.

    What an earlier grading added gives way, except for the grades that a person filled in.
    """
    headers, blocks = export.sheet.columns, export.blocks
    beside = [*_BESIDE, *(name for name in added if name.startswith(("probability_", "reason", "similar_")))]
    own = [place for place, header in enumerate(headers) if not ADDED.fullmatch(header)]
    ends = {max(set(block.places).intersection(own)): n for n, block in enumerate(blocks)}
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
            typed_in = {n: _typed_in(row, block, found.get(n, {})) for n, block in enumerate(blocks)}
            per_block = {n: [*map(found.get(n, {}).get, beside), typed_in[n]] for n in typed_in}
            by_person = {n: identifier(typed_in[n]) or a.grade for n, (_, a) in answered.items()}
            predicted = {n: float(one["predicted_grade"]) for n, one in found.items() if scale.numeric}
            final = {n: number(by_person[n] or str(points)) for n, points in predicted.items()}
            unsure = export.unsure_zeros(row)  # a person's 0 must not give way to the model unseen
            due = sum(
                bool(one["needs_review"] or (n in unsure and predicted.get(n)))
                for n, one in found.items()
                if not by_person[n]
            )
            summary = {
                "predicted_total": _total(predicted),
                "final_total": None if due else _total(final),
                "answers_to_review": due,
                "model_version": next((one["model_version"] for one in found.values()), None),
            }
            yield [*laid_out(row, per_block), *map(summary.get, of_student)]

    names = {n: [f"{name} (Q{n + 1})" for name in (*beside, REVIEWED)] for n in range(len(blocks))}
    types = {f"{name} (Q{n + 1})": added[name] for n in names for name in beside}
    types |= {name: kind for name, kind in of_student.items() if not name.endswith("_total")}
    return replace(long, columns=(*laid_out(headers, names), *of_student), rows=rows(), types=types)


def _typed_in(row: Row, block: QuestionBlock, now: Mapping[str, Any]) -> Any:
    """A person's grade, also one typed over a prediction: that is unlike today's, at the same confidence."""
    reviewed, predicted, confidence = (
        next((row[place] for place in block.cells.get(role, ())), None)
        for role in (REVIEWED, "predicted_grade", "confidence")
    )
    given, then = identifier(predicted), number(identifier(confidence))
    is_as_then = then is not None and abs(then - (now.get("confidence") or 0)) < SAME_CONFIDENCE
    is_corrected = given and is_as_then and not same_grade(given, now["predicted_grade"])
    return predicted if is_corrected and is_blank(reviewed) else reviewed


def _total(points: Mapping[int, float | None]) -> Typed | None:
    """None if any is no number."""
    known = [one for one in points.values() if one is not None]
    total = round(sum(known), 6)
    return typed(f"{total:.10g}", total, "General") if 0 < len(known) == len(points) else None
