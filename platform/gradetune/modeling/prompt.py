"""The one path from text to tokens, for training, evaluation and serving."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..config.schema import PromptConfig
from ..data.answers import Answer
from ..errors import InputError
from ..signals.tagger import Tagging
from .exemplars import Exemplars, shown_with
from .vocabulary import Tokens, Vocabulary


def tag_token(level: int) -> int:
    """Tags are tokens outside the tokenizer's vocabulary, so no text that a student types makes one."""
    return -1 - level


@dataclass(frozen=True)
class Encoded:
    """`prefix` is the same for the answers to one question; `suffix` holds the answer and its tag."""

    prefix: Tokens
    suffix: Tokens
    cut: bool = False
    """The answer or the reference lost tokens to the length limit."""

    def __len__(self) -> int:
        return len(self.prefix) + len(self.suffix)


class Prompt:
    """A causal model reads `instruction question reference | answer tag closing`.

    An encoder reads `question reference | tag answer`, as its two segments.
    """

    def __init__(
        self, config: PromptConfig, vocabulary: Vocabulary, known: dict[str, Tokens] | None = None
    ) -> None:
        """`known` holds the texts that this tokenizer has read before, and gains the new ones."""
        self.config, self.vocabulary, self._known = config, vocabulary, known
        self.causal = vocabulary.causal
        self.limit = min(config.max_tokens, vocabulary.longest)
        self.between: Tokens = ()
        if self.causal and config.answer_first:
            raise InputError("prompt.answer_first: a causal model must read the answer last. Turn it off.")
        if self.causal:
            opening = config.instruction + config.question_label
            fixed = vocabulary.tokenize(
                [opening, config.reference_label, config.answer_label, config.closing]
            )
            self.opening = vocabulary.special_tokens("a")[0] + fixed[opening]
            self.between = fixed[config.reference_label]
            self.boundary, self.closing = fixed[config.answer_label], fixed[config.closing]
        else:
            self.opening, self.boundary, self.closing = vocabulary.special_tokens("a", "b")
        self.room = self.limit - len(self.opening + self.between + self.boundary + self.closing) - config.tag
        if self.room < 8:
            raise InputError(
                f"prompt.max_tokens: the prompt's own words leave {max(self.room, 0)} of {self.limit} tokens "
                "for the texts. Raise it, or shorten prompt.instruction."
            )

    def encode(
        self, answers: Sequence[Answer], taggings: Sequence[Tagging], exemplars: Exemplars | None = None
    ) -> list[Encoded]:
        """Each answer's tokens, which depend on no other of these answers."""
        texts = [self._texts(a, t, exemplars or {}) for a, t in zip(answers, taggings, strict=True)]
        tokens = {} if self._known is None else self._known
        tokens |= self.vocabulary.tokenize(text for own in texts for text in own if text not in tokens)
        return [
            self._assemble(tagging.level, *(tokens[text] for text in own))
            for own, tagging in zip(texts, taggings, strict=True)
        ]

    def _texts(self, answer: Answer, tagging: Tagging, exemplars: Exemplars) -> list[str]:
        """The question, the reference, the answer, and then whatever more the prefix may show."""
        config, main = self.config, (answer.question, tagging.reference, answer.student_answer)
        others = [text.strip() for text in answer.references if text != tagging.reference]
        shows_rubric = config.rubric and answer.rubric != tagging.reference
        return [
            *(f" {text}" if (text := given.strip()) else "" for given in main),
            *(f"\n{line}" for line in answer.rubric.splitlines() if shows_rubric),
            *(f"{config.reference_label} {text}" for text in others if config.references == "all"),
            *(
                f"{config.answer_label} {text.strip()}{config.closing} {grade}"
                for text, grade in shown_with(answer, exemplars)
            ),
        ]

    def _assemble(
        self, level: int, question: Tokens, reference: Tokens, answer: Tokens, *extras: Tokens
    ) -> Encoded:
        # The answer comes first, but a grade means nothing unless some of the reference is left.
        kept_answer = answer[: self.room - min(len(reference), self.room // 4)]
        kept_reference = reference[: self.room - len(kept_answer)]
        cut = kept_answer != answer or kept_reference != reference
        left, most = self.room - len(kept_answer) - len(kept_reference), self.config.max_question_tokens
        # What is asked usually stands last.
        kept_question = question[max(len(question) - (left if most is None else min(left, most)), 0) :]
        left -= len(kept_question)
        for extra in extras:
            if len(extra) <= left:
                kept_reference, left = kept_reference + extra, left - len(extra)
        tag = (tag_token(level),) if self.config.tag else ()
        first, second = kept_reference, kept_answer + tag if self.causal else tag + kept_answer
        if self.config.answer_first:
            first, second = second, first
        return Encoded(
            self.opening + kept_question + self.between + first + self.boundary, second + self.closing, cut
        )
