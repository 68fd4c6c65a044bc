"""Where a question has no reference answer, its top-graded training answers stand in."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .answers import Answer
from .scale import Scale

MOST = 8
Pool = Mapping[str, Sequence[Answer]]
"""By question. It has one more than `MOST`, since an answer never stands in for its own reference."""


def top_graded(train: Iterable[Answer], scale: Scale) -> Pool:
    """Of each question's answers with its best grade, the most typical. The lowest grade is never best."""
    by_level: dict[str, dict[int, dict[str, Answer]]] = defaultdict(lambda: defaultdict(dict))
    for answer in train:
        if not answer.reference_answer and answer.wording and (level := scale.level(answer)):
            by_level[answer.question_key][level].setdefault(answer.wording, answer)
    return {key: _typical([*levels[max(levels)].values()]) for key, levels in by_level.items()}


def _typical(answers: Sequence[Answer]) -> list[Answer]:
    """Nearest to the others by their runs of three characters, which suits any script."""
    runs = {a.wording: {a.wording[n : n + 3] for n in range(max(len(a.wording) - 2, 1))} for a in answers}
    counts = Counter(run for own in runs.values() for run in own)
    nearness = {text: sum(counts[run] - 1 for run in own) / len(own) ** 0.5 for text, own in runs.items()}
    return sorted(answers, key=lambda a: (-nearness[a.wording], a.wording))[: MOST + 1]


def borrowing(answer: Answer, pool: Pool) -> Answer:
    if answer.reference_answer:
        return answer
    is_own = answer.split == "train"
    others = (
        one for one in pool.get(answer.question_key, ()) if not (is_own and one.wording == answer.wording)
    )
    return replace(answer, other_references=tuple(one.student_answer for one in others)[:MOST])
