"""A grader: its members, one blend of their logits, and one decision."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import mul
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from ..config.data import ColumnsConfig
from ..config.schema import Config, DataConfig
from ..data.answers import Answer
from ..data.columns import to_answer
from ..data.scale import Scale
from ..errors import InputError
from ..members.base import Copy, MemberSpec
from ..members.features import require_columns
from ..members.nssc import NsscSpec
from ..modeling.arrays import reading
from ..modeling.batch import Batch
from ..modeling.calibration import probabilities
from ..modeling.outputs import Outputs
from ..signals.concepts import Frequencies
from ..signals.languages import is_foreign
from ..signals.nssc import even_cut_points
from ..signals.questions import QUESTIONS, QuestionIndex, Recognised
from ..signals.reading import SIGNAL_COLUMNS
from ..signals.tagger import Tagger
from ..storage import link_or_copy, scratch_folder
from ..training.records import Fit
from .blend import Blend
from .decision import DecisionRule
from .drift import Profile
from .precision import CHECKED, Rounding, Scores
from .reader import Reader, kept
from .reasons import reasons
from .review import Floats, least_certain
from .spec import DETECTORS, HELD_OUT, LEARNT, VERSION, GraderSpec

ANSWERS_AT_ONCE = 4096
GRADED_COLUMNS = {
    "predicted_grade": "string",
    "confidence": "double",
    "needs_review": "boolean",
    **SIGNAL_COLUMNS,
    "missed_concepts": "string",
    "reversed_concepts": "string",
    "truncated": "boolean",
    "flags": "string",
}


def graded_columns(scale: Scale, probabilities: bool = False, explain: bool = False) -> dict[str, str]:
    """The columns that grading on this scale adds, with their types."""
    more = [
        *["expected_grade"] * scale.numeric,
        *(f"probability_{name}" for name in scale.names if probabilities),
    ]
    return (
        GRADED_COLUMNS
        | dict.fromkeys(more, "double")
        | {"known_question": "boolean", "model_version": "string"}
        | dict.fromkeys(("reason", "similar_answers") * explain, "string")
    )


@dataclass(frozen=True)
class Graded:
    predicted_grade: str
    confidence: float | None
    """The calibrated probability of this grade. None for a grader that was never validated."""
    needs_review: bool
    """The grade is too uncertain, or the answer has a flag, was cut, or is unlike those of training."""
    similarity: float
    diff_tag: str
    coverage: float
    negation_consistency: float
    missed_concepts: str = ""
    """The reference's content words that the answer lacks, parted by commas."""
    reversed_concepts: str = ""
    """Those that just one of the answer and the reference negates."""
    truncated: bool = False
    """The answer or the reference lost tokens to the length limit."""
    flags: str = ""
    """Why the answer may be gaming the grader, parted by commas. A flag never changes the grade."""
    certainty: float | None = None
    """The probability that the grade is right within the tolerance. With none, it is the confidence.
    None where the grade must be reviewed whatever its probability."""
    expected_grade: float | None = None
    """On a scale of points, the mean of the points weighted by their probabilities."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """The calibrated probability of each grade of the scale. NSSC alone has none."""
    known_question: bool | None = None
    """Whether it was trained on other answers to this question. None if the grader did not record that."""
    model_version: str = field(default="", compare=False)
    """The registered version that gave the grade, as NAME/NUMBER. For any other grader, a hash of it."""
    position: float = 0.0
    """Of the grade on the scale, from 0 to 1."""
    reason: str = ""
    """With `explain`, a sentence on what decided the grade."""
    similar_answers: str = ""
    """With `explain`, a line for each of the nearest answers that people graded, where those are kept."""

    def columns(self, names: Iterable[str] = GRADED_COLUMNS) -> dict[str, Any]:
        """`names` are from `graded_columns`."""
        cells = vars(self) | {f"probability_{name}": p for name, p in self.probabilities.items()}
        return {name: cells.get(name) for name in names}


def with_review_share(graded: Sequence[Graded], share: float) -> list[Graded]:
    forced = [bool(one.flags) or one.truncated or one.certainty is None for one in graded]
    chosen = least_certain([one.certainty or 0 for one in graded], forced, share)
    return [replace(one, needs_review=review) for one, review in zip(graded, chosen, strict=True)]


class BaseGrader:
    """Needs neither Ray, DeepSpeed nor MLflow. `gradetune.Grader` adds loading from the registry."""

    def __init__(
        self,
        spec: GraderSpec,
        folder: Path | None,
        version: str | None = None,
        outputs: dict[str, Outputs] | None = None,
    ) -> None:
        """Given `outputs`, each member's model reads from and adds to those under its name."""
        self.spec, self._folder, root = spec, folder, folder or Path()
        with reading(root):
            self.members = {
                name: member.load(root / member.folder, kept(outputs, name))
                for name, member in spec.members.items()
            }
        self.reader = Reader(spec, root, outputs)
        self.decision = DecisionRule.load(spec, folder)
        self.known = QuestionIndex.load(folder, spec.tagger.languages)
        self._rounding, self._graded = Rounding(), 0
        self.version = version or version_of(spec, folder)

    @classmethod
    def load(cls, model: str | Path) -> Self:
        """The grader in a folder."""
        folder = Path(model).expanduser().resolve()
        return cls(GraderSpec.load(folder), folder)

    @classmethod
    def untrained(cls, config: Config, scale: Scale) -> Self:
        """NSSC with no training. See `untrained_spec`."""
        return cls(untrained_spec(config, scale), None)

    @property
    def scale(self) -> Scale:
        return self.spec.scale

    @property
    def tagger_version(self) -> str:
        return self.spec.tagger_version

    def grade(
        self,
        answers: Iterable[Answer | Mapping[str, Any]],
        target_accuracy: float | None = None,
        *,
        tolerance: float | None = None,
        review_share: float | None = None,
        explain: bool | None = None,
    ) -> list[Graded]:
        """Grade `Answer`s, or mappings, a DataFrame or a Dataset with the standard columns, in their order.

        The other arguments replace the grader's own `grade.*` settings, and change no grade.
        """
        given = self.read(answers)
        spec = self.spec.reviewing(target_accuracy, tolerance, review_share, explain)
        graded = self.grade_read(given, spec)
        share = spec.grade.review_share
        return graded if share is None else with_review_share(graded, share)

    def read(self, answers: Iterable[Answer | Mapping[str, Any]], noun: str = "Answer") -> list[Recognised]:
        """The first half of `grade`, which refuses whatever cannot be graded."""
        records = cast(Any, answers).to_dict("records") if hasattr(answers, "itertuples") else answers
        if isinstance(records, str | Mapping | Answer):
            raise InputError("Grader.grade takes a list of answers. For a file, use gradetune.grade.")
        # A grader that has stored its questions has their references too.
        columns = ColumnsConfig(reference_answer="" if self.known.questions else None)
        config, features = DataConfig(html=self.spec.html, columns=columns), self.spec.columns

        def read(record: Mapping[str, Any], origin: str) -> Answer:
            return to_answer(
                {**record, "features": {c: record[c] for c in features if c in record}}, origin, config
            )

        own = [a if isinstance(a, Answer) else read(a, f"{noun} {n}") for n, a in enumerate(records, start=1)]
        require_columns(own, features)
        given = [*map(self.known.recognise, own)]
        for one in given:
            self.scale.unit(one.answer)
        return given

    def grade_read(self, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        """The second half of `grade`, before any share to review is chosen."""
        parts = (given[start : start + ANSWERS_AT_ONCE] for start in range(0, len(given), ANSWERS_AT_ONCE))
        return [one for part in parts for one in self._grade(part, spec)]

    def _grade(self, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        # A share to review ranks the answers against each other, which any rounding could change.
        in_bf16 = self.reader.gains_from_bf16 and spec.grade.review_share is None
        self._graded += len(given)
        in_bf16 &= self._graded > 2 * CHECKED  # for fewer, the check would cost more than bf16 saves
        batch = self.reader.batch([one.answer for one in given], bf16=in_bf16)
        logits = {name: member.logits(batch) for name, member in self.members.items()}
        is_cut = np.any([np.broadcast_to(own.cut, len(batch)) for own in logits.values()], axis=0).tolist()
        known: list[bool | None] = [one.known for one in given]
        learnt = next(iter(self.members.values())).knows(batch.answers)
        is_known = np.array(known) if learnt is None else learnt
        if not self.known.questions and spec.concept_frequencies.texts:  # it was stored without its questions
            known = [None] * len(given) if learnt is None else learnt.tolist()
        scores = {name: own.values for name, own in logits.items()} | dict(self.decision.flag_scores(batch))
        if in_bf16:
            self._make_exact(spec, batch, scores, is_known)
        decided = self.decision.decide(spec, batch, scores, is_known)
        is_blind, why = [*map(self._is_unlike_training, given)], [""] * len(given)
        if spec.grade.explain:
            screens = any(member.READS_ENCODING for member in self.members.values())
            why = reasons(
                batch, decided, self.scale, partial(self._regraded, batch, scores, is_known), screens
            )
        return [
            Graded(
                predicted_grade=self.scale.name(one.level, answer),
                confidence=None if one.confidence is None else round(one.confidence, 4),
                needs_review=is_cut[row] or bool(one.flags) or one.is_doubtful or is_blind[row],
                **read.columns(),
                missed_concepts=", ".join(read.match.missed),
                reversed_concepts=", ".join(read.match.reversed),
                truncated=is_cut[row],
                flags=one.flags,
                certainty=None if is_blind[row] else one.certainty,
                expected_grade=self._expected(answer, one.probabilities),
                probabilities={
                    name: round(p, 4) for name, p in zip(self.scale.names, one.probabilities, strict=False)
                },
                known_question=known[row],
                model_version=self.version,
                position=self.scale.positions[one.level],
                reason=why[row],
            )
            for row, (answer, one, read) in enumerate(zip(batch.answers, decided, batch.signals, strict=True))
        ]

    def _regraded(
        self,
        batch: Batch,
        scores: Scores,
        is_known: NDArray[np.bool_],
        rows: list[int],
        changed: list[Answer],
        quick: bool,
    ) -> Floats:
        """See `Regrade`."""
        if quick:
            own = replace(self.reader.batch([], changed), encoding=batch.encoding.rows(rows))
        else:
            own = self.reader.batch(changed, bf16=self.reader.gains_from_bf16)
        logits = {
            name: member.logits(own).values if member.READS_ENCODING or not quick else scores[name][rows]
            for name, member in self.members.items()
        }
        return probabilities(
            self.spec.blend.logits(logits, is_known[rows]), self.spec.calibration.temperature
        )

    def _make_exact(
        self, spec: GraderSpec, batch: Batch, scores: Scores, is_known: NDArray[np.bool_]
    ) -> None:
        """Put fp32's scores in place of bf16's wherever the difference could matter."""
        is_exact, unchecked = np.zeros(len(batch), bool), max(CHECKED - self._rounding.answers, 0)
        rows = np.unique(np.linspace(0, len(batch) - 1, unchecked).astype(int)).tolist()
        while True:
            if rows:
                exact = self.reader.exactly(batch.only(rows))
                found = dict(self.decision.flag_scores(exact)) | {
                    name: member.logits(exact).values
                    for name, member in self.members.items()
                    if member.READS_ENCODING
                }
                self._rounding.measure({name: scores[name][rows] for name in found}, found)
                for name, own in found.items():
                    scores[name][rows] = own
                is_exact[rows] = True
            outcomes = partial(self.decision.outcomes, spec, batch, is_known=is_known)
            if not (
                rows := np.flatnonzero(self._rounding.could_change(scores, outcomes) & ~is_exact).tolist()
            ):
                return

    def _is_unlike_training(self, given: Recognised) -> bool:
        """No forecast covers a missing or changed reference, another language, or a guess at the points."""
        answer, scale = given.answer, self.scale
        has_own_maximum = answer.max_grade not in (None, scale.values[-1]) and not given.known
        return (
            given.changed
            or not (answer.references[0] or given.known)
            or (has_own_maximum and scale.numeric and not (scale.relative or scale.maximum))
            or is_foreign(answer, self.spec.tagger.languages, given.known)
        )

    def _expected(self, answer: Answer, chances: Sequence[float]) -> float | None:
        if not (self.scale.numeric and chances):
            return None
        points = sum(map(mul, chances, self.scale.values)) * self.scale.unit(answer)
        return round(min(points, answer.max_grade or points), 4)

    def save(self, folder: str | Path) -> Path:
        """Write a copy that needs nothing outside the new folder."""
        target = Path(folder).expanduser().resolve()
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{target} exists and is not empty. Give a new folder.")
        with scratch_folder(target.parent) as scratch:
            copy_grader(self.spec, self._folder, scratch / "grader", shutil.copyfile)
            (scratch / "grader").replace(target)
        return target


def copy_members(
    spec: GraderSpec, folder: Path | None, target: Path, copy: Copy = link_or_copy
) -> GraderSpec:
    """Each goes to a folder of its own under `target`. Returns the spec that finds them there."""
    members = {}
    for name, member in spec.members.items():
        members[name] = member.stored_in(f"members/{name}")
        member.copy_files((folder or Path()) / member.folder, target / members[name].folder, copy)
    return spec.model_copy(update={"members": members})


def copy_grader(spec: GraderSpec, folder: Path | None, target: Path, copy: Copy = link_or_copy) -> None:
    copy_members(spec, folder, target, copy).save(target)
    for name in (DETECTORS, HELD_OUT, LEARNT, QUESTIONS, Profile.FILE, VERSION):
        if folder and (folder / name).exists():
            copy(folder / name, target / name)


def version_of(spec: GraderSpec, folder: Path | None) -> str:
    """Settings for review, and where its files are, change no grade. So they are no part of the hash."""
    if folder and (folder / VERSION).exists():
        return (folder / VERSION).read_text(encoding="utf-8").strip()
    members = {name: member.stored_in(".") for name, member in spec.members.items()}
    described = spec.model_copy(update={"members": members}).model_dump_json(exclude={"grade", "format"})
    return f"{spec.method}-{hashlib.sha256(described.encode()).hexdigest()[:12]}"


def describe(
    config: Config,
    scale: Scale,
    members: dict[str, MemberSpec],
    blend: Blend,
    fit: Fit | None = None,
    frequencies: Frequencies | None = None,
) -> GraderSpec:
    """`config` is the lead's, and `fit` what validation chose for the blend."""
    # NSSC's layer moves a likeliest grade. Where a member's own score is NSSC's, it must not act twice.
    has_layer = fit and all(member.HAS_PROBABILITIES for member in members.values())
    layer = dict(
        zip(
            ("alpha", "beta", "gamma"),
            fit.coefficients if fit and has_layer else (1.0, 0.0, 0.0),
            strict=True,
        )
    )
    return GraderSpec(
        scale=scale,
        tagger=config.tagger,
        tagger_version=Tagger(config.tagger).version,
        nssc_algorithm=config.nssc.algorithm,
        nssc=config.nssc.model_copy(update=layer),
        concept_frequencies=frequencies or Frequencies(),
        members=members,
        blend=blend,
        grade=config.grade.model_copy(update={"explain": False}),
        html=config.data.html,
        **({"calibration": fit.calibration, "cut_points": fit.cut_points} if fit else {}),
    )


def untrained_spec(config: Config, scale: Scale) -> GraderSpec:
    """NSSC with no training, from a config of `method: nssc`. All concepts weigh the same.

    S is mapped linearly onto the scale, from 0 to the α + β that the reference itself scores.
    """
    if config.nssc.similarity == "weighted":
        raise InputError("nssc.similarity=weighted needs training data: use `gradetune train method=nssc`.")
    cut_points = even_cut_points(scale) * (config.nssc.alpha + config.nssc.beta or 1)
    member = NsscSpec.of(config, tuple(cut_points.tolist()), is_stored=False, revision=config.model.revision)
    return describe(config, scale, {member.kind: member}, Blend.of_one(member.kind))
