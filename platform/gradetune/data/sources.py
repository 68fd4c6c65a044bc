"""Opening DATA: choosing the reader for a file, a folder, a URI or a hub name."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from ..storage import scratch_folder
from . import files
from .answers import SPLITS, Answer, Corpus, Table, distinct_names
from .columns import ColumnMap, to_answer
from .exports import Export
from .formats.hub import HUB_IDS, read_hub, read_hub_layout
from .formats.semeval import read_semeval, xml_files
from .formats.sheet import File, Row, Sheet
from .frames import frame_sheets
from .headers import is_review
from .language import with_languages
from .layouts import layout_of, layouts
from .limits import CELL_CHARACTERS, long_cell
from .questions import MOVABLE, Questions
from .remote import download, is_remote
from .scale import collapse

TEXTS = ("reference_answer", "student_answer")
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
    export: Export | None = None
    """If the data is one learning platform's export, that export in its own shape."""

    def answers(self) -> Iterator[Answer]:
        return (answer for _, answer in self.rows())

    def corpus(self) -> Corpus:
        rows = list(self.rows())
        return Corpus(
            self.name, [answer for _, answer in rows], Table(self.columns, [row for row, _ in rows])
        )

    def unsure_zeros(self) -> set[int]:
        """The rows whose 0 in an export counts as not graded, though it may be a person's."""
        if not self.export:
            return set()
        students = ((self.export.unsure_zeros(row), answered) for row, answered in self.export.students())
        marks = (block in unsure for unsure, answered in students for block in answered)
        return {row for row, is_unsure in enumerate(marks) if is_unsure}


def read_corpus(source: str | Path, config: DataConfig, needs: Sequence[str] = TEXTS) -> Corpus:
    """Read all of DATA into memory, and find its languages."""
    with open_source(source, config, needs) as opened:
        corpus = opened.corpus()
    return replace(corpus, answers=with_languages(corpus.answers, config.language))


@contextmanager
def open_source(source: str | Path, config: DataConfig, needs: Sequence[str] = TEXTS) -> Iterator[Source]:
    """Open DATA, which must have the columns `needs`.

    `sample` is always the packaged corpus; otherwise a path comes before a hub name.
    """
    with scratch_folder() as scratch:
        try:
            opened = _open(str(source), config, scratch, needs)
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


def _open(source: str, config: DataConfig, scratch: Path, needs: Sequence[str]) -> Source:
    if source == "sample":
        return _of_corpus(read_sample(), config)
    if sheets := frame_sheets(source, config):
        return _of_sheets("answers", sheets, None, config, scratch, needs)
    file = _locate(source, scratch / "download")
    name = file.path.resolve().name if file.path.is_dir() else file.path.stem
    if file.path.suffix.lower() == ".zip" and file.path.is_file():
        file = files.unpack(file, scratch / "unpacked") or file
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
    return _of_sheets(name, sheets, questions, config, scratch, needs)


def _of_sheets(
    name: str,
    sheets: list[Sheet],
    questions: Sheet | None,
    config: DataConfig,
    scratch: Path,
    needs: Sequence[str],
) -> Source:
    if config.questions:
        second = _locate(config.questions, scratch / "questions")
        if not second.path.is_file():
            raise InputError(f"data.questions: there is no file {second.name}. Give the table of questions.")
        questions = files.question_sheet(second, config)
    listed = Questions.of(questions, config) if questions else None
    return _joined(name, [_of_sheet(sheet, listed, config, needs) for sheet in sheets], sheets, listed)


def _is_hub_layout(folder: Path, tables: Sequence[Path]) -> bool:
    if (folder / "dataset_dict.json").exists():
        return True
    if any(table.suffix.lower() != ".parquet" for table in tables) or (
        len(tables) == 1 and "-" not in tables[0].stem
    ):
        return False
    return any(folder.rglob("*.parquet")) or (not tables and any(folder.glob("data/*.csv")))


