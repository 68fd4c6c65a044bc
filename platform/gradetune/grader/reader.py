"""Reading answers as a grader does, for grading and for refitting its members."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..data.answers import Answer
from ..modeling.arrays import reading
from ..modeling.batch import Batch, Encoding
from ..modeling.outputs import Outputs, input_key
from ..signals.concepts import ConceptMatcher
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from .spec import GraderSpec


class Reader:
    def __init__(self, spec: GraderSpec, folder: Path, outputs: dict[str, Outputs] | None = None) -> None:
        """`outputs` are by member. The frozen model runs only on inputs that are not among them.

        A study or an update gives them, and then the feature store is used too. Plain grading stores nothing.
        """
        self._tagger, self._matcher = Tagger(spec.tagger), ConceptMatcher(spec.nssc, spec.concept_frequencies)
        with reading(folder):
            found = (
                one.encoder(folder / one.folder, kept(outputs, name)) for name, one in spec.members.items()
            )
            self.encoder = next(filter(None, found), None)

    @property
    def gains_from_bf16(self) -> bool:
        return bool(self.encoder and self.encoder.gains_from_bf16)

    def batch(
        self, answers: Sequence[Answer], not_to_encode: Sequence[Answer] = (), bf16: bool = False
    ) -> Batch:
        signals = [read_signals(answer, self._tagger, self._matcher) for answer in (*answers, *not_to_encode)]
        own = signals[: len(answers)]
        encoding = self.encoder.encode(answers, own, bf16) if self.encoder else Encoding.none(len(answers))
        return Batch([*answers, *not_to_encode], signals, encoding)

    def exactly(self, batch: Batch) -> Batch:
        """The same answers, encoded in fp32."""
        assert self.encoder
        return replace(batch, encoding=self.encoder.encode(batch.answers, batch.signals))

    def by_encoding(self, answers: Sequence[Answer]) -> tuple[list[Answer], list[Answer]]:
        """Those whose encoding is kept, and those that a study had no time for. With none kept, all count."""
        if not (self.encoder and self.encoder.kept):
            return list(answers), []
        inputs = self.encoder.prompt.encode(answers, [*map(self._tagger.of, answers)])
        is_kept = [input_key(one) in self.encoder.kept for one in inputs]
        pairs = list(zip(answers, is_kept, strict=True))
        return [a for a, own in pairs if own], [a for a, own in pairs if not own]


def kept(outputs: dict[str, Outputs] | None, member: str) -> Outputs | None:
    return None if outputs is None else outputs.setdefault(member, {})
