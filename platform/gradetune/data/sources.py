"""What DATA may be, and which reader takes it."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .answers import SPLITS, Answer, Corpus, Table
from .columns import require_split, split_named, to_answers
from .delimited import SUFFIXES, read_csv
from .hub import HUB_IDS, read_hub, read_hub_layout
from .json_lines import read_json_lines
from .sample import read_sample
from .scale import collapse
from .semeval import read_semeval, xml_files

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_TABLE_SUFFIXES = (*SUFFIXES, ".jsonl")
_FILE_SUFFIXES = (*_TABLE_SUFFIXES, ".zip", ".xml", ".json", ".xlsx", ".parquet", ".txt")


def read_corpus(source: str | Path, config: DataConfig) -> Corpus:
    """Read DATA. `sample` is always the packaged corpus; otherwise a path comes before a hub name."""
    try:
        corpus = _read(str(source), config)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from error
    if not corpus.answers:
        raise InputError(f"{source} holds no answers.")
    if config.ways is None:
        return corpus
    return replace(corpus, answers=[replace(a, grade=collapse(a.grade, config.ways)) for a in corpus.answers])


def _read(source: str, config: DataConfig) -> Corpus:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path's own fails on a file named `~draft.csv`
    if source == "sample":
        return read_sample()
    if source and path.is_dir():
        return _read_folder(path, config)
    if path.is_file():
        if path.suffix.lower() in (".zip", ".xml"):
            return read_semeval(path, config)
        if path.suffix.lower() not in _TABLE_SUFFIXES:
            raise InputError(
                f"{path}: gradetune reads .csv, .tsv, .jsonl, and SemEval's .xml and .zip. Save it as CSV."
            )
        table, origins = _read_table(path, config)
        return Corpus(path.stem, to_answers(table, origins, config.columns, source), table)
    if source.casefold() in HUB_IDS:
        return read_hub(source.casefold(), config)
    # A mistyped path is not sent to the hub.
    if _HUB_ID.fullmatch(source) and path.suffix.lower() not in _FILE_SUFFIXES and not path.parent.is_dir():
        return read_hub(source, config)
    neighbours = [str(other) for other in path.parent.glob("*")]
    hint = suggestion(source, ["sample", *HUB_IDS, *neighbours], cutoff=0.8)
    raise InputError(
        f"{source}: no such file or folder.{hint} "
        "DATA is sample, scientsbank, beetle, a hub id, a file, a folder or a zip."
    )


def _read_table(path: Path, config: DataConfig) -> tuple[Table, list[str]]:
    return read_json_lines(path) if path.suffix.lower() == ".jsonl" else read_csv(path, config.columns)


def _read_folder(folder: Path, config: DataConfig) -> Corpus:
    files = sorted(
        p
        for p in folder.iterdir()
        if p.suffix.lower() in _TABLE_SUFFIXES and not p.name.startswith((".", "~$"))
    )
    # With a train.csv in it, the XML or Parquet somewhere below a folder is something else.
    if not any(split_named(file.stem) for file in files):
        if xml_files(folder):
            return read_semeval(folder, config)
        if any(folder.rglob("*.parquet")) or (folder / "dataset_dict.json").exists():
            return read_hub_layout(folder, config)
    if not files:
        raise InputError(f"{folder} holds no SemEval XML, no Parquet, and no CSV files such as train.csv.")
    file_of: dict[str, Path] = {}
    for file in files:
        split = require_split(file.stem, str(file))
        if file_of.setdefault(split, file) != file:
            raise InputError(
                f"{file_of[split]} and {file} are both the split {split}. Keep one, or join them."
            )
    answers: list[Answer] = []
    tables: list[Table] = []
    for split in sorted(file_of, key=SPLITS.index):
        table, origins = _read_table(file_of[split], config)
        answers += to_answers(table, origins, config.columns, str(file_of[split]), split)
        tables.append(table)
    records = [record for table in tables for record in table.records()]
    columns = tuple(dict.fromkeys([*(column for table in tables for column in table.columns), "split"]))
    rows = [
        [({"split": answer.split} | record).get(column, "") for column in columns]
        for answer, record in zip(answers, records, strict=True)
    ]
    return Corpus(folder.resolve().name, answers, Table(columns, rows))
