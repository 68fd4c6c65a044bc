"""grader.json: everything about a grader except its weights and tokenizer."""

import json
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from ..config.network import Pooling
from ..config.schema import GradeConfig, NsscConfig, PromptConfig, TaggerConfig
from ..data.scale import Scale
from ..errors import InputError, first_line
from ..records import Record
from ..signals import concepts, tagger
from ..storage import write_atomically
from .calibration import Calibration
from .exemplars import Exemplars

GRADER_FORMAT = 3
"""Version 2 adds averages, and 3 stacks and a network's cut points. A grader has the lowest that it needs."""
SPEC, HEAD, BACKBONE, ADAPTER = "grader.json", "head.safetensors", "backbone", "adapter"
MEMORY, STACK, PARTNERS = "memory.safetensors", "stack.safetensors", "partners"


class GraderSpec(Record):
    NEWEST_FORMAT: ClassVar[int] = GRADER_FORMAT
    method: Literal["diffcl", "nssc", "stack"]
    base_model: str
    scale: Scale
    tagger_algorithm: int = tagger.ALGORITHM
    tagger: TaggerConfig
    tagger_version: str
    nssc_algorithm: int = concepts.ALGORITHM
    nssc: NsscConfig
    concept_frequencies: concepts.Frequencies = concepts.Frequencies()
    prompt: PromptConfig
    shared_prefix: bool = False
    """For an encoder this is another function than full attention, so grading must use the same."""
    pooling: Pooling | None = None
    exemplars: Exemplars = Field(default={})
    lora: bool = False
    """The backbone is the pretrained one, and what it learnt is in the adapter."""
    weights: tuple[float, ...] = ()
    """In an average, the weight of its own logits and then of those of `partners/1`, 2 and so on."""
    new_weights: tuple[float, ...] = Field((), exclude_if=lambda weights: not weights)
    """In a stack with partners, what replaces `weights` for a question that it does not know."""
    token_frequencies: concepts.Frequencies = concepts.Frequencies()
    cut_points: tuple[float, ...] = ()
    """On NSSC's score, or for the other methods on the expected grade, as a place on 0..1."""
    calibration: Calibration = Calibration()
    grade: GradeConfig
    html: Literal["auto", "strip", "keep"] = "keep"
    """How the training texts' HTML was read, and so how that of answers to grade is."""

    def least_confidence(self, target_accuracy: float | None = None) -> float:
        """Answers below this need review, for the given accuracy or else the grader's own."""
        target = self.grade.target_accuracy if target_accuracy is None else target_accuracy
        if not 0 < target <= 1:
            raise InputError(f"target_accuracy is a share above 0 and up to 1, such as 0.9 (got {target}).")
        return self.calibration.least_confidence(target)

    @property
    def coefficients(self) -> tuple[float, float, float]:
        return self.nssc.coefficients

    def ensemble_members(self, folder: Path) -> list[Path]:
        """The folders of the graders that this one averages with. Each is a whole grader."""
        return [folder / PARTNERS / str(place) for place in range(1, len(self.weights))]

    def save(self, folder: Path) -> None:
        is_third = self.method == "stack" or (self.method == "diffcl" and self.cut_points)
        stored = self.model_copy(update={"format": 3 if is_third else 2 if self.weights else 1})
        content = stored.model_dump_json(indent=1, exclude={"grade": {"probabilities"}})
        write_atomically(folder / SPEC, content.encode())

    @classmethod
    def load(cls, folder: Path) -> "GraderSpec":
        """Refuses a grader whose tags or signals this release could not reproduce."""
        path = folder / SPEC
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{folder} is not a grader: cannot read {SPEC} ({first_line(error)})."
            ) from error
        for part, known in (("tagger", [tagger.ALGORITHM]), ("nssc", [*concepts.READINGS])):
            if stored.get(f"{part}_algorithm") not in known:
                raise InputError(
                    f"{path} needs {part} algorithm {stored.get(f'{part}_algorithm')}, and this gradetune "
                    f"knows {' and '.join(map(str, known))}. It would give other grades than it was tested "
                    "for. Upgrade gradetune."
                )
        spec = cls.parse(stored, str(path), "Restore it, or upgrade gradetune.")
        if tagger.Tagger(spec.tagger).version != spec.tagger_version:
            raise InputError(
                f"{path}: the tagger's settings are not those of its version {spec.tagger_version}, "
                "which the grader was trained with. Restore the file."
            )
        if spec.nssc.algorithm != spec.nssc_algorithm:
            raise InputError(
                f"{path}: nssc.algorithm is not the {spec.nssc_algorithm} that the grader was tested with. "
                "Restore the file."
            )
        return spec
