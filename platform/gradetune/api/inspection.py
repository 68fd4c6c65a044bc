"""Looking at data, with no model."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.loading import build, gather
from ..data.answers import Table, by_split, fingerprint
from ..data.scale import infer_scale
from ..data.sources import read_corpus
from ..data.splits import assign_splits
from ..signals.concepts import ConceptMatcher, stem_frequencies
from ..signals.reading import read_signals
from ..signals.tagger import Tagger

ConfigSource = str | Path | Mapping[str, Any] | None


def check(
    data: str | Path, *, config: ConfigSource = None, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What was read, split by split, and how a study would divide it."""
    resolved = build(gather(config, settings))
    corpus, tagger = read_corpus(data, resolved.data), Tagger(resolved.tagger)
    graded = [answer for answer in corpus.answers if answer.grade is not None or answer.grade_columns]
    scale = infer_scale(graded, resolved.data) if graded else None
    splits = {}
    for split, answers in by_split(corpus.answers).items():
        grades = Counter(scale.names[scale.level(a)] for a in answers if scale and a.grade is not None)
        tags = Counter(tagger.tag(a.references, a.student_answer).level for a in answers)
        splits[split] = {
            "answers": len(answers),
            "questions": len({answer.question_key for answer in answers}),
            "grades": {name: grades[name] for name in (scale.names if scale else ()) if grades[name]},
            "ungraded": len(answers) - grades.total(),
            "tags": {f"[DIFF{level}]": tags[level] for level in range(tagger.levels)},
        }
    divided = by_split(assign_splits(corpus.answers, resolved.data))
    return {
        "name": corpus.name,
        "fingerprint": fingerprint(corpus.answers),
        "scale": list(scale.names) if scale else None,
        "tagger_version": tagger.version,
        "splits": splits,
        "study_splits": {split: len(answers) for split, answers in divided.items()},
    }


def tag(
    data: str | Path,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
) -> Table:
    """The input with each answer's similarity, tag, coverage and negation consistency.

    Concepts are weighted by IDF over the data's training answers.
    """
    from .output import check_output, write_table

    resolved = build(gather(config, settings))
    check_output(output, data)
    corpus, tagger = read_corpus(data, resolved.data), Tagger(resolved.tagger)
    matcher = ConceptMatcher(
        resolved.nssc, stem_frequencies([a for a in corpus.answers if a.split == "train"])
    )
    table = corpus.table.extended(
        [read_signals(answer, tagger, matcher).columns() for answer in corpus.answers]
    )
    write_table(table, output, resolved.grade.escape_formulas)
    return table
