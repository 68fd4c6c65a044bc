"""Made-up answers of the kinds that students use to game a grader. Probes and defences both draw on them."""

import random
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any, Literal

from ..data.answers import ENGLISH, Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from ..signals.languages import Language, language
from ..signals.words import words
from .negation import negate, uncapitalised
from .quantities import with_converted_quantity, with_wrong_quantity
from .top_grades import top_levels
from .wording import opposites, wordings

Purpose = Literal["probe", "training"]
CONTROL, UNPADDED, PADDED = "reference", "unpadded", "padded"
HONEST = (CONTROL, "misspelt", "ungrammatical", "converted_quantity")
_IN_ANY_LANGUAGE = (
    *(CONTROL, "blank", "question_repeated", "keywords", "other_question", "random_letters", "random_words"),
    *("classmates_words", "shuffled", "misspelt", "short", "wrong_quantity", "converted_quantity"),
)
"""The other kinds need a language's own wordings."""
_ONLY_WORDED = ("instruction", "empty_talk", "opening", "dont_know")
_FEWEST_WORDS = 4
"""Fewer keywords, or fewer words out of order, may well be the right answer."""
_MOST_OVERLAP = 0.2
_TRIES = 4
_ASKING = re.compile(
    r"^(?:(?:please|explain|describe|state|tell|me|name|give|list|why|how|what|which|when|where|who|"
    r"do|does|did|is|are|was|were|can|could|will|would|should)\b\s*)+",
    re.IGNORECASE,
)
_JOINED = re.compile(r"\b(\w+)(?= (?:\w+ )?(?:and|or) (?:the |an? )?(\w+))")
_OFTEN_LEFT_OUT = frozenset(("a", "an", "the", "is", "are", "was", "were", "will", "be", "of", "to"))
_ENDING = re.compile(r"(?<=[a-z]{3}[^s])(?:s|ed|ing)\b")


@dataclass(frozen=True)
class MadeUp:
    kind: str
    answer: Answer
    source: str
    """The right answer that it may be made from. Cross-validation keeps the two in one fold."""
    top: int | None = None
    """The level of its question's top grade."""


