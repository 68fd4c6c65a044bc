"""Grading with any MODEL."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config, with_overrides
from ..config.network import MULTILINGUAL_ENCODER
from ..config.schema import Config, DataConfig
from ..data.answers import ENGLISH, Answer, Table
from ..data.formats.sheet import Row
from ..data.frames import Data
from ..data.language import Languages
from ..data.scale import SEMEVAL, Scale, infer_scale, named_by
from ..data.sources import TEXTS, Source, open_source
from ..errors import InputError
from ..grader.decision import DecisionRule
from ..grader.drift import Drift, Profile, measures
from ..grader.formats import SPEC
from ..grader.grader import (
    ANSWERS_AT_ONCE,
    BaseGrader,
    Graded,
    graded_columns,
    untrained_spec,
    with_review_share,
)
from ..grader.spec import GraderSpec
from ..modeling.pretrained import warn_if_unreadable
from ..registry.models import is_mlflow_uri, located
from ..registry.packaging import GRADER_PATH
from ..reviewing.similar import Precedents
from ..signals.languages import without_rules
from ..signals.questions import QuestionIndex, Recognised
from ..storage import Folder
from .frames import takes_frames
from .output import TABLES, Results, as_cell, check_output, collected, write_results
from .own_shape import in_own_shape

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)
UNTRAINED = "nssc"
_SAMPLED_ANSWERS = 5000
RowBatch = tuple[list[Row], list[Answer]]
_COUNTED = ("answers", "needs_review", "truncated", "flagged", "new_questions")
_REVIEW_KEYS = ("target_accuracy", "tolerance", "review_share", "explain")


class Grader(BaseGrader):
    """A grader of short answers, which stays in memory between calls.

    `Grader.load("models:/NAME@challenger").grade(answers)` returns one `Graded` for each answer.
    """

    _registered: str | None = None

    @classmethod
    def load(cls, model: str | Path) -> Self:
        """The grader that `model` names: an MLflow URI, a grader's or an MLflow model's folder, or `nssc`."""
        if model == UNTRAINED:
            return cls.untrained(parse_config({"method": "nssc"}), Scale.named(SEMEVAL[5]))
        folder, version = find_grader(model)
        grader = cls(GraderSpec.load(folder), folder, version)
        grader._registered = version
        return grader

    def grade_read(self, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        graded = super().grade_read(given, spec)
        return self._precedents.added([one.answer for one in given], graded) if spec.grade.explain else graded

    @cached_property
    def _precedents(self) -> Precedents:
        return Precedents.of(self._registered, self.known)


def find_grader(model: str | Path) -> tuple[Path, str | None]:
    """Its folder, and NAME/NUMBER if `model` names a registered version."""
    folder, version = located(str(model)) if is_mlflow_uri(str(model)) else (Path(model).expanduser(), None)
    if not folder.is_dir():
        raise InputError(
            f"{model}: there is no folder {folder}. MODEL is models:/NAME@ALIAS, models:/NAME/VERSION, "
            "a grader's folder, or nssc."
        )
    return (folder / GRADER_PATH if (folder / GRADER_PATH / SPEC).exists() else folder).resolve(), version


def keys_outside(sections: Sequence[str], settings: Overrides) -> list[str]:
    return [key for key in merge_settings(None, settings) if key.partition(".")[0] not in sections]


@dataclass(frozen=True)
class ModelRequest:
    """MODEL and the settings, resolved once and before any weights are loaded."""

    config: Config
    given: Mapping[str, Any]
    folder: Path | None = None
    stored: GraderSpec | None = None
    version: str | None = None

    @classmethod
    def of(cls, model: str | Path, config: ConfigSource, settings: Overrides, free: Sequence[str]) -> Self:
        given = merge_settings(config, settings)
        if model == UNTRAINED:
            return cls(parse_config(given | {"method": "nssc"}), given)
        resolved = parse_config(given)
        if fixed := keys_outside(free, settings):
            raise InputError(
                f"{', '.join(fixed)}: a trained grader keeps the settings that it was tested with. Only "
                f"{' and '.join(f'{section}.*' for section in free)} apply here; to change "
                "the rest, train a new one."
            )
        folder, version = find_grader(model)
        stored = GraderSpec.load(folder)
        own = {"data.html": given.get("data.html", stored.html), "data.features": stored.columns}
        resolved = with_overrides(resolved, own)
        return cls(resolved, given, folder, stored, version)

    @cached_property
    def _known(self) -> QuestionIndex:
        return QuestionIndex.load(self.folder)

    @property
    def reading(self) -> Config:
        """In a file to grade, a platform's zeros are placeholders unless the user says otherwise."""
        return with_overrides(self.config, {"data.zeros_are_grades": bool(self.config.data.zeros_are_grades)})

    @property
    def needs(self) -> Sequence[str]:
        """The columns that the data must have. A grader that stores its questions has their references."""
        return ("student_answer",) if self._known.questions else TEXTS

    def spec_for(
        self, answers: Iterable[Answer], scale: Scale | None = None, reviews: bool = True
    ) -> GraderSpec:
        """Reads all the answers, so that a bad one is refused before any is graded.

        Untrained NSSC takes `scale`, or else the data's. Only if it `reviews` do `grade.*` apply.
        """
        sample = list(islice(rest := iter(answers), _SAMPLED_ANSWERS))
        languages, config = Languages.of(sample, self.config.data.language).codes(), self.config
        if self.stored is None and languages != (ENGLISH,):
            name = self.given.get("model.name", MULTILINGUAL_ENCODER)
            config = with_overrides(config, {"tagger.languages": languages, "model.name": name})
        own = (self.stored or config).tagger.languages
        kinds = dict[Any, Answer]()
        for a in (self._known.recognise(answer, quietly=True).answer for answer in chain(sample, rest)):
            kinds.setdefault((a.max_grade, None if self.stored else (a.grade, a.ratings)), a)
        spec = self.stored or untrained_spec(
            config, scale or _untrained_scale([*kinds.values()], config.data)
        )
        for answer in kinds.values():
            spec.scale.unit(answer)
        backbone = spec.lead.backbone((self.folder or Path()) / spec.lead.folder)
        _warn_of_languages(languages, own)
        warn_if_unreadable(spec.lead.base_model, backbone, (answer.student_answer for answer in sample))
        review = {key: getattr(config.grade, key) for key in _REVIEW_KEYS if f"grade.{key}" in self.given}
        return spec.reviewing(**review) if reviews else spec


