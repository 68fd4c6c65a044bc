"""A model's tokenizer, and how much it can read. A stored one loads without transformers."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizers import Tokenizer

from ..records import Record
from ..storage import Folder
from .pretrained import UNKNOWN

Tokens = tuple[int, ...]


class _Stored(Record):
    FILE: ClassVar[str] = "gradetune-vocabulary.json"
    tokenizer: str
    """As transformers has built it, which is not always what the model's tokenizer.json says."""
    causal: bool
    longest: int


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    causal: bool
    longest: int
    """The most tokens that the model reads."""

    def __post_init__(self) -> None:
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    @classmethod
    def of(cls, tokenizer: Any, architecture: Any) -> Self:
        """From transformers' tokenizer and config."""
        from .backbone import is_causal, longest_input

        return cls(
            tokenizer.backend_tokenizer, is_causal(architecture), longest_input(architecture, tokenizer)
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        if stored := _Stored.read(Folder.at(folder)):
            try:
                return cls(Tokenizer.from_str(stored.tokenizer), stored.causal, stored.longest)
            except Exception as error:  # the library has no class of its own for it
                raise ValueError(f"{_Stored.FILE} is damaged") from error
        from .backbone import load_architecture, load_tokenizer

        return cls.of(load_tokenizer(folder), load_architecture(folder))

    def save(self, folder: Path) -> None:
        _Stored(tokenizer=self.tokenizer.to_str(), causal=self.causal, longest=self.longest).write(
            Folder.at(folder)
        )

    def tokenize(self, texts: Iterable[str]) -> dict[str, Tokens]:
        """Each distinct text's tokens. Text that looks like a control token stays text."""

        def plainly(parts: list[str]) -> list[list[int]]:
            # Half of a surrogate pair, which JSON can carry, is an error to the tokenizer.
            whole = [part.encode(errors="replace").decode() for part in parts]
            self.tokenizer.encode_special_tokens = True  # transformers resets it whenever it is called
            return [one.ids for one in self.tokenizer.encode_batch(whole, add_special_tokens=False)]

        encoded = plainly(distinct := list(dict.fromkeys(texts)))
        # That misses markers that are not flagged as special, such as Qwen3's `<think>`, and those that a
        # SentencePiece vocabulary lists among its words.
        used = {token for tokens in encoded for token in tokens}
        spelt = {
            token: [piece for half in plainly([marker.content[0], marker.content[1:]]) for piece in half]
            for token, marker in self.tokenizer.get_added_tokens_decoder().items()
            if token in used and marker.content.startswith(("<", "[")) and marker.content not in UNKNOWN
        }
        return {
            text: tuple(piece for token in tokens for piece in spelt.get(token, (token,)))
            for text, tokens in zip(distinct, encoded, strict=True)
        }

    def special_tokens(self, *texts: str) -> list[Tokens]:
        """The tokens that the tokenizer puts before, between and after one or two texts."""
        encoded = self.tokenizer.encode(texts[0], texts[1] if texts[1:] else None)
        slots: list[list[int]] = [[] for _ in range(len(texts) + 1)]
        slot = 0
        for token, text_number in zip(encoded.ids, encoded.sequence_ids, strict=True):
            if text_number is None:
                slots[slot].append(token)
            else:
                slot = text_number + 1
        return [tuple(tokens) for tokens in slots]
