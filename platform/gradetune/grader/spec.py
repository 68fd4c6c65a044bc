"""grader.json: everything about a grader except its weights and tokenizer."""

import json
import math
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from ..config.network import Pooling
from ..config.schema import GradeConfig, NsscConfig, PromptConfig, TaggerConfig
from ..data.scale import Scale
from ..errors import InputError, first_line
from ..modeling.calibration import Calibration
from ..modeling.exemplars import Exemplars
from ..records import Record
from ..signals import concepts, tagger
from ..storage import write_atomically

GRADER_FORMAT = 3
"""Version 2 adds averages, and 3 stacks, cut points and safeguards. A grader has the lowest that it needs."""
SPEC = "grader.json"
MEMORY, STACK, PARTNERS = "memory.safetensors", "stack.safetensors", "partners"
DETECTORS, HELD_OUT = "detectors.safetensors", "held_out.safetensors"
VERSION = "version.txt"
"""NAME/NUMBER, once the grader is registered."""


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
    flags: bool = Field(False, exclude_if=lambda flags: not flags)
    """Whether it has detectors."""
    held_out: Literal["cross_validation", "validation"] | None = Field(None, exclude_if=lambda kind: not kind)
    """Where the grades behind its promise come from. Without them, `calibration` sets the threshold."""
    html: Literal["auto", "strip", "keep"] = "keep"
    """How the training texts' HTML was read, and so how that of answers to grade is."""

    def reviewing(
        self,
        target_accuracy: float | None = None,
        tolerance: float | None = None,
        review_share: float | None = None,
    ) -> "GraderSpec":
        """The same grader with other settings for review. Those that are None stay its own.

        A given share to review overrules a target, and a given target the grader's own share.
        """
        if target_accuracy is not None and not 0 < target_accuracy <= 1:
            raise InputError(
                f"target_accuracy is a share above 0 and up to 1, such as 0.9 (got {target_accuracy})."
            )
        if review_share is not None and not 0 <= review_share <= 1:
            raise InputError(f"review_share is a share from 0 to 1, such as 0.3 (got {review_share}).")
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise InputError(f"tolerance is a number of points or levels, 0 or more (got {tolerance}).")
        given = {"target_accuracy": target_accuracy, "tolerance": tolerance, "review_share": review_share}
        changes = {key: value for key, value in given.items() if value is not None}
        grade = self.grade.model_copy(update={"review_share": None} | changes if target_accuracy else changes)
        if grade.tolerance and self.method == "nssc":
            raise InputError(
                "tolerance needs each grade's probability, and NSSC alone has none. Leave it out."
            )
        if tolerance and not self.held_out and grade.review_share is None:
            raise InputError(
                "This grader keeps no held-out grades, so it can promise nothing within a tolerance. "
                "Give review_share too, or train it again."
            )
        return self.model_copy(update={"grade": grade})

    @property
    def coefficients(self) -> tuple[float, float, float]:
        return self.nssc.coefficients

    def ensemble_members(self, folder: Path) -> list[Path]:
        """The folders of the graders that this one averages with. Each is a whole grader."""
        return [folder / PARTNERS / str(place) for place in range(1, len(self.weights))]

    def save(self, folder: Path) -> None:
        reviews_anew = self.held_out or self.grade.tolerance or self.grade.review_share is not None
        has_cut_points = self.method == "diffcl" and self.cut_points
        is_third = self.method == "stack" or has_cut_points or self.flags or reviews_anew
        stored = self.model_copy(update={"format": 3 if is_third else 2 if self.weights else 1})
        left_out = {
            "probabilities",
            "wide",
            "guarantee",
            *(() if is_third else ("tolerance", "review_share")),
        }
        content = stored.model_dump_json(indent=1, exclude={"grade": left_out})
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
