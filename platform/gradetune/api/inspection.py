"""Looking at data, with no model."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config, with_overrides
from ..config.schema import Config
from ..data.answers import Answer, Table, by_split, fingerprint
from ..data.facts import settings_from
from ..data.formats.sheet import Row
from ..data.frames import Data
from ..data.language import Languages, commonest_first, with_languages
from ..data.scale import Scale, infer_scale
from ..data.sources import Source, open_source
from ..data.splits import assign_splits, separate
from ..data.top_graded import StandIns
from ..errors import InputError
from ..evaluation.data_checks import check_data, problem
from ..members import LEARNERS
from ..signals.concepts import ConceptMatcher, stem_frequencies
from ..signals.languages import without_rules
from ..signals.questions import QuestionIndex
from ..signals.reading import SIGNAL_COLUMNS, read_signals
from ..signals.tagger import Tagger
from ..training.validation import Validation
from .frames import takes_frames
from .output import Results, check_output, collected

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)
_LEFT_OUT = "left_out"


@takes_frames
def check(data: Data, *, config: ConfigSource = None, settings: Overrides = None) -> dict[str, Any]:
    """Read `data`, and return what `gradetune check --json` prints.

    `splits` has each split's counts, `study_splits` the sizes that a study would use, `languages` their
    codes, and `warnings` the problems in the data.
    """
    resolved = parse_config(merge_settings(config, settings))
    with open_source(data, resolved.data) as source:
        everything = with_languages(list(source.answers()), resolved.data.language)
    graded = [answer for answer in everything if answer.grade is not None or answer.grade_columns]
    scale, refusal = _scale_of_a_study(graded, resolved) if graded else (None, None)
    divided = _divided(everything, resolved)
    train = (answer for answer in divided if answer.split == "train" and answer.grade)
    with_reference = StandIns(train, scale, resolved.tagger.quotes).given if scale else replace
    tagger = Tagger(with_overrides(resolved, settings_from(everything, resolved.tagger)).tagger)
    wider = scale and scale.widened(map(scale.value, graded))
    splits = {}
    for split, answers in by_split(QuestionIndex().unified(everything)).items():
        grades = Counter(wider.names[wider.level(a)] for a in answers if wider and a.grade is not None)
        tags = Counter(tagger.of(with_reference(answer)).level for answer in answers)
        splits[split] = {
            "answers": len(answers),
            "questions": len({answer.question_key for answer in answers}),
            "grades": {name: grades[name] for name in (wider.names if wider else ()) if grades[name]},
            "ungraded": len(answers) - grades.total(),
            "tags": {f"[DIFF{level}]": tags[level] for level in range(tagger.levels)},
        }
    warnings = check_data(everything, divided, scale, resolved)
    if refusal:
        warnings.append(problem("cannot_train", [], f"A study would refuse this. {refusal}") | {"count": 1})
    return {
        "name": source.name,
        "files": list(source.files),
        "fingerprint": fingerprint(everything),
        "scale": list(scale.names) if scale else None,
        "tagger_version": tagger.version,
        "splits": splits,
        "study_splits": {split: len(answers) for split, answers in by_split(divided).items()},
        "warnings": warnings,
        "languages": list(commonest_first(answer.language for answer in everything)),
    }


def _scale_of_a_study(graded: Sequence[Answer], config: Config) -> tuple[Scale, str | None]:
    """And why no study could run, where the data itself can be read. Any other refusal is raised."""
    try:
        training, _ = separate(QuestionIndex().unified(graded), config.data)
    except InputError as error:
        splits = {answer.split for answer in graded}
        if "train" in splits and any(split.startswith("test") for split in splits):
            raise
        return infer_scale(graded, config.data), str(error)
    try:
        Validation(training, config.search)
        for learner in LEARNERS.values():
            learner.check(config, training)
    except InputError as error:
        return training.scale, str(error)
    return training.scale, None


def _divided(answers: Sequence[Answer], config: Config) -> list[Answer]:
    """Each answer in the split that a study gives it. One that is marked as not graded is in none."""
    if all(answer.marked_ungraded for answer in answers):
        return assign_splits(QuestionIndex().unified(answers), config.data)
    graded = QuestionIndex().unified([answer for answer in answers if not answer.marked_ungraded])
    used = iter(assign_splits(graded, config.data))
    return [replace(answer, split=_LEFT_OUT) if answer.marked_ungraded else next(used) for answer in answers]


@takes_frames
def split(
    data: Data, output: str | Path | None = None, *, config: ConfigSource = None, settings: Overrides = None
) -> "Table | DataFrame":
    """Return the rows of `data`, each with `study_split`: whether a study trains, validates or tests on it.

    They are also written to `output`, if given.
    """
    return collected(splitting(data, output, config, settings), output)


@contextmanager
def splitting(
    data: str | Path, output: str | Path | None, config: ConfigSource, settings: Overrides
) -> Iterator[tuple[Results, Counter[str]]]:
    """`split`'s rows, and how many each split has."""
    resolved = parse_config(merge_settings(config, settings))
    check_output(output, data, resolved.data.questions)
    with open_source(data, resolved.data) as source:
        splits = [answer.split for answer in _divided(list(source.answers()), resolved)]
        rows = ((*row, own) for (row, _), own in zip(source.rows(), splits, strict=True))
        counts = Counter(answers=len(splits)) + Counter(splits)
        yield Results.of(source, {"study_split": "string"}, rows, resolved), counts