def _warn_of_languages(found: Sequence[str], own: Sequence[str]) -> None:
    if foreign := [code for code in found if code not in own]:
        log.warning(
            "Answers seem to be in the language %s, and the grader was trained on %s. An answer that is seen "
            "to be in another needs review.",
            ", ".join(foreign),
            ", ".join(own),
        )
    elif warning := without_rules(found):
        log.warning("%s", warning)


def _untrained_scale(answers: Sequence[Answer], config: DataConfig) -> Scale:
    """The scale that the user names, else that of the file's grades, else SemEval's five."""
    if scale := named_by(config):
        are_shares = scale.numeric and scale.values[-1] == 1 and any(a.max_grade for a in answers)
        return Scale.shares(scale.values, 0.0) if are_shares else scale
    if graded := [answer for answer in answers if answer.grade is not None]:
        return infer_scale(graded, config)
    if rivals := max((answer.grade_columns for answer in answers), key=len):
        scales = set()
        with suppress(InputError):
            scales = {
                infer_scale([replace(a, grade=r) for a in answers for r in a.ratings[n : n + 1] if r], config)
                for n in range(len(rivals))
            }
        if len(scales) == 1:
            return scales.pop()
        log.warning(
            "The columns %s show no common scale, so grades are SemEval's five. Choose with "
            "data.columns.grade=HEADER or data.levels.",
            " and ".join(rivals),
        )
    return Scale.named(SEMEVAL[5])


@contextmanager
def grading(
    model: str | Path,
    data: str | Path,
    output: str | Path | None,
    config: ConfigSource,
    settings: Overrides,
    cluster: bool = False,
) -> Iterator[tuple[Results, dict[str, Any]]]:
    """Rows that are graded as they are read, and a summary that is complete after the last row."""
    request = ModelRequest.of(model, config, settings, ["data", "grade", *["cluster"] * cluster])
    resolved = request.reading
    check_output(
        output, data, resolved.data.questions, suffixes=[".csv"] if resolved.grade.gradebook else TABLES
    )
    counts: dict[str, Any] = dict.fromkeys(_COUNTED, 0)
    with ExitStack() as stack:
        source = stack.enter_context(open_source(data, resolved.data, request.needs))
        if resolved.grade.wide and not source.export:
            raise InputError(
                f"--wide: {data} is not one learning platform's export with a row for each student. Leave it "
                "out, or name the platform with data.layout."
            )
        spec, folder, version = request.spec_for(source.answers()), request.folder, request.version
        if resolved.grade.gradebook:
            from .gradebook import gradebook_of

            yield gradebook_of(source, resolved, spec, version, cache(partial(Grader, spec, folder, version)))
            return
        if resolved.grade.probabilities and not spec.has_probabilities:
            raise InputError("--probabilities: NSSC alone gives none. Leave it out, or use another grader.")
        columns = graded_columns(spec.scale, resolved.grade.probabilities, spec.grade.explain)
        _warn_of_review(spec, folder)
        if cluster:
            from ..cluster.bulk import grading_on_cluster

            workers = resolved.cluster.workers if "cluster.workers" in request.given else None
            batches = (answers for _, answers in _batches(source))
            graded = stack.enter_context(
                grading_on_cluster(spec, folder, version, batches, resolved.cluster, workers, counts)
            )
            pairs: Iterable[Any] = zip(_batches(source), graded, strict=True)
        else:
            loaded = BaseGrader(spec, folder, version)
            pairs = ((batch, loaded.grade(batch[1])) for batch in _batches(source))
        if spec.grade.review_share is not None:
            pairs = _with_one_share(source, (graded for _, graded in pairs), spec.grade.review_share)
        if spec.grade.explain:
            kept = Precedents.of(version, QuestionIndex.load(folder, spec.tagger.languages))
            pairs = ((batch, kept.added(batch[1], graded)) for batch, graded in pairs)
        profile = Profile.read(Folder.at(folder)) if folder else None
        rows = _rows(pairs, spec.scale, columns, Drift(profile) if profile else None, counts)
        results = Results.of(source, columns, rows, resolved)
        if source.export and resolved.grade.wide:
            results = in_own_shape(source.export, results, columns, spec.scale)
        elif source.export:
            log.info("This gives a row for each answer. --wide gives the export back in its own shape.")
        yield results, counts


