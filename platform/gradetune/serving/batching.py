"""Which of the waiting requests are graded together."""

from typing import Generic, TypeVar

from .payload import Payload

Waiter = TypeVar("Waiter")
_LEAST_SHARE = 1 / 3
"""Of the waiting answers. Fewer would not be worth the fixed cost of a batch."""


class Waiting(Generic[Waiter]):
    """Requests by the question of their first answer, since a batch runs each question's prefix once.

    Questions take turns, so no request waits for ever.
    """

    def __init__(self, batch_answers: int) -> None:
        self._most, self._answers = batch_answers, 0
        self._by_question: dict[str, list[tuple[Payload, Waiter]]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_question)

    def add(self, payload: Payload, waiter: Waiter) -> None:
        self._by_question.setdefault(_question(payload), []).append((payload, waiter))
        self._answers += len(payload.records)

    def discard(self, payload: Payload, waiter: Waiter) -> None:
        """If it still waits."""
        own = self._by_question.get(question := _question(payload), [])
        for place in [n for n, (_, other) in enumerate(own) if other is waiter]:
            self._answers -= len(own.pop(place)[0].records)
        if not own:
            self._by_question.pop(question, None)

    def take(self) -> list[tuple[Payload, Waiter]]:
        """All requests of the next few questions. The others gather more answers meanwhile."""
        batch: list[tuple[Payload, Waiter]] = []
        count, enough = 0, min(max(_LEAST_SHARE * self._answers, 1), self._most)
        while self._by_question and count < enough:
            own = self._by_question.pop(question := next(iter(self._by_question)))
            while own and count < self._most:
                batch.append(own.pop(0))
                count += len(batch[-1][0].records)
            if own:
                self._by_question[question] = own
        self._answers -= count
        return batch


def _question(payload: Payload) -> str:
    first = payload.records[0] if payload.records else {}
    return repr([first.get(field) for field in ("question_id", "question", "reference_answer")])
