"""Sentence embeddings, whose cosine is the similarity of NSSC as a grader of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import InputError
from ..signals.concepts import Frequencies
from .backbone import load_backbone, load_tokenizer
from .devices import best_device
from .vocabulary import Tokens, Vocabulary

_TOKENS_PER_PASS = 4096


class Embedder:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        self.tokenizer = load_tokenizer(folder)
        self.backbone = load_backbone(folder).to(best_device()).eval()
        self.vocabulary = Vocabulary.of(self.tokenizer, self.backbone.config)
        if self.vocabulary.causal:
            raise InputError(
                "model.name: NSSC on its own needs a sentence encoder, such as all-MiniLM-L6-v2."
            )
        self.opening, self.closing = self.vocabulary.special_tokens("a")
        limit = min(max_tokens, self.vocabulary.longest)
        self.room = limit - len(self.opening + self.closing)

    def frequencies(self, texts: Sequence[str]) -> Frequencies:
        tokens = self.vocabulary.tokenize(texts)
        return Frequencies.of([self.opening + tokens[text] + self.closing for text in texts])

    def compare(
        self, references: Sequence[str], answers: Sequence[str], frequencies: Frequencies
    ) -> tuple[NDArray[np.float64], list[bool]]:
        """Each pair's cosine, with tokens pooled by IDF, and whether either text was cut."""
        tokens = self.vocabulary.tokenize([*references, *answers])
        vectors: dict[str, NDArray[np.float64]] = {}
        waiting = sorted(tokens, key=lambda text: len(tokens[text]))
        while waiting:
            count = max(_TOKENS_PER_PASS // (min(len(tokens[waiting[-1]]), self.room) + 2), 1)
            texts = waiting[-count:]
            del waiting[-count:]
            rows = [self.opening + tokens[text][: self.room] + self.closing for text in texts]
            vectors.update(zip(texts, self._embed(rows, frequencies), strict=True))
        pairs = list(zip(references, answers, strict=True))
        return (
            np.array([vectors[reference] @ vectors[answer] for reference, answer in pairs]),
            [any(len(tokens[text]) > self.room for text in pair) for pair in pairs],
        )

    @torch.no_grad()
    def _embed(self, rows: Sequence[Tokens], frequencies: Frequencies) -> NDArray[np.float64]:
        def padded(values: list[list[float]] | list[list[int]], padding: int) -> torch.Tensor:
            tensors = [torch.tensor(row) for row in values]
            return torch.nn.utils.rnn.pad_sequence(tensors, True, padding).to(self.backbone.device)

        weights = padded([[frequencies.idf(token) for token in row] for row in rows], 0)
        tokens = padded([list(row) for row in rows], self.tokenizer.pad_token_id or 0)
        states = self.backbone(input_ids=tokens, attention_mask=(weights > 0).long()).last_hidden_state
        return (
            torch.nn.functional.normalize((states * weights[..., None]).sum(1).double(), dim=1).cpu().numpy()
        )
