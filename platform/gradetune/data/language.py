"""Which language each question and its answers are written in."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

from .answers import ENGLISH, Answer

_SAMPLED_ANSWERS, _CHARACTERS = 5000, 1000
"""So many answers are read, and so much of each question's text."""
_PLAINLY_ENGLISH = re.compile(
    r"\b(?:the|is|are|and|of|that|than|it|its|because|does|why|what|how|with|not)\b"
)
_LEAST_LEAD = 25.0
"""In log likelihood. A formula or a few terms could be any language, and then count as the expected one."""
_VARIETIES = {"ms": "id", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "gl": "pt", "an": "es"}
"""The detector takes short texts of a language for its close relatives."""


def language_of(text: str, expected: str = ENGLISH, lead: float = _LEAST_LEAD) -> str:
    """The `expected` language, unless another is far likelier."""
    if _is_plainly_english(text):
        return ENGLISH  # without the detector, whose model takes a second and 100 MiB to load
    from py3langid import rank

    scores: dict[str, float] = {}
    for code, score in rank(" ".join(dict.fromkeys(text.split()))):  # a word that is repeated tells no more
        if code != "zxx":  # no language
            scores.setdefault(_VARIETIES.get(code, code), score)
    best = next(iter(scores))
    return best if scores[best] - scores.get(expected, scores[best]) > lead else expected


def _is_plainly_english(text: str) -> bool:
    found = _PLAINLY_ENGLISH.findall(text.lower())
    return len(set(found)) > 1 and 8 * len(found) >= len(text.split())


@dataclass(frozen=True)
class Languages:
    """Of a data set: the language of most of its text, and that of each question."""

    main: str
    by_question: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, answers: Iterable[Answer], given: str | None = None) -> Self:
        if given:
            return cls(given)
        texts: dict[str, str] = {}
        english: set[str] = set()
        for answer in islice(answers, _SAMPLED_ANSWERS):
            if (key := answer.question_key) not in texts:
                texts[key] = " ".join(
                    t[: _CHARACTERS // 5] for t in (answer.question, answer.reference_answer)
                )
                # Its answers are then not read, since code or nonsense could pass for any language.
                english |= {key} if _is_plainly_english(texts[key]) else set()
            if key not in english and len(texts[key]) < _CHARACTERS:
                texts[key] += f" {answer.student_answer[: _CHARACTERS // 5]}"
        main = language_of(" ".join(texts.values())[: 20 * _CHARACTERS])
        return cls(main, {key: language_of(text, main) for key, text in texts.items()})

    def marked(self, answer: Answer) -> Answer:
        language = self.by_question.get(answer.question_key, self.main)
        return answer if answer.language == language else replace(answer, language=language)

    def codes(self) -> tuple[str, ...]:
        return commonest_first([*self.by_question.values()] or [self.main])


def with_languages(answers: Sequence[Answer], given: str | None) -> list[Answer]:
    return list(map(Languages.of(answers, given).marked, answers))


def commonest_first(codes: Iterable[str]) -> tuple[str, ...]:
    return tuple(code for code, _ in Counter(codes).most_common())
