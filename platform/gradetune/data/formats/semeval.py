"""SemEval-2013 task 7's XML, in a folder, a zip or one file. SAF's variant of it has answers with parts."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ...config.data import ColumnsConfig
from ...config.schema import DataConfig
from ...errors import InputError, first_line
from ..answers import SPLITS, Answer, Corpus
from ..headers import candidates, require_split, split_named
from ..limits import WHOLE_FILE_BYTES, modest_zip, require_size

_CORPORA = ("beetle", "scientsbank")
_OUTSIDE_THE_SPLITS = {"extra", "reliability", "dependency", "__macosx"}
_INLINE = {"p", "b", "i", "u", "em", "strong", "span", "sub", "sup", "br"}
"""Markup within an answer's text, unlike a part such as `score`."""
_REFERENCE_RANK = {"BEST": 0, "GOOD": 1, "MINIMAL": 2}


@dataclass(frozen=True)
class _File:
    name: str
    corpus: str | None
    ways: int | None
    split: str


def xml_files(folder: Path) -> list[str]:
    """The XML files below a folder, except hidden ones, such as an editor's settings and backups."""
    found = (p.relative_to(folder) for p in folder.rglob("*") if p.suffix.lower() == ".xml")
    return [path.as_posix() for path in found if not _is_hidden(path.parts)]


def _is_hidden(parts: Sequence[str]) -> bool:
    return any(part.startswith(".") for part in parts)


def read_semeval(path: Path, config: DataConfig) -> Corpus:
    """One corpus on one scale, from any of the organisers' layouts."""
    if path.is_dir():
        return _read(path, xml_files(path), lambda name: _content(path / name), config)
    if path.suffix.lower() == ".xml":
        return replace(_read(path.parent, [path.name], lambda _: _content(path), config), name=path.stem)
    with modest_zip(path, str(path)) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        for name in names:
            require_size(archive.getinfo(name).file_size, f"{path}/{name}", WHOLE_FILE_BYTES)
        return _read(path, names, archive.read, config)


def _content(path: Path) -> bytes:
    require_size(path.stat().st_size, str(path), WHOLE_FILE_BYTES)
    return path.read_bytes()


def _read(root: Path, names: list[str], content: Callable[[str], bytes], config: DataConfig) -> Corpus:
    files = [file for name in names if (file := _classify(name, root, config.split_names))]
    if not files:
        raise InputError(f"{root} holds no SemEval XML files and no tables. Give a zip that does.")
    corpus = _choose_corpus(root, files, config.corpus)
    files = [file for file in files if file.corpus == corpus]
    if offered := {file.ways for file in files if file.ways}:
        if config.ways and config.ways > max(offered):
            raise InputError(f"{root} has no {config.ways}-way labels. Use data.ways={max(offered)}.")
        ways = config.ways if config.ways in offered else max(offered)
        files = [file for file in files if file.ways in (ways, None)]
    files.sort(key=lambda file: (SPLITS.index(file.split), PurePosixPath(file.name).name, file.name))
    answers: list[Answer] = []
    for file in files:
        answers += _parse(content(file.name), f"{root}/{file.name}", file.split, config.columns)
    answers = _with_distinct_ids(answers)
    _refuse_copies(answers)
    return Corpus.of(corpus or (root.resolve().name if root.is_dir() else root.stem), answers)


def _with_distinct_ids(answers: Sequence[Answer]) -> list[Answer]:
    """Where different questions share an id, the second becomes `ID#2`, and so on."""
    wordings: dict[str, list[list[str]]] = {}
    distinct = []
    for a in answers:
        known, own = wordings.setdefault(a.question_id, []), a.question.split()
        known += [own] * (own not in known)
        place = known.index(own) if a.question_id else 0
        distinct.append(replace(a, question_id=f"{a.question_id}#{place + 1}") if place else a)
    return distinct


def _refuse_copies(answers: Sequence[Answer]) -> None:
    """A file that is there twice would count twice."""
    first: dict[tuple[str, ...], Answer] = {}
    for a in answers:
        earlier = first.setdefault((a.split, a.question_key, a.id, a.student_answer), a)
        if a.id and earlier is not a:
            raise InputError(
                f"{a.origin} repeats {earlier.origin}, with the same id {a.id!r}. Remove the copy."
            )


