"""Answers that are in memory already: a pandas DataFrame, or a `Dataset` or `DatasetDict` of `datasets`.

Settings name their data by a text. So for the length of one call, a frame is known by its class's name.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from ..config.schema import DataConfig
from ..errors import InputError
from .answers import Table
from .formats.hub import hub_sheets
from .formats.parquet import arrow_sheet
from .formats.sheet import Row, Sheet, Typed, is_blank

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pandas import DataFrame

Data = Union[str, Path, "DataFrame", "Dataset", "DatasetDict"]
_lent = ContextVar[tuple[str, Any] | None]("lent", default=None)


def _kind(data: Any) -> str | None:
    """Found by name, so that neither library is imported for a file."""
    found = {(own.__module__.partition(".")[0], own.__name__) for own in type(data).__mro__}
    known = found & {("pandas", "DataFrame"), ("datasets", "Dataset"), ("datasets", "DatasetDict")}
    return next((name for _, name in known), None)


@contextmanager
def named(data: Any) -> Iterator[Any]:
    """What to give as DATA: a frame's name, or else `data` itself."""
    if data is None or isinstance(data, str | PathLike):
        yield data
        return
    if not (kind := _kind(data)):
        raise InputError(
            f"data is a {type(data).__name__}. Give a path, a pandas DataFrame or a datasets.Dataset."
        )
    token = _lent.set((f"<{kind}>", data))
    try:
        yield f"<{kind}>"
    finally:
        _lent.reset(token)


def frame_sheets(source: str, config: DataConfig) -> list[Sheet] | None:
    """None unless `source` names a frame."""
    name, data = _lent.get() or ("", None)
    if data is None or name != source:
        return None
    if isinstance(data, Mapping):
        return hub_sheets(name, data, config)
    if _kind(data) == "Dataset":
        return [arrow_sheet(name, data.features.arrow_schema, data.with_format("arrow").iter, "Dataset")]
    cells = _cells(data)

    def rows() -> Iterator[tuple[str, Row]]:
        for label, *row in cells.itertuples(name=None):
            if not all(map(is_blank, row)):
                # One empty cell, or one fraction, makes pandas store a column's whole numbers as floats.
                whole = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
                yield f"{name}, index {label}", whole

    return [Sheet(name, tuple(map(str, cells.columns)), rows, read_as="DataFrame")]


def _cells(frame: "DataFrame") -> "DataFrame":
    """As a file would hold them, with any named index as further columns on the left."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = frame.reset_index(levels).set_axis(frame.index) if levels else frame.copy()
    for place, kind in enumerate(cells.dtypes):
        if kind == "float32":  # or 1.1 would become 1.100000023841858
            cells.isetitem(place, cells.iloc[:, place].astype(str).astype(float))
    return cells.astype(object).where(cells.notna().to_numpy(), None)


def as_frame(table: Table, given: Any) -> "DataFrame":
    """Where the table is a DataFrame's rows with more columns, that keeps its index and its types."""
    import pandas as pd

    plain = ([cell.value if isinstance(cell, Typed) else cell for cell in row] for row in table.rows)
    frame = pd.DataFrame(plain, columns=list(table.columns))
    if _kind(given) != "DataFrame":
        return frame
    cells = _cells(given)
    own, width = given[~cells.map(is_blank).all(axis=1).to_numpy()], cells.shape[1]
    if len(own) != len(frame) or not all(map(str.startswith, table.columns, map(str, cells.columns))):
        return frame
    own = own.set_axis(table.columns[width - own.shape[1] : width], axis=1)
    return pd.concat([own, frame.iloc[:, width:].set_axis(own.index)], axis=1)
