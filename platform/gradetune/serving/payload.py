"""The body of `POST /invocations`, in the forms that `mlflow models serve` takes."""

import csv
import io
import json
from typing import Any, NamedTuple

from pyarrow import ArrowException

from ..data.formats.json_lines import require_shallow
from ..errors import InputError, first_line
from ..registry.packaging import UNSET_PARAMS, no_answer

CONTENT_TYPES = JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
_MOST_UNPACKED_BYTES, _MOST_ROWS = 64 << 20, 100_000
_FIELDS = (
    "question",
    "reference_answer",
    "student_answer",
    "other_references",
    "max_grade",
    "question_id",
    "same_quiz",
    "rubric",
)
"""Those of the model's signature. MLflow's server ignores any other too."""
_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


class Payload(NamedTuple):
    records: list[dict[str, Any]]
    params: dict[str, Any]


class Reply(NamedTuple):
    status: int
    content: Any
    """The predictions, or else what went wrong."""


def parse(body: bytes, content_type: str) -> Payload:
    try:
        if content_type == PARQUET:
            given: Any = {"dataframe_records": _of_parquet(body)}
        elif content_type == CSV:
            header, *rows = csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True)
            given = {"dataframe_split": {"columns": header, "data": [row for row in rows if row]}}
        else:
            given = json.loads(body)
            require_shallow(given, "The body")
    except (ValueError, OSError, csv.Error, RecursionError, ArrowException) as error:
        raise InputError(f"The body is not valid {content_type} ({first_line(error)}).") from error
    forms = [form for form in _FORMS if form in given] if isinstance(given, dict) else []
    if len(forms) != 1:
        raise InputError(f"Send a JSON object with exactly one of {', '.join(_FORMS)}.")
    records = _records(forms[0], given[forms[0]])
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise InputError(f"Record {number} is not an object. Give it the fields of one answer.")
        if record.get("student_answer") is None:
            raise no_answer(number)
    return Payload(records, _params(given.get("params") or {}))


def own_fields(records: list[dict[str, Any]], features: tuple[str, ...]) -> list[dict[str, Any]]:
    return [
        {field: record[field] for field in (*_FIELDS, *features) if field in record} for record in records
    ]


def _of_parquet(body: bytes) -> list[Any]:
    from pyarrow.parquet import ParquetFile

    about = (file := ParquetFile(io.BytesIO(body))).metadata
    unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    if unpacked > _MOST_UNPACKED_BYTES or about.num_rows > _MOST_ROWS:
        raise InputError("The Parquet body is too large once it is unpacked. Send fewer answers at once.")
    return list(file.read().to_pylist())


def _records(form: str, given: Any) -> list[Any]:
    try:
        if form == "dataframe_split":
            return [dict(zip(given["columns"], row, strict=True)) for row in given["data"]]
        if isinstance(given, list):
            return given
        if isinstance(given["student_answer"], list):
            return [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
        return [given]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{form} does not hold a table of answers. Give each record one value for each column, with "
            "student_answer among them."
        ) from error


def _params(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or not given.keys() <= {*UNSET_PARAMS, "explain"}:
        raise InputError(f"params is an object that may have {', '.join(UNSET_PARAMS)} and explain.")
    if type(explain := given.pop("explain", False)) is not bool:
        raise InputError("params.explain must be true or false.")
    if wrong := [
        name for name, value in given.items() if type(value) not in (int, float) or abs(value) > 1e15
    ]:
        raise InputError(f"params.{wrong[0]} must be a number of at most 15 digits.")
    return {name: float(value) for name, value in given.items() if value != UNSET_PARAMS[name]} | (
        {"explain": True} if explain else {}
    )