def _classify(name: str, root: Path, split_names: Mapping[str, str]) -> _File | None:
    *folders, file = (part.casefold() for part in PurePosixPath(name.replace("\\", "/")).parts)
    if _is_hidden([*folders, file]) or _OUTSIDE_THE_SPLITS.intersection(folders):
        return None
    # The user may have pointed inside the layout, at `.../beetle/test-unseen-answers/Core` say.
    above = [part.casefold() for part in root.resolve().parts[-3:]] if root.is_dir() else []
    nearest_first = [*reversed(folders), *reversed(above)]
    corpus = next((folder for folder in nearest_first if folder in _CORPORA), None)
    ways = next((int(m[1]) for folder in folders if (m := re.fullmatch(r"([235])-?way", folder))), None)
    # A folder above that is merely called `test` says nothing of the data.
    telling = [*reversed(folders), *(folder for folder in reversed(above) if "unseen" in folder)]
    own = {folder.casefold(): split for folder, split in split_names.items()}
    split = next((split for folder in telling if (split := split_named(folder, own))), None)
    if split is None:
        # Answers in a folder such as `test-set` must not end up in training.
        for folder in folders:
            if re.search(r"(?<![a-z])(test|unseen|valid|held|holdout)", folder):
                require_split(folder, f"{root}/{name}")
    return _File(name, corpus, ways, split or "train")


def _choose_corpus(root: Path, files: list[_File], wanted: str | None) -> str | None:
    offered = sorted({file.corpus for file in files if file.corpus})
    if not offered:
        return None
    if wanted is None and len(offered) == 1:
        return offered[0]
    if wanted is None or wanted.casefold() not in offered:
        choices = " or ".join(f"data.corpus={corpus}" for corpus in offered)
        raise InputError(f"{root} holds {' and '.join(offered)}. Choose with {choices}.")
    return wanted.casefold()


def _parse(content: bytes, origin: str, split: str, columns: ColumnsConfig) -> Iterator[Answer]:
    try:
        question = ElementTree.fromstring(content)
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        raise InputError(
            f"{origin} is not plain, well-formed XML ({first_line(error)}). Repair it."
        ) from error
    if question.tag != "question":
        raise InputError(
            f"{origin} begins with <{question.tag[:40]}>. The only XML that gradetune reads is "
            "SemEval-2013's and SAF's: a <question> in each file, with <questionText>, <referenceAnswers> "
            "and <studentAnswers>. Save other XML as a table, with a row for each answer."
        )
    ranked = sorted(question.iterfind("referenceAnswers/referenceAnswer"), key=_rank)
    references = [text for reference in ranked if (text := _text(reference))]
    references = [""] if columns.reference_answer == "" else references
    wording = question.find("questionText")
    if wording is None or not references:
        raise InputError(
            f"{origin} has no questionText or no referenceAnswer. Repair or remove the file, or with no "
            "references write data.columns.reference_answer="
        )
    for number, student in enumerate(question.iter("studentAnswer"), start=1):
        text, grade = _text_and_grade(student, f"{origin}, answer {number}", columns)
        yield Answer(
            question="" if columns.question == "" else _text(wording),
            reference_answer=references[0],
            other_references=tuple(references[1:]),
            student_answer=text,
            grade=grade.strip() or None,
            id=student.get("id", ""),
            question_id=question.get("id", "").strip(),
            split=split,
            origin=f"{origin}, answer {number}",
        )


def _rank(reference: Element) -> int:
    return _REFERENCE_RANK.get(reference.get("category", "BEST").strip().upper(), len(_REFERENCE_RANK))


def _text_and_grade(student: Element, origin: str, columns: ColumnsConfig) -> tuple[str, str]:
    """An answer's child elements and attributes are found as a table's columns are.

    An element with no text of its own is made of parts, and any but the response may hold the verdict.
    """
    has_parts = (
        len(student) > 0 and not "".join([student.text or "", *(c.tail or "" for c in student)]).strip()
    )
    parts = [(child.tag, _text(child)) for child in student if has_parts]
    cells = [*parts, *student.attrib.items()]

    def find(column: str, among: Sequence[tuple[str, str]]) -> str | None:
        names = [name for name, _ in among]
        found = candidates(column, names, columns)
        if len(found) > 1 or (not found and getattr(columns, column)):
            raise InputError(
                f"{origin} has {', '.join(names)}. Name the one that holds the {column.replace('_', ' ')} "
                f"with data.columns.{column}=NAME."
            )
        return among[found[0]][1] if found else None

    text = find("student_answer", parts) if has_parts else _text(student)
    if text is None and all(name in _INLINE for name, _ in parts):
        text = _text(student)
    if text is None:
        raise InputError(
            f"{origin} has the parts {', '.join(name for name, _ in parts)}. Name the one that the student "
            "wrote with data.columns.student_answer=NAME."
        )
    if columns.grade is None and "accuracy" in student.attrib:
        return text, student.attrib["accuracy"]
    return text, find("grade", cells) or ""


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()
