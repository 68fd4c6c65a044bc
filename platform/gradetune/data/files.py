"""Finding the tables in a file, a folder or a zip, and the split that each table holds."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..config.schema import DataConfig
from ..errors import InputError
from .answers import SPLITS
from .formats.delimited import open_csv
from .formats.json_lines import open_json
from .formats.parquet import open_parquet
from .formats.sheet import File, Row, Sheet
from .formats.workbook import open_workbook
from .headers import candidates, is_review, plain, split_named
from .layouts import layout_of
from .limits import modest_zip, require_size

READERS: dict[str, Callable[[File, DataConfig], list[Sheet]]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), open_csv),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), open_json),
    **dict.fromkeys((".xlsx", ".xlsm"), open_workbook),
    ".parquet": open_parquet,
}
_SIGNATURES = {b"PK\x03\x04": open_workbook, b"PAR1": open_parquet}


def sheets_of(file: File, config: DataConfig) -> list[Sheet]:
    require_size(file.path.stat().st_size, file.name)
    if file.path.suffix.lower() not in READERS:
        raise InputError(
            f"{file.name}: gradetune reads {', '.join(READERS)}, .zip and SemEval's .xml. Save it as CSV."
        )
    with file.path.open("rb") as content:
        signature = content.read(4)
    return _SIGNATURES.get(signature, READERS[file.path.suffix.lower()])(file, config)


def answer_sheets(file: File, config: DataConfig) -> tuple[list[Sheet], Sheet | None]:
    """A file's answers, as one table or one per split, and its table of questions if they need one."""
    sheets = sheets_of(file, config)
    exports = [sheet for sheet in sheets if layout_of(sheet.columns, config)]
    found = exports or _with_column("student_answer", sheets, config) or sheets[:1]
    if len(found) > 1 and len({sheet.split for sheet in found} - {None}) < len(found):
        raise InputError(
            f"{' and '.join(sheet.name for sheet in found)} each hold answers. In a workbook, choose one "
            "with data.sheet=NAME. To use them all, name them after splits, such as train and test."
        )
    referenced = _with_column("reference_answer", sheets, config)
    others = [sheet for sheet in referenced if sheet not in found]
    return found, others[0] if len(others) == 1 and found[0] not in referenced else None


def review_sheet(path: Path) -> Sheet | None:
    """Its rows, if it is a file that a review wrote."""
    as_table = DataConfig(layout="table")
    with suppress(InputError):
        sheets = sheets_of(File(path, str(path)), as_table) if path.is_file() else []
        return next((sheet for sheet in sheets if is_review(sheet.columns)), None)
    return None


def question_sheet(file: File, config: DataConfig) -> Sheet:
    as_found = {"sheet": None, "header_row": None, "separator": None, "layout": "table"}
    sheets = sheets_of(file, config.model_copy(update=as_found))
    found = _with_column("reference_answer", sheets, config) or sheets[:1]
    if len(found) > 1:
        raise InputError(f"{' and '.join(s.name for s in found)} each hold references. Keep one in the file.")
    return found[0]


def _with_column(column: str, sheets: list[Sheet], config: DataConfig) -> list[Sheet]:
    return [sheet for sheet in sheets if candidates(column, sheet.columns, config.columns)]


def table_files(folder: Path, config: DataConfig) -> list[Path]:
    """A folder's tables. Notes are often .txt or .json, so those must be named after a split or questions."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in READERS
        and not path.name.startswith((".", "~$"))
        and path.is_file()
        and (path.suffix.lower() not in (".txt", ".json") or split_of(path, config) or _is_questions(path))
    )


def split_of(path: Path, config: DataConfig) -> str | None:
    """The split that a file's name ends in, as in `train.csv` or `quiz_train.csv`."""
    words = re.split(r"[\s_.-]+", path.stem)
    endings = [path.stem, *("_".join(words[start:]) for start in range(1, len(words)))]
    return next((split for name in endings if (split := split_named(name, config.split_names))), None)


def _is_questions(path: Path) -> bool:
    return plain(path.stem) in ("questions", "references", "referenceanswers", "modelanswers", "answerkey")