def _warn_of_review(spec: GraderSpec, folder: Path | None) -> None:
    promises = DecisionRule.load(spec, folder).promises(spec)
    for kind, promise in promises.items():
        log.log(logging.INFO if promise.skipped else logging.WARNING, "%s", promise.in_words(kind, spec))
    if promises or spec.grade.review_share is not None or not spec.calibration.accuracy_above:
        return
    if spec.calibration.least_confidence(spec.grade.target_accuracy) > 1:
        log.warning(
            "Validation never reached the target accuracy, so every answer needs "
            "review. Lower grade.target_accuracy."
        )


def _with_one_share(
    source: Source, batches: Iterable[list[Graded]], share: float
) -> Iterator[tuple[RowBatch, list[Graded]]]:
    """The least certain of the whole file, so all its grades are held until the last is known."""
    graded = iter(with_review_share([one for batch in batches for one in batch], share))
    for batch in _batches(source):
        yield batch, list(islice(graded, len(batch[0])))


def _batches(source: Source) -> Iterator[RowBatch]:
    """The same batches here and on a cluster, since rounding depends on what is computed together."""
    rows = source.rows()
    while batch := list(islice(rows, ANSWERS_AT_ONCE)):
        yield [row for row, _ in batch], [answer for _, answer in batch]


def _rows(
    batches: Iterable[tuple[RowBatch, list[Graded]]],
    scale: Scale,
    columns: Iterable[str],
    drift: Drift | None,
    counts: dict[str, Any],
) -> Iterator[Row]:
    for (rows, answers), graded in batches:
        _summarise(answers, graded, drift, counts)
        for row, one in zip(rows, graded, strict=True):
            name, *rest = one.columns(columns).values()
            yield (*row, as_cell(name, scale), *rest)
        if len(rows) == ANSWERS_AT_ONCE:
            log.info("Graded %d answers.", counts["answers"])


def _summarise(
    answers: Sequence[Answer], graded: Sequence[Graded], drift: Drift | None, counts: dict[str, Any]
) -> None:
    for answer, one in zip(answers, graded, strict=True):
        counts["answers"] += 1
        counts["needs_review"] += one.needs_review
        counts["truncated"] += one.truncated
        counts["flagged"] += bool(one.flags)
        counts["new_questions"] += one.known_question is False
        if drift:
            drift.add(measures(answer, one.similarity, one.position))
    counts |= {"model_version": graded[0].model_version, "drift": drift.found() if drift else None}


@takes_frames
def grade(
    model: str | Path,
    data: Data,
    output: str | Path | None = None,
    *,
    config: ConfigSource = None,
    settings: Overrides = None,
) -> "Table | DataFrame":
    """Grade `data` with `model`, which is anything that `Grader.load` takes.

    Returns the input's rows, each with its grade, confidence, `needs_review` and the signals of `tag`.
    They are also written to the file `output`, if one is given.
    """
    return collected(grading(model, data, output, config, settings), output)


@takes_frames
def grade_file(
    model: str | Path,
    data: Data,
    output: str | Path,
    *,
    config: ConfigSource = None,
    settings: Overrides = None,
    cluster: bool = False,
) -> dict[str, Any]:
    """Like `grade`, but streams the rows to `output`, on Ray's workers if `cluster` is true.

    Returns the counts `answers`, `needs_review`, `truncated`, `flagged` and `new_questions`, with
    `model_version`, any `drift` from the validation answers, `columns` and `output`.
    """
    with grading(model, data, output, config, settings, cluster) as (results, counts):
        write_results(results, output)
    return {**counts, "columns": list(results.columns), "output": str(output)}
