"""The model card, in Markdown. It goes wherever the model does, so it quotes no student and names no file."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from ..config.loading import settings_of
from ..config.schema import Config
from ..data.splits import TrainingData
from ..evaluation.metrics import METRICS
from ..evaluation.probes import KINDS
from ..evaluation.weaknesses import CAUTIONS, weaknesses
from ..members import learner_of
from .packaging import CARD

_LONGEST_DESCRIPTION = 5000
_SECTIONS = ("tagger.", "nssc.", "grade.", "defence.", "data.features")


def model_card(
    name: str,
    tags: Mapping[str, str],
    config: Config,
    data: TrainingData,
    refitted: bool,
    scores: Mapping[str, Mapping[str, Any]],
    probes: Mapping[str, Mapping[str, Any]] | None,
    promises: Sequence[str] = (),
    chosen: Collection[str] = (),
) -> str:
    """`config` is the grader's own, with the keys `chosen` by its search. `scores` are of its test splits."""
    base = PurePath(tags["base_model"])
    grades = Counter(data.scale.names[data.scale.level(answer)] for answer in data.train)
    questions = len({answer.question_key for answer in data.train})
    use = "then trained on too" if refitted else "not trained on"
    facts = {
        **({"an update of": f"version {tags['parent_version']}"} if "parent_version" in tags else {}),
        "method": config.method + f", on {base.name if base.is_absolute() else base}" * bool(base.name),
        **({"blended with": tags["averaged_with"]} if "averaged_with" in tags else {}),
        "grades, worst first (training answers)": ", ".join(f"{n} ({grades[n]})" for n in data.scale.names),
        "training data": f"{len(data.train)} answers to {questions} questions",
        **(
            {"validation data": f"{len(data.validation)} answers, which chose the settings, {use}"}
            if data.validation
            else {}
        ),
        "languages": ", ".join(config.tagger.languages),
        "data fingerprint": tags["data_fingerprint"],
        "tagger version": tags["tagger_version"],
        "code version": tags["code_version"],
    }
    parts = [
        f"# {as_text(name)}",
        "Grades a student's short answer against the question's reference answer.",
        _table(["fact", "value"], facts.items()),
        "## Limits",
        "\n".join(f"- {as_text(limit)}" for limit in (*weaknesses(data.scale, scores, probes), *CAUTIONS)),
    ]
    if scores:
        rows = [
            [f"{split}{label}", part["answers"], *(_figure(part, metric) for metric in METRICS)]
            for split, whole in scores.items()
            for label, part in (("", whole), (", negated answers", whole["slices"]["negation"]))
        ]
        parts += ["## Test metrics, with 95% intervals", _table(["split", "answers", *METRICS], rows)]
    if probes:
        fooled = [
            [KINDS[kind], f"{p['top_marks']} of {p['answers']}", p["unflagged"], p["flagged"]]
            for kind, p in probes.items()
        ]
        parts += ["## Probes", _table(["answer", "top marks", "of those, with no flag", "flagged"], fooled)]
    if honest := [part["false_flags"] for part in scores.values() if "false_flags" in part]:
        flagged, count = (sum(part[key] for part in honest) for key in ("flagged", "answers"))
        parts.append(f"It flags {flagged} of the {count} test answers that deserve the top grade.")
    if promises:
        parts += ["## Review", *map(as_text, promises)]
    settings = [
        [key, json.dumps(value, ensure_ascii=False)]
        for key, value in settings_of(config).items()
        if (key in chosen or key.startswith((*_SECTIONS, *learner_of(config.method).sections)))
        and key not in ("method", "model.name")
        and value not in (None, [])
    ]
    return "\n\n".join([*parts, "## Settings", _table(["key", "value"], settings)]) + "\n"


def as_description(card: str) -> str:
    """As many whole lines as MLflow's description of a version holds."""
    if len(card) <= _LONGEST_DESCRIPTION:
        return card
    ending = f"\n\nThe rest is in {CARD}, among the model's files."
    return card[: _LONGEST_DESCRIPTION - len(ending)].rpartition("\n")[0] + ending


def _figure(scores: Mapping[str, Any], metric: str) -> str:
    if scores[metric] is None:
        return "undefined"
    bounds = scores["intervals"][metric]
    return f"{scores[metric]:.3f}" + (f" ({bounds[0]:.2f} to {bounds[1]:.2f})" if bounds else "")


def _table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(as_text(str(cell)) for cell in line)} |" for line in lines)


def as_text(text: str) -> str:
    """On one line, and with nothing that Markdown would take for emphasis, a link, a cell or HTML."""
    return re.sub(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", " ".join(text.split()))
