"""Opening DATA: choosing the reader for a file, a folder, a URI or a hub name."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from ..storage import scratch_folder
from . import files
from .answers import SPLITS, Answer, Corpus, Table, distinct_names
from .columns import REQUIRED, ColumnMap, to_answer
from .formats.hub import HUB_IDS, read_hub, read_hub_layout
from .formats.semeval import read_semeval, xml_files
from .formats.sheet import File, Row, Sheet
from .limits import CELL_CHARACTERS, long_cell
from .questions import MOVABLE, Questions
from .remote import download, is_remote
from .scale import collapse

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (*files.READERS, ".zip", ".xml", ".xls", ".ods")


@dataclass(frozen=True)
class Source:
    """Data that can be read many times, a row at a time."""

    name: str
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[tuple[Row, Answer]]]
    types: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[Mapping[str, Any]] = ()
    """How each table was read, and which header became which column."""

    def answers(self) -> Iterator[Answer]:
        return (answer for _, answer in self.rows())


def read_corpus(source: str | Path, config: DataConfig) -> Corpus:
    """Read all of DATA into memory."""
    with open_source(source, config) as opened:
        rows = list(opened.rows())
    return Corpus(opened.name, [a for _, a in rows], Table(opened.columns, [row for row, _ in rows]))


@contextmanager
def open_source(source: str | Path, config: DataConfig) -> Iterator[Source]:
    """Open DATA. `sample` is always the packaged corpus; otherwise a path comes before a hub name."""
    with scratch_folder() as scratch:
        try:
            opened = _open(str(source), config, scratch)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error
        if next(opened.rows(), None) is None:
            raise InputError(f"{source} holds no answers.")
        yield opened


def read_sample() -> Corpus:
    """The model-written, model-labelled corpus that ships in the package."""
    questions = yaml.safe_load(Path(__file__).with_name("sample.yaml").read_bytes())
    answers = [
        Answer(
            question=question["question"],
            reference_answer=question["reference"],
            student_answer=text,
            grade=grade,
            id=f"{question['id']}.{split}.{number}",
            question_id=question["id"],
            split=split,
            origin=f"sample, {question['id']}, {split} answer {number}",
        )
        for split in SPLITS
        for question in questions
        for number, (grade, text) in enumerate(
            ((grade, text) for grade, texts in question.get(split, {}).items() for text in texts), start=1
        )
    ]
    return Corpus.of("sample", answers)


def local_path(location: str | Path) -> Path:
    # Path's own `expanduser` fails on a file named `~draft.csv`.
    return Path(os.path.expanduser(str(location).removeprefix("file://")))  # noqa: PTH111


def _locate(location: str, scratch: Path) -> File:
    if is_remote(location):
        return download(location, scratch)
    return File(local_path(location), str(local_path(location)))


def _open(source: str, config: DataConfig, scratch: Path) -> Source:
    if source == "sample":
        return _of_corpus(read_sample(), config)
    file = _locate(source, scratch / "download")
    name = file.path.resolve().name if file.path.is_dir() else file.path.stem
    if file.path.suffix.lower() == ".zip" and file.path.is_file():
        file = files.unpack(file, scratch / "unpacked", config) or file
    path, questions = file.path, None
    if source and path.is_dir():
        # If a folder has a file such as train.csv, any XML or Parquet below it is not the data.
        tables = files.table_files(path, config)
        has_splits = any(files.split_of(table, config) for table in tables)
        if not has_splits and xml_files(path):
            return _of_corpus(read_semeval(path, config), config)
        if not has_splits and _is_hub_layout(path, tables):
            sheets = read_hub_layout(path, config)
        else:
            sheets, questions = files.folder_sheets(file, config)
    elif path.is_file():
        if path.suffix.lower() in (".zip", ".xml"):
            return _of_corpus(read_semeval(path, config), config)
        sheets, questions = files.answer_sheets(file, config)
    elif source.casefold() in HUB_IDS:
        name, sheets = source.casefold(), read_hub(source.casefold(), config)
    # A mistyped path is not sent to the hub.
    elif _HUB_ID.fullmatch(source) and path.suffix.lower() not in _FILE_SUFFIXES and not path.parent.is_dir():
        name, sheets = path.name, read_hub(source, config)
    else:
        neighbours = [str(other) for other in path.parent.glob("*")]
        raise InputError(
            f"{source}: no such file or folder.{suggestion(source, ['sample', *HUB_IDS, *neighbours], 0.8)} "
            "DATA is sample, scientsbank, beetle, a hub id, a file, a folder, a zip or an s3:// URI."
        )
    if config.questions:
        second = _locate(config.questions, scratch / "questions")
        if not second.path.is_file():
            raise InputError(f"data.questions: there is no file {second.name}. Give the table of questions.")
        questions = files.question_sheet(second, config)
    return _of_sheets(name, sheets, Questions.of(questions, config) if questions else None, config)


def _is_hub_layout(folder: Path, tables: Sequence[Path]) -> bool:
    if (folder / "dataset_dict.json").exists():
        return True
    if any(table.suffix.lower() != ".parquet" for table in tables) or (
        len(tables) == 1 and "-" not in tables[0].stem
    ):
        return False
    return any(folder.rglob("*.parquet")) or (not tables and any(folder.glob("data/*.csv")))


def _of_corpus(corpus: Corpus, config: DataConfig) -> Source:
    answers = [replace(a, grade=collapse(a.grade, config.ways or 5)) for a in corpus.answers]
    for answer in answers:
        if max(map(len, (answer.question, answer.student_answer, *answer.references))) > CELL_CHARACTERS:
            raise long_cell(answer.origin, "a text")
    return Source(corpus.name, corpus.table.columns, lambda: zip(corpus.table.rows, answers, strict=True))


def _of_sheets(name: str, sheets: Sequence[Sheet], questions: Questions | None, config: DataConfig) -> Source:
    """Join the sheets into one table. If they are splits, it gets a column that names the split."""
    elsewhere = [c for c in MOVABLE if c in questions.column_map.positions] if questions else []
    required = [column for column in REQUIRED if column not in ("question", *elsewhere)]
    column_maps = [ColumnMap.of(sheet, config, required, elsewhere) for sheet in sheets]
    joined = any(sheet.split for sheet in sheets)
    headers = [distinct_names(sheet.columns) for sheet in sheets]
    columns = tuple(dict.fromkeys([*(c for names in headers for c in names), "split"]))

    def rows() -> Iterator[tuple[Row, Answer]]:
        for sheet, column_map, names in zip(sheets, column_maps, headers, strict=True):
            split = sheet.split or "train"
            for origin, row in sheet.rows():
                record = {"split": split} | column_map.record(row)
                record = questions.completed(record, origin) if questions else record
                answer = to_answer({"question": ""} | record, origin, config)
                if split.startswith("test") and not answer.split.startswith("test"):
                    raise InputError(
                        f"{origin}: its split column says {answer.split}, but it is stored as {split}. "
                        "Move the row, or correct the column."
                    )
                if joined:
                    cells = {"split": answer.split} | dict(zip(names, row, strict=True))
                    row = [cells.get(column, None if sheet.types else "") for column in columns]
                yield row, answer

    tables = [(sheet.name, sheet.read_as, found) for sheet, found in zip(sheets, column_maps, strict=True)]
    if questions:
        tables.append((questions.name, "questions", questions.column_map))
    read = [
        {"name": table, "read_as": read_as, "columns": found.mapped()} for table, read_as, found in tables
    ]
    types = {
        column: kind
        for sheet in sheets
        for column, kind in sheet.types.items()
        if all(s.types.get(column) == kind and s.columns.count(column) == 1 for s in sheets)
    }
    return Source(name, columns if joined else sheets[0].columns, rows, types, read)
