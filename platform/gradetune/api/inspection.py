"""Looking at data, with no model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..config.loading import ConfigSource, merge_settings, parse_config
from ..data.answers import Table, by_split, fingerprint
from ..data.formats.sheet import Row
from ..data.scale import infer_scale
from ..data.sources import open_source
from ..data.splits import assign_splits
from ..evaluation.data_checks import check_data
from ..signals.concepts import ConceptMatcher, stem_frequencies
from ..signals.reading import SIGNAL_COLUMNS, read_signals
from ..signals.tagger import Tagger
from .output import Results, check_output, collected


def check(
    data: str | Path, *, config: ConfigSource = None, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Read `data`, and return what `gradetune check --json` prints.

    `splits` has each split's counts, `study_splits` the sizes that a study would use, and `warnings`
    the problems in the data.
    """
    resolved = parse_config(merge_settings(config, settings))
    with open_source(data, resolved.data) as source:
        everything, tagger = list(source.answers()), Tagger(resolved.tagger)
    graded = [answer for answer in everything if answer.grade is not None or answer.grade_columns]
    scale = infer_scale(graded, resolved.data) if graded else None
    splits = {}
    for split, answers in by_split(everything).items():
        grades = Counter(scale.names[scale.level(a)] for a in answers if scale and a.grade is not None)
        tags = Counter(tagger.tag(a.references, a.student_answer).level for a in answers)
        splits[split] = {
            "answers": len(answers),
            "questions": len({answer.question_key for answer in answers}),
            "grades": {name: grades[name] for name in (scale.names if scale else ()) if grades[name]},
            "ungraded": len(answers) - grades.total(),
            "tags": {f"[DIFF{level}]": tags[level] for level in range(tagger.levels)},
        }
    divided = assign_splits(everything, resolved.data)
    return {
        "name": source.name,
        "files": list(source.files),
        "fingerprint": fingerprint(everything),
        "scale": list(scale.names) if scale else None,
        "tagger_version": tagger.version,
        "splits": splits,
        "study_splits": {split: len(answers) for split, answers in by_split(divided).items()},
        "warnings": check_data(everything, divided, scale, resolved),
    }


def tag(
    data: str | Path,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> Table:
    """Return the rows of `data`, each with its similarity, tag, coverage and negation consistency.

    They are also written to `output`, if given. Concepts are weighted by IDF over the training answers.
    """
    with tagging(data, output, config=config, settings=settings) as (results, _):
        return collected(results, output)


@contextmanager
def tagging(
    data: str | Path,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> Iterator[tuple[Results, Counter[str]]]:
    """`tag`'s rows, made as they are read, and a count that is complete after the last row."""
    resolved = parse_config(merge_settings(config, settings))
    check_output(output, data, resolved.data.questions)
    tagger, counts = Tagger(resolved.tagger), Counter(answers=0)
    with open_source(data, resolved.data) as source:
        matcher = ConceptMatcher(
            resolved.nssc, stem_frequencies(a for a in source.answers() if a.split == "train")
        )

        def rows() -> Iterator[Row]:
            for row, answer in source.rows():
                counts["answers"] += 1
                yield (*row, *read_signals(answer, tagger, matcher).columns().values())

        yield Results.of(source, SIGNAL_COLUMNS, rows(), resolved), counts
