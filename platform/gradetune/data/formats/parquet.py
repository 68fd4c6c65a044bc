"""Reading and writing Parquet."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ...config.schema import DataConfig
from ...errors import InputError, first_line
from ..limits import require_size
from .json_lines import as_text
from .sheet import File, Row, Sheet, is_blank

_ROWS_AT_ONCE = 2048


def open_parquet(file: File, config: DataConfig) -> list[Sheet]:
    with _reading(file) as content:
        schema, about = content.schema_arrow, content.metadata
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    require_size(unpacked, f"{file.name}, unpacked,")

    def batches(size: int) -> Iterator[Any]:
        with _reading(file) as content:
            yield from content.iter_batches(size)

    return [arrow_sheet(file.name, schema, batches, "Parquet")]


def arrow_sheet(name: str, schema: Any, batches: Callable[[int], Iterable[Any]], read_as: str) -> Sheet:
    """Arrow batches as a sheet. Class numbers become names, because their order is not that of the grades."""
    import pyarrow as pa

    classes = _class_names(schema)

    def cells(column: str, values: Any) -> list[Any]:
        if column in classes:
            numbers, names = values.to_pylist(), classes[column]
            if any(i is not None and i >= len(names) for i in numbers):
                raise InputError(f"{name}: {column} has a class number with no name. Save the data again.")
            return [None if i is None or i < 0 else names[i] for i in numbers]
        if values.type == pa.float32():  # without this, 1.1 becomes 1.100000023841858
            values = values.cast(pa.string()).cast(pa.float64())
        return list(values.to_pylist())

    def rows() -> Iterator[tuple[str, Row]]:
        parts = (map(cells, schema.names, batch.columns) for batch in batches(_ROWS_AT_ONCE))
        found = (row for columns in parts for row in zip(*columns, strict=True))
        for number, row in enumerate(found, start=1):
            if not all(map(is_blank, row)):
                yield f"{name}, row {number}", list(row)

    types = {field.name: field.type for field in schema if field.name not in classes}
    return Sheet(name, tuple(schema.names), rows, types=types, read_as=read_as)


def _class_names(schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    except (TypeError, KeyError, ValueError):
        return {}
    return {
        c: f["names"] for c, f in features.items() if isinstance(f, dict) and f.get("_type") == "ClassLabel"
    }


@contextmanager
def _reading(file: File) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.path.open("rb") as content:
            yield pq.ParquetFile(content, pre_buffer=False, buffer_size=1 << 20)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.name} is not a complete Parquet file ({first_line(error)}). Copy or save it again."
        ) from error


def write_parquet(path: Path, columns: Sequence[str], rows: Iterable[Row], types: Mapping[str, Any]) -> None:
    """Write the rows in batches. A column that `types` does not list is written as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(column, types.get(column, "string")) for column in columns])
    remaining = iter(rows)
    with path.open("wb") as output, pq.ParquetWriter(output, schema) as writer:
        while part := list(islice(remaining, _ROWS_AT_ONCE * 4)):
            arrays = [
                pa.array(
                    cells if f.name in types else [c if c is None else as_text(c) for c in cells], f.type
                )
                for f, cells in zip(schema, zip(*part, strict=True), strict=True)
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