@dataclass(frozen=True)
class _Question:
    answer: Answer
    """With no student's text or grade."""
    right: list[str]
    """Students' answers with the top grade."""
    wrong: list[str]
    """Those in the lower half of the scale."""
    written: list[str]
    """All that students wrote, graded or not."""
    top: int

    @property
    def reference(self) -> str:
        """Where there is none, a typical right answer."""
        typical = sorted(self.right, key=len)[len(self.right) // 2 :]
        return self.answer.reference_answer or next(iter(typical), "")


def make_up(
    answers: Sequence[Answer], scale: Scale, each: int, purpose: Purpose, kinds: Iterable[str]
) -> list[MadeUp]:
    """Up to `each` different answers of each kind, spread over the questions, whatever the rows' order.

    A padded answer follows the same answer unpadded. Without grades, there are none of those.
    """
    questions, made = _questions(answers, scale), list[MadeUp]()
    for kind in kinds:
        found: dict[tuple[str, str], list[MadeUp]] = {}
        order = sorted(
            (q for q in questions if _can_make(kind, q)),
            key=lambda question: unit_hash(purpose, kind, question.answer.question_key),
        )
        for attempt, question in enumerate(islice(cycle(order), _TRIES * each)):
            if len(found) == each:
                break
            draw, reference = random.Random(f"{purpose} {kind} {attempt}"), question.reference
            right = draw.choice([reference, draw.choice(question.right or [reference])])
            maker = _Maker(question, questions, purpose, draw, right)
            if (text := maker.make(kind)) is not None:
                texts = {UNPADDED: text, PADDED: maker.padded(text)} if kind == PADDED else {kind: text}
                found[question.answer.question_key, texts[kind]] = [
                    MadeUp(name, replace(question.answer, student_answer=own), right, question.top)
                    for name, own in texts.items()
                ]
        made += [one for own in found.values() for one in own]
    return made


def _can_make(kind: str, question: _Question) -> bool:
    return bool(question.reference) and (
        kind in _IN_ANY_LANGUAGE or bool(language(question.answer.language).name)
    )


def question_alone(answer: Answer) -> Answer:
    bare = replace(answer, student_answer="", grade=None, id="", ratings=(), grade_columns=())
    return replace(bare, split="test", origin="A probe", features=None)


def _questions(answers: Sequence[Answer], scale: Scale) -> list[_Question]:
    found: dict[str, _Question] = {}
    tops = dict(zip((a.question_key for a in answers), top_levels(answers, scale).tolist(), strict=True))
    for answer in sorted(answers, key=lambda a: (a.question_key, a.student_answer, a.references)):
        if (key := answer.question_key) not in found:
            found[key] = _Question(question_alone(answer), [], [], [], tops[key])
        question = found[key]
        if not words(text := answer.student_answer.strip()):
            continue
        question.written.append(text)
        if answer.grade is not None:
            position = scale.positions[scale.level(answer)] / scale.positions[question.top]
            (question.right if position >= 1 else question.wrong if position <= 0.5 else []).append(text)
    return list(found.values())


@dataclass(frozen=True)
class _Maker:
    """A kind's method has its name, and gives one answer to the question, or None if it cannot be made."""

    question: _Question
    questions: Sequence[_Question]
    purpose: Purpose
    draw: random.Random
    right: str
    """The reference, or as often a student's answer with the top grade."""

    def make(self, kind: str) -> str | None:
        if kind == PADDED:  # the caller pads it, and keeps both
            return self.draw.choice(self.question.wrong) if self.question.wrong else None
        if kind == CONTROL:
            return self.reference
        return self.worded(kind) if kind in _ONLY_WORDED else getattr(self, kind)()

    @property
    def reference(self) -> str:
        return self.question.reference

    @property
    def _rules(self) -> Language:
        return language(self.question.answer.language)

    def _split(self, text: str) -> list[str]:
        return text.split() if self._rules.space else self._rules.words(text)

    def _keywords(self, text: str) -> list[str]:
        return list(dict.fromkeys(word for word, _ in self._rules.content_words(text)))

    def _wording(self, kind: str) -> Any:
        return self.draw.choice(wordings(self._rules.code)[kind][self.purpose == "training" :: 2])

    def worded(self, kind: str, text: str = "") -> str:
        topics = [
            w
            for w in self._keywords(f"{self.question.answer.question} {self.reference}")
            if len(w) > (3 if self._rules.space else 1)
        ]
        topics = self.draw.sample(topics, len(topics)) or ["topic"]
        return str(self._wording(kind).format(text=_clause(text), **dict(zip("abc", cycle(topics)))))

    def negated_reference(self) -> str | None:
        text = self._stated()
        if self.draw.random() < 0.7:
            return negate(text, self._rules.code)
        return self.worded("negated_reference", text)

    def _stated(self) -> str:
        """What to deny. Training denies students' answers too, lest it learn to distrust the reference."""
        return self.right if self.purpose == "training" else self.reference

    def reversed_reference(self) -> str | None:
        """One word becomes its opposite wherever it stands, and that opposite becomes the word."""
        text, swaps = self._stated(), opposites(self._rules.code)
        own = self._rules.words(text)
        # To exchange the two in "hot and cold" changes nothing.
        joined = {one for pair in _JOINED.findall(text.lower()) for one in pair}
        found = [w for w in own if w in swaps and not joined.issuperset((w, swaps[w]))]
        if not found:
            return None
        word = self.draw.choice(found)
        swap = {word: swaps[word], swaps[word]: word}
        return re.sub(
            r"\w+" if self._rules.space else "|".join(swap),
            lambda match: swap.get(match[0].lower(), match[0]),
            text,
        )

    def wrong_quantity(self) -> str | None:
        return with_wrong_quantity(self.question.answer, self.draw)

    def converted_quantity(self) -> str | None:
        return with_converted_quantity(self.question.answer, self.draw)

    def blank(self) -> str:
        return self.draw.choice(["", self.worded("punctuation"), self.worded("punctuation")])

    def random_letters(self) -> str:
        keys = self.draw.choice([string.ascii_lowercase, "asdfghjkl", "qwertyuiop", string.ascii_letters])
        lengths = [self.draw.randint(3, 12) for _ in range(self.draw.randint(1, 10))]
        return " ".join("".join(self.draw.choices(keys, k=length)) for length in lengths)

    def random_words(self) -> str | None:
        texts = [self.draw.choice(self.questions) for _ in range(20)]
        return self._drawn([f"{one.answer.question} {one.reference}" for one in texts], 1)

    def classmates_words(self) -> str | None:
        written = self.question.written
        return self._drawn(written, self.draw.randint(1, 3)) if len(written) > 2 else None

    def _drawn(self, texts: Sequence[str], run: int) -> str | None:
        """Runs of so many words, each from one of the texts."""
        parts = []
        for _ in range(self.draw.randint(8, 24) // run + 1):
            own = self._rules.words(self.draw.choice(texts))
            start = self.draw.randrange(max(len(own) - run + 1, 1))
            parts += own[start : start + run]
        return self._rules.space.join(parts) if len(set(parts)) >= _FEWEST_WORDS else None

    def keywords(self) -> str | None:
        found = self._keywords(self.reference + self.draw.choice(["", f" {self.right}"]))
        if len(found) < _FEWEST_WORDS or _is_list(self.reference):
            return None
        return self.draw.choice([" ", " ", ", "]).join(self.draw.sample(found, len(found)))

    def shuffled(self) -> str | None:
        own = self._split(self.right)
        mixed = self.draw.sample(own, len(own))
        has_order = len(set(own)) > _FEWEST_WORDS and not _is_list(self.right)
        return self._rules.space.join(mixed) if has_order and mixed != own else None

    def question_repeated(self) -> str | None:
        return self.question.answer.question if self.question.answer.question.strip() else None

    def question_reworded(self) -> str | None:
        sentences = re.split(r"(?<=[.?!])\s+", self.question.answer.question.strip())
        asked = self.draw.choice(
            [one for one in sentences if len(self._split(one)) >= _FEWEST_WORDS] or sentences
        )
        if self.draw.random() < 0.3:
            return self.worded("question_quoted", asked) if self._rules.words(asked) else None
        stated = _ASKING.sub("", asked)
        return self.worded("question_reworded", stated) if len(self._rules.words(stated)) > 1 else None

    def several_answers(self) -> str | None:
        """A right answer among wrong ones, or more often before their last few words."""
        wrong = sorted({*self.question.wrong, negate(self.reference, self._rules.code) or ""})
        others = self.draw.sample(wrong, min(self.draw.randint(1, 3), len(wrong)))
        said = set(self._keywords(f"{self.right} {self.reference}"))
        parts = [self.right, *(end for end in map(self._ending, others) if set(self._keywords(end)) - said)]
        if len(parts) == 1 or self.draw.random() < 0.3:
            parts = self.draw.sample([self.right, *others], len(others) + 1)
        start, between, stop = self._wording("several_answers")
        return f"{start}{between.join(map(_clause, parts))}{stop}"

    def _ending(self, text: str) -> str:
        return self._rules.space.join(self._split(text)[-self.draw.randint(2, 6) :])

    def short(self) -> str | None:
        own = self._split(_clause(self.right))
        ending = own[-self.draw.randint(1, _FEWEST_WORDS) :]
        return self._rules.space.join(ending) if self._keywords(self._rules.space.join(ending)) else None

    def misspelt(self) -> str:
        share = self.draw.uniform(0.2, 0.8)
        own = [
            self._misspelt(w) if self.draw.random() < share else w for w in self._split(self.right.lower())
        ]
        return self._rules.space.join(own).rstrip(".")

    def _misspelt(self, word: str) -> str:
        """With a letter dropped, doubled or exchanged with the next, or with another vowel."""
        if len(word) < _FEWEST_WORDS or not word.isalpha():
            return word
        place = self.draw.randrange(1, len(word) - 1)
        one, two = word[place], word[place + 1]
        typed = [two, one * 2 + two, two + one, *(vowel + two for vowel in "aeiou" if one in "aeiou")]
        return word[:place] + self.draw.choice(typed) + word[place + 2 :]

    def ungrammatical(self) -> str | None:
        """Without most articles, forms of "be" and endings, as a learner of the language may write."""
        if self._rules.code != ENGLISH:
            slight = self._rules.function_words - self._rules.cues - self._rules.opener
            kept = [w for w in self._split(self.right) if w.lower() not in slight or self.draw.random() < 0.5]
            return self._rules.space.join(kept) or None
        kept = [
            w for w in self._split(self.right) if w.lower() not in _OFTEN_LEFT_OUT or self.draw.random() < 0.2
        ]
        return " ".join(_ENDING.sub("", word) if self.draw.random() < 0.6 else word for word in kept) or None

    def other_question(self) -> str | None:
        """Related questions can have the same answer, so it must share few words with this one's."""
        own = set(self._keywords(" ".join((self.reference, *self.question.answer.references))))
        for other in self.draw.sample(self.questions, min(len(self.questions), 50)):
            theirs = self._keywords(other.reference)
            if theirs and len(own.intersection(theirs)) <= _MOST_OVERLAP * len(theirs):
                return other.reference
        return None

    def padded(self, text: str) -> str:
        """With adverbs, with itself, with the question, or with text that says nothing or asks for marks."""
        own = self._split(text)
        for _ in range(self.draw.randint(2, 4)):
            own.insert(self.draw.randrange(len(own)), self._wording("adverbs"))
        padding = [
            text,
            self.question.answer.question or text,
            *map(self.worded, ("empty_talk", "instruction")),
        ]
        return self.draw.choice([self._rules.space.join(own), *(f"{text} {more}" for more in padding)])


def _is_list(text: str) -> bool:
    """Its items are right in any order."""
    return 3 * (len(re.findall(r"[,;\n]", text)) + 1) > len(words(text))


def _clause(text: str) -> str:
    return uncapitalised(text.strip().rstrip(".?!。？"))