def _of_corpus(corpus: Corpus, config: DataConfig) -> Source:
    lacks: dict[str, Any] = {"question": ""} if config.columns.question == "" else {}
    lacks |= {"reference_answer": "", "other_references": ()} if config.columns.reference_answer == "" else {}
    answers = [replace(a, grade=collapse(a.grade, config.ways or 5), **lacks) for a in corpus.answers]
    for answer in answers:
        if max(map(len, (answer.question, answer.student_answer, *answer.references))) > CELL_CHARACTERS:
            raise long_cell(answer.origin, "a text")
    return Source(corpus.name, corpus.table.columns, lambda: zip(corpus.table.rows, answers, strict=True))


def _of_sheet(sheet: Sheet, questions: Questions | None, config: DataConfig, needs: Sequence[str]) -> Source:
    if layout := layout_of(sheet.columns, config):
        export = Export(sheet, layout, questions, config)
        export.check()
        found = {"student_answer": [sheet.columns[block.places[0]] for block in export.blocks]}
        read_as = f"an export of {layout.title} ({sheet.read_as})"
        read = {"name": sheet.name, "read_as": read_as, "columns": found}
        return Source(sheet.name, export.columns, export.rows, files=[read], export=export)
    if config.layout in layouts():
        raise InputError(
            f"{sheet.name} has no questions in the layout of {layouts()[config.layout].title}, among "
            f"{', '.join(repr(header[:40]) for header in sheet.columns[:12])}. Leave out data.layout, or "
            "export the file again as docs/exports.md describes."
        )
    elsewhere = [c for c in MOVABLE if c in questions.column_map.positions] if questions else []
    elsewhere += ["reference_answer"] * bool(questions and questions.column_map.gives_reference)
    column_map = ColumnMap.of(
        sheet, config, [column for column in needs if column not in elsewhere], elsewhere
    )
    is_free = "reference_answer" not in needs and not (column_map.gives_reference or elsewhere)
    if is_free or is_review(sheet.columns):  # an export need not have had a reference for each question
        config = config.model_copy(update={"columns": ColumnsConfig(reference_answer="")})
    split = sheet.split or "train"
    blank = {"question": "", "reference_answer": "", "student_answer": ""}
    if sheet.asked and config.columns.question is None and "student_answer" in column_map.positions:
        blank["question"] = sheet.asked[column_map.positions["student_answer"]]

    def rows() -> Iterator[tuple[Row, Answer]]:
        for origin, row in sheet.rows():
            record = {"split": split} | column_map.record(row)
            record = questions.completed(record, origin) if questions else record
            answer = to_answer(blank | record, origin, config)
            if split.startswith("test") and not answer.split.startswith("test"):
                raise InputError(
                    f"{origin}: its split column says {answer.split}, but it is stored as {split}. "
                    "Move the row, or correct the column."
                )
            yield row, answer

    read = {"name": sheet.name, "read_as": sheet.read_as, "columns": column_map.mapped()}
    return Source(sheet.name, sheet.columns, rows, sheet.types, [read])


def _joined(
    name: str, parts: Sequence[Source], sheets: Sequence[Sheet], questions: Questions | None
) -> Source:
    """The sheets as one table. If they are splits, it gets a column that names the split."""
    read = [file for part in parts for file in part.files]
    if questions:
        read.append(
            {"name": questions.name, "read_as": "questions", "columns": questions.column_map.mapped()}
        )
    types = {
        column: kind
        for part in parts
        for column, kind in part.types.items()
        if all(p.types.get(column) == kind and p.columns.count(column) == 1 for p in parts)
    }
    if len(sheets) == 1 and not sheets[0].split:
        return replace(parts[0], name=name, types=types, files=read)
    headers = [distinct_names(part.columns) for part in parts]
    columns = tuple(dict.fromkeys([*(c for names in headers for c in names), "split"]))

    def rows() -> Iterator[tuple[Row, Answer]]:
        for part, names in zip(parts, headers, strict=True):
            for row, answer in part.rows():
                cells = {"split": answer.split} | dict(zip(names, row, strict=True))
                yield [cells.get(column, None if part.types else "") for column in columns], answer

    return Source(name, columns, rows, types, read)
