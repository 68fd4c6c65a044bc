"""A grader: tagger, prompt, network, NSSC and scale."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import mul
from pathlib import Path
from typing import Any, Self

from ..config.data import ColumnsConfig
from ..config.schema import Config, DataConfig
from ..data.answers import Answer
from ..data.columns import to_answer
from ..data.scale import Scale
from ..errors import InputError
from ..modeling.pretrained import ADAPTER, BACKBONE, HEAD, fetch, model_files
from ..signals.concepts import ConceptMatcher
from ..signals.nssc import even_cut_points
from ..signals.questions import QUESTIONS, QuestionIndex, Recognised
from ..signals.reading import SIGNAL_COLUMNS, read_signals
from ..signals.tagger import Tagger
from ..storage import scratch_folder
from .drift import Profile
from .review import least_certain
from .safeguards import Safeguards
from .spec import DETECTORS, HELD_OUT, MEMORY, STACK, VERSION, GraderSpec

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


def graded_columns(scale: Scale, probabilities: bool = False) -> dict[str, str]:
    """The columns that grading on this scale adds, with their types."""
    more = [
        *["expected_grade"] * scale.numeric,
        *(f"probability_{name}" for name in scale.names if probabilities),
    ]
    return (
        GRADED_COLUMNS
        | dict.fromkeys(more, "double")
        | {"known_question": "boolean", "model_version": "string"}
    )


@dataclass(frozen=True)
class Graded:
    predicted_grade: str
    confidence: float | None
    """The calibrated probability of this grade. None for a grader that was never validated."""
    needs_review: bool
    """The grade is too uncertain, or the answer has a flag, or it or the reference was cut."""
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
        self, spec: GraderSpec, folder: Path | None, backbone: Path, version: str | None = None
    ) -> None:
        from .scorers import NetworkScorer, NsscScorer, StackScorer

        self.spec, self._folder, self._backbone = spec, folder, backbone
        self._tagger = Tagger(spec.tagger)
        self._matcher = ConceptMatcher(spec.nssc, spec.concept_frequencies)
        trained = {"diffcl": NetworkScorer, "stack": StackScorer}.get(spec.method)
        self.scorer = trained(spec, folder) if trained and folder else NsscScorer(spec, backbone)
        self.safeguards = Safeguards.load(spec, folder)
        self.known = QuestionIndex.load(folder, spec.tagger.languages)
        self.version = version or version_of(spec, folder)

    @classmethod
    def load(cls, model: str | Path) -> Self:
        """The grader in a folder."""
        folder = Path(model).expanduser().resolve()
        return cls(GraderSpec.load(folder), folder, folder / BACKBONE)

    @classmethod
    def untrained(cls, config: Config, scale: Scale) -> Self:
        """NSSC with no training. See `untrained_spec`."""
        spec = untrained_spec(config, scale)
        return cls(spec, None, fetch(spec.base_model, config.model.revision))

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
    ) -> list[Graded]:
        """Grade `Answer`s, or mappings or a DataFrame with the standard columns, in their order.

        The other arguments replace the grader's own `grade.*` settings, and change only what needs review.
        """
        given = self.read(answers)
        spec = self.spec.reviewing(target_accuracy, tolerance, review_share)
        graded = self.grade_read(given, spec)
        share = spec.grade.review_share
        return graded if share is None else with_review_share(graded, share)

    def read(self, answers: Iterable[Answer | Mapping[str, Any]], noun: str = "Answer") -> list[Recognised]:
        """The first half of `grade`, which refuses whatever cannot be graded."""
        records = answers.to_dict("records") if hasattr(answers, "to_dict") else answers
        if isinstance(records, str | Mapping | Answer):
            raise InputError("Grader.grade takes a list of answers. For a file, use gradetune.grade.")
        # A grader that has stored its questions has their references too.
        columns = ColumnsConfig(reference_answer="" if self.known.questions else None)
        reading = DataConfig(html=self.spec.html, columns=columns)
        given = [
            self.known.recognise(a if isinstance(a, Answer) else to_answer(a, f"{noun} {n}", reading))
            for n, a in enumerate(records, start=1)
        ]
        for one in given:
            self.scale.unit(one.answer)
        return given

    def grade_read(self, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        """The second half of `grade`, before any share to review is chosen."""
        parts = (given[start : start + ANSWERS_AT_ONCE] for start in range(0, len(given), ANSWERS_AT_ONCE))
        return [one for part in parts for one in self._grade(part, spec)]

    def _known(self, given: Sequence[Recognised]) -> list[bool | None]:
        is_trained = self.spec.concept_frequencies.texts > 0
        if self.known.questions or not is_trained:
            return [one.known for one in given]
        known = self.scorer.knows([one.answer for one in given])
        return [None] * len(given) if known is None else known.tolist()

    def _grade(self, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        answers, known, positions = [one.answer for one in given], self._known(given), self.scale.positions
        # No promise covers a grade for which there was nothing, or something new, to compare the answer with.
        is_blind = [one.changed or not one.answer.references[0] for one in given]
        signals = [read_signals(answer, self._tagger, self._matcher) for answer in answers]
        encoding = self.scorer.encode(answers, signals)
        scored = self.scorer(answers, signals, encoding)
        flags = self.safeguards.flags(answers, signals, encoding, scored, spec.scale)
        certainty, is_doubtful = self.safeguards.doubts(answers, signals, scored, spec)
        return [
            Graded(
                predicted_grade=self.scale.name(one.level, answer),
                confidence=None if one.confidence is None else round(one.confidence, 4),
                needs_review=one.cut or bool(flags[row]) or is_doubtful[row] or is_blind[row],
                **read.columns(),
                missed_concepts=", ".join(read.match.missed),
                reversed_concepts=", ".join(read.match.reversed),
                truncated=one.cut,
                flags=flags[row],
                certainty=None if is_blind[row] else certainty[row],
                expected_grade=self._expected(answer, one.probabilities),
                probabilities={
                    name: round(p, 4) for name, p in zip(self.scale.names, one.probabilities, strict=False)
                },
                known_question=known[row],
                model_version=self.version,
                position=positions[one.level],
            )
            for row, (answer, one, read) in enumerate(zip(answers, scored, signals, strict=True))
        ]

    def _expected(self, answer: Answer, chances: Sequence[float]) -> float | None:
        if not (self.scale.numeric and chances):
            return None
        return round(sum(map(mul, chances, self.scale.values)) * self.scale.unit(answer), 4)

    def save(self, folder: str | Path) -> Path:
        """Write a copy that needs nothing outside the new folder."""
        target = Path(folder).expanduser().resolve()
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{target} exists and is not empty. Give a new folder.")
        with scratch_folder(target.parent) as scratch:
            partial = scratch / "grader"
            (partial / BACKBONE).mkdir(parents=True)
            for file in model_files(self._backbone):
                shutil.copyfile(file, partial / BACKBONE / file.name)
            if self._folder and self.spec.method != "nssc":
                learnt = STACK if self.spec.method == "stack" else HEAD
                shutil.copyfile(self._folder / learnt, partial / learnt)
                if self.spec.calibration.memory_weight:
                    shutil.copyfile(self._folder / MEMORY, partial / MEMORY)
                if (self._folder / ADAPTER).exists():
                    shutil.copytree(self._folder / ADAPTER, partial / ADAPTER)
                for own, copy in zip(*map(self.spec.ensemble_members, (self._folder, partial)), strict=True):
                    shutil.copytree(own, copy)
            for name, is_stored in ((DETECTORS, self.spec.flags), (HELD_OUT, self.spec.held_out)):
                if self._folder and is_stored:
                    shutil.copyfile(self._folder / name, partial / name)
            for name in (QUESTIONS, Profile.FILE, VERSION):
                if self._folder and (self._folder / name).exists():
                    shutil.copyfile(self._folder / name, partial / name)
            self.spec.save(partial)
            partial.replace(target)
        return target


def version_of(spec: GraderSpec, folder: Path | None) -> str:
    """Settings for review change no grade, so they are no part of the hash."""
    if folder and (folder / VERSION).exists():
        return (folder / VERSION).read_text(encoding="utf-8").strip()
    described = spec.model_dump_json(exclude={"grade", "format"})
    return f"{spec.method}-{hashlib.sha256(described.encode()).hexdigest()[:12]}"


def describe(config: Config, scale: Scale) -> GraderSpec:
    """The part of a grader's description that follows from its settings."""
    name = config.model.name or ""
    return GraderSpec(
        method=config.method,
        base_model=name,
        scale=scale,
        tagger=config.tagger,
        tagger_version=Tagger(config.tagger).version,
        nssc_algorithm=config.nssc.algorithm,
        nssc=config.nssc,
        prompt=config.prompt,
        lora=config.method == "diffcl" and config.model.lora,
        pooling=config.model.pooling,
        grade=config.grade,
        html=config.data.html,
    )


def untrained_spec(config: Config, scale: Scale) -> GraderSpec:
    """NSSC with no training, from a config of `method: nssc`. All concepts weigh the same.

    S is mapped linearly onto the scale, from 0 to the α + β that the reference itself scores.
    """
    if config.nssc.similarity == "weighted":
        raise InputError("nssc.similarity=weighted needs training data: use `gradetune train method=nssc`.")
    cut_points = even_cut_points(scale) * (config.nssc.alpha + config.nssc.beta or 1)
    return describe(config, scale).model_copy(
        update={"method": "nssc", "cut_points": tuple(cut_points.tolist())}
    )