def folder_sheets(folder: File, config: DataConfig) -> tuple[list[Sheet], Sheet | None]:
    """One file per split, or a single file, with any `questions.*` and `reference_answers.*`."""
    files = [File(path, f"{folder.name}/{path.name}") for path in table_files(folder.path, config)]
    given = PurePosixPath((config.questions or "").partition("?")[0]).name
    lists = [f for f in files if (f.path.name == given if given else _is_questions(f.path))]
    files = [file for file in files if file not in lists]
    if not files:
        raise InputError(
            f"{folder.name} holds no SemEval XML, no Parquet, and no CSV files such as train.csv."
        )
    questions = _as_one([question_sheet(file, config) for file in lists], config) if not given else None
    if len(files) == 1 and not split_of(files[0].path, config):
        sheets, own = answer_sheets(files[0], config)
        return sheets, questions or own
    by_split: dict[str, Sheet] = {}
    for file in files:
        if (split := split_of(file.path, config)) is None:
            raise _not_a_split(file, {split_of(other.path, config) for other in files})
        sheets, own = answer_sheets(file, config)
        questions = questions or own
        for sheet in sheets:
            if split in by_split:
                raise InputError(
                    f"{by_split[split].name} and {sheet.name} are both the split {split}. "
                    "Keep one, or join them."
                )
            by_split[split] = replace(sheet, split=split)
    return [by_split[split] for split in SPLITS if split in by_split], questions


def _as_one(sheets: list[Sheet], config: DataConfig) -> Sheet | None:
    """A table of references and one of the questions' texts, whose rows share their ids."""
    if len(sheets) < 2:
        return next(iter(sheets), None)
    referenced = _with_column("reference_answer", sheets, config)
    if len(referenced) != 1 or len(sheets) > 2:
        raise InputError(
            f"{sheets[0].name} and {sheets[1].name} both list questions. Give data.questions=FILE."
        )
    [first], [second] = referenced, [sheet for sheet in sheets if sheet not in referenced]
    keys = [candidates("question_id", s.columns, config.columns) for s in (first, second)]
    keys[1] = keys[1] or candidates("id", second.columns, config.columns)
    if [len(own) for own in keys] != [1, 1]:
        raise InputError(f"{first.name} and {second.name} need a column question_id each, to join them.")
    more = [n for n, header in enumerate(second.columns) if n != keys[1][0] and header not in first.columns]

    def rows() -> Iterator[tuple[str, Row]]:
        yield from ((origin, [*row, *[None] * len(more)]) for origin, row in first.rows())
        for origin, row in second.rows():
            key = [row[keys[1][0]] if n in keys[0] else None for n in range(len(first.columns))]
            yield origin, [*key, *(row[n] for n in more)]

    return Sheet(
        f"{first.name} with {second.name}", (*first.columns, *(second.columns[n] for n in more)), rows
    )


def _not_a_split(file: File, taken: set[str | None]) -> InputError:
    free = next((split for split in ("train", "test", *SPLITS) if split not in taken), "")
    own = f" If its answers are in no other file, say 'data.split_names={{{file.path.stem}: {free}}}'."
    return InputError(
        f"{file.name}: {file.path.stem!r} is not a split, and a folder's tables must each be named after one "
        f"({', '.join(SPLITS)}). Move it out of the folder, or give that file alone as "
        f"DATA.{own * bool(free)}"
    )


def unpack(file: File, scratch: Path) -> File | None:
    """Unpack a zip's tables, and return their folder or the only file. A zip of XML gives None."""
    require_size(file.path.stat().st_size, file.name)
    with modest_zip(file.path, file.name) as archive:
        paths = {name: Path(name) for name in archive.namelist() if "__MACOSX" not in name}
        tables = [name for name, path in paths.items() if path.suffix.lower() in READERS]
        has_xml = any(path.suffix.lower() == ".xml" for path in paths.values())
        if has_xml or all(name.lower().endswith(".txt") for name in tables):
            return None
        archive.extractall(scratch, tables)
    folder = File(scratch, file.name)
    while len(inside := list(folder.path.iterdir())) == 1:
        folder = File(inside[0], f"{folder.name}/{inside[0].name}")
        if folder.path.is_file():
            break
    return folder
