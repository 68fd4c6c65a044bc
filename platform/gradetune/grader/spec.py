"""grader.json: everything about a grader except its weights and tokenizer."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import SerializeAsAny, field_validator

from ..config.schema import GradeConfig, NsscConfig, TaggerConfig
from ..data.scale import Scale
from ..errors import InputError
from ..members import LEARNERS
from ..members.base import MemberSpec
from ..modeling.calibration import Calibration
from ..records import Record
from ..signals import concepts, tagger
from ..storage import write_atomically
from .blend import Blend
from .formats import FORMAT, SPEC, read_export, read_grader

DETECTORS, HELD_OUT, LEARNT = "detectors.safetensors", "held_out.safetensors", "learnt.safetensors"
VERSION = "version.txt"
"""NAME/NUMBER, once the grader is registered."""


def _member(fields: Any) -> Any:
    if not isinstance(fields, Mapping):
        return fields
    if fields.get("kind") not in LEARNERS:
        raise ValueError("no such kind of member")
    return LEARNERS[fields["kind"]].spec.model_validate(fields)


def exported_member(folder: Path) -> MemberSpec:
    member: MemberSpec = _member(read_export(folder, MemberSpec.FILE))
    return member


class GraderSpec(Record):
    NEWEST_FORMAT: ClassVar[int] = FORMAT
    format: int = FORMAT
    scale: Scale
    tagger_algorithm: int = tagger.ALGORITHM
    tagger: TaggerConfig
    tagger_version: str
    nssc_algorithm: int = concepts.ALGORITHM
    nssc: NsscConfig
    """Its coefficients are those of the layer over the blend."""
    concept_frequencies: concepts.Frequencies = concepts.Frequencies()
    members: dict[str, SerializeAsAny[MemberSpec]]
    """By name. The lead comes first."""
    blend: Blend
    cut_points: tuple[float, ...] = ()
    """On the expected grade, as a place on 0..1."""
    calibration: Calibration = Calibration()
    grade: GradeConfig
    flags: bool = False
    """Whether it has detectors."""
    recalls: bool = False
    """Whether it gives an answer that it learnt the grade that people gave."""
    held_out: Literal["cross_validation", "validation"] | None = None
    """Where the grades behind its promise come from. Without them, `calibration` sets the threshold."""
    promised: Blend | None = None
    """The members that gave those grades."""
    html: Literal["auto", "strip", "keep"] = "keep"
    """How the training texts' HTML was read, and so how that of answers to grade is."""

    @field_validator("members", mode="before")
    @classmethod
    def _by_kind(cls, members: Any) -> Any:
        return {name: _member(one) for name, one in members.items()} if isinstance(members, dict) else members

    @property
    def lead(self) -> MemberSpec:
        return next(iter(self.members.values()))

    @property
    def method(self) -> str:
        return LEARNERS[self.lead.kind].method or self.lead.kind

    @property
    def has_probabilities(self) -> bool:
        return all(member.HAS_PROBABILITIES for member in self.members.values())

    @property
    def columns(self) -> tuple[str, ...]:
        """Of `data.features`, which each answer must have."""
        return tuple(column for member in self.members.values() for column in member.columns)

    def reviewing(
        self,
        target_accuracy: float | None = None,
        tolerance: float | None = None,
        review_share: float | None = None,
        explain: bool | None = None,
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
        given = {
            "target_accuracy": target_accuracy,
            "tolerance": tolerance,
            "review_share": review_share,
            "explain": explain,
        }
        changes = {key: value for key, value in given.items() if value is not None}
        grade = self.grade.model_copy(update={"review_share": None} | changes if target_accuracy else changes)
        if grade.tolerance and not self.has_probabilities:
            raise InputError(
                "tolerance needs each grade's probability, and NSSC alone has none. Leave it out."
            )
        if tolerance and not self.held_out and grade.review_share is None:
            raise InputError(
                "This grader keeps no held-out grades, so it can promise nothing within a tolerance. "
                "Give review_share too, or train it again."
            )
        return self.model_copy(update={"grade": grade})

    def save(self, folder: Path) -> None:
        write_atomically(folder / SPEC, self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, folder: Path) -> "GraderSpec":
        """Refuses a grader whose tags or signals this release could not reproduce."""
        path, stored = folder / SPEC, read_grader(folder)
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