@takes_frames
def tag(
    data: Data, output: str | Path | None = None, *, config: ConfigSource = None, settings: Overrides = None
) -> "Table | DataFrame":
    """Return the rows of `data`, each with its similarity, tag, coverage and negation consistency.

    They are also written to `output`, if given. Concepts are weighted by IDF over the training answers.
    """
    return collected(tagging(data, output, config, settings), output)


@contextmanager
def tagging(
    data: str | Path, output: str | Path | None, config: ConfigSource, settings: Overrides
) -> Iterator[tuple[Results, Counter[str]]]:
    """`tag`'s rows, made as they are read, and a count that is complete after the last row."""
    resolved = parse_config(merge_settings(config, settings))
    check_output(output, data, resolved.data.questions)
    counts = Counter(answers=0)
    with open_source(data, resolved.data) as source:
        languages = Languages.of(source.answers(), resolved.data.language)
        if warning := without_rules(languages.codes()):
            log.warning("%s", warning)
        lacking: list[Answer] = []

        def training() -> Iterator[Answer]:
            for answer in source.answers():
                lacking.extend([answer] * (not (lacking or answer.reference_answer)))
                if answer.split == "train":
                    yield languages.marked(answer)

        matcher = ConceptMatcher(resolved.nssc, stem_frequencies(training()))
        with_reference = _stand_ins(source, resolved).given if lacking else replace
        tagger = Tagger(with_overrides(resolved, settings_from(lacking, resolved.tagger)).tagger)

        def rows() -> Iterator[Row]:
            for row, answer in source.rows():
                counts["answers"] += 1
                signals = read_signals(with_reference(languages.marked(answer)), tagger, matcher)
                yield (*row, *signals.columns().values())

        yield Results.of(source, SIGNAL_COLUMNS, rows(), resolved), counts


def _stand_ins(source: Source, config: Config) -> StandIns:
    """What a study would compare with, where questions have no reference."""
    graded = [answer for answer in source.answers() if answer.grade is not None or answer.grade_columns]
    train = [answer for answer in assign_splits(graded, config.data) if answer.split == "train"]
    if not train:
        raise InputError(
            f"{source.name} has no references, and no graded training answers to stand in for them. Give "
            "the references in data.questions=FILE."
        )
    return StandIns(train, _scale_of_a_study(graded, config)[0], config.tagger.quotes)
