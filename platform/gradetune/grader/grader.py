"""A grader: tagger, prompt, network, NSSC and scale."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import mul
from pathlib import Path
from typing import Any, Self

from ..config.schema import Config, DataConfig
from ..data.answers import Answer
from ..data.columns import to_answer
from ..data.scale import Scale
from ..errors import InputError
from ..signals.concepts import ConceptMatcher
from ..signals.nssc import even_cut_points
from ..signals.reading import SIGNAL_COLUMNS, read_signals
from ..signals.tagger import Tagger
from ..storage import scratch_folder
from .pretrained import fetch, model_files
from .spec import ADAPTER, BACKBONE, HEAD, MEMORY, STACK, GraderSpec

ANSWERS_AT_ONCE = 4096
GRADED_COLUMNS = {
    "predicted_grade": "string",
    "confidence": "double",
    "needs_review": "boolean",
    **SIGNAL_COLUMNS,
    "missed_concepts": "string",
    "reversed_concepts": "string",
    "truncated": "boolean",
}


def graded_columns(scale: Scale, probabilities: bool = False) -> dict[str, str]:
    """The columns that grading on this scale adds, with their types."""
    more = [
        *["expected_grade"] * scale.numeric,
        *(f"probability_{name}" for name in scale.names if probabilities),
    ]
    return GRADED_COLUMNS | dict.fromkeys(more, "double")


@dataclass(frozen=True)
class Graded:
    predicted_grade: str
    confidence: float | None
    """The calibrated probability of this grade. None for a grader that was never validated."""
    needs_review: bool
    """The confidence is too low for the target accuracy, or the answer or reference was cut."""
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
    expected_grade: float | None = None
    """On a scale of points, the mean of the points weighted by their probabilities."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """The calibrated probability of each grade of the scale. NSSC alone has none."""

    def columns(self, names: Iterable[str] = GRADED_COLUMNS) -> dict[str, Any]:
        """`names` are from `graded_columns`."""
        cells = vars(self) | {f"probability_{name}": p for name, p in self.probabilities.items()}
        return {name: cells.get(name) for name in names}


class BaseGrader:
    """Needs neither Ray, DeepSpeed nor MLflow. `gradetune.Grader` adds loading from the registry."""

    def __init__(self, spec: GraderSpec, folder: Path | None, backbone: Path) -> None:
        from .scorers import NetworkScorer, NsscScorer, StackScorer

        self.spec, self._folder, self._backbone = spec, folder, backbone
        self._tagger = Tagger(spec.tagger)
        self._matcher = ConceptMatcher(spec.nssc, spec.concept_frequencies)
        trained = {"diffcl": NetworkScorer, "stack": StackScorer}.get(spec.method)
        self.scorer = trained(spec, folder) if trained and folder else NsscScorer(spec, backbone)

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
        self, answers: Iterable[Answer | Mapping[str, Any]], target_accuracy: float | None = None
    ) -> list[Graded]:
        """Grade `Answer`s, or mappings or a DataFrame with the standard columns, in their order."""
        records = answers.to_dict("records") if hasattr(answers, "to_dict") else answers
        if isinstance(records, str | Mapping | Answer):
            raise InputError("Grader.grade takes a list of answers. For a file, use gradetune.grade.")
        reading = DataConfig(html=self.spec.html)
        given = [
            a if isinstance(a, Answer) else to_answer(a, f"Answer {n}", reading)
            for n, a in enumerate(records, start=1)
        ]
        least = self.spec.least_confidence(target_accuracy)
        graded: list[Graded] = []
        for start in range(0, len(given), ANSWERS_AT_ONCE):
            part = given[start : start + ANSWERS_AT_ONCE]
            signals = [read_signals(answer, self._tagger, self._matcher) for answer in part]
            graded += [
                Graded(
                    predicted_grade=self.scale.name(level, answer),
                    confidence=None if confidence is None else round(confidence, 4),
                    needs_review=cut or confidence is None or confidence < least,
                    **read.columns(),
                    missed_concepts=", ".join(read.match.missed),
                    reversed_concepts=", ".join(read.match.reversed),
                    truncated=cut,
                    expected_grade=self._expected(answer, chances),
                    probabilities={
                        name: round(p, 4) for name, p in zip(self.scale.names, chances, strict=False)
                    },
                )
                for answer, (level, confidence, cut, chances), read in zip(
                    part, self.scorer(part, signals), signals, strict=True
                )
            ]
        return graded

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
            self.spec.save(partial)
            partial.replace(target)
        return target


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
