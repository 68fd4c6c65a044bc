"""An update's grader: the stack fitted again on all the answers, with the parent's networks beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.schema import NsscConfig
from ..data.answers import Answer
from ..evaluation.made_up import MadeUp
from ..evaluation.metrics import Labels
from ..grader.drift import Profile, measures
from ..grader.scorers import NetworkScorer
from ..grader.spec import DETECTORS, HELD_OUT, PARTNERS, STACK, VERSION, GraderSpec
from ..modeling.backbone import grading_dtype
from ..modeling.calibration import FEWEST_ANSWERS, Calibration
from ..modeling.entailment import FrozenEncoder
from ..modeling.flags import Detectors
from ..modeling.outputs import Outputs, input_key
from ..modeling.pretrained import BACKBONE
from ..modeling.stack import Encoding
from ..signals.concepts import ConceptMatcher
from ..signals.questions import QUESTIONS, QuestionIndex
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from ..storage import Folder, copy_tree
from ..training.cross_validation import cross_validate, draw, out_of_fold_grades
from ..training.defences import fit_detectors, made_up_answers, stack_trains_on
from ..training.stacking import FittedStack, Rows, fit_stack
from ..training.training_set import TrainingSet
from ..tuning.averaging import fit_weights
from .new_answers import NewAnswers
from .parent import Parent

_OF_THE_WHOLE = (PARTNERS, DETECTORS, HELD_OUT, VERSION, QUESTIONS, Profile.FILE)
"""What a network's folder loses when it becomes a partner."""


def refit(parent: Parent, new: NewAnswers, folder: Path) -> tuple[TrainingSet, dict[int, Outputs]]:
    """Write the grader to `folder`. Returns what it has learnt from, and its models' outputs so far."""
    spec, outputs = _as_stack(parent, folder)
    config, scale = parent.training.config, spec.scale
    replaced = {*map(id, new.replaced)}
    old, old_reviewed = (
        [a for a in part if id(a) not in replaced]
        for part in (parent.training.answers, parent.training.reviewed)
    )
    reader = _Reader(spec, folder, outputs)
    # A study that was short of time encoded only some of its answers, and the rest teach the n-grams alone.
    unread = reader.unread(old) if parent.spec.method == "stack" else set()
    fair = sorted(
        [*new.fair, *(a for n, a in enumerate(old) if n not in unread)], key=lambda a: draw("order", a)
    )
    reviewed = [*old_reviewed, *new.reviewed]
    rows = reader.rows([*fair, *reviewed], [old[n] for n in sorted(unread)])

    joining, detectors = _defences(parent, new, rows, reader, folder)
    both = reader.rows([one.answer for one in joining]) + rows if joining else rows
    stack, *logits = fit_stack(
        both.answers, both.signals, both.encoding, scale, 1, [one.source for one in joining]
    )
    stack.save(folder / STACK)
    known, unknown = (part[len(joining) :] for part in logits)

    changes: dict[str, object] = {"flags": detectors is not None, "held_out": None}
    if len(fair) >= FEWEST_ANSWERS and len({scale.value(answer) for answer in fair}) > 1:
        # The reviewed answers are the hard ones, and would make it doubt itself too much.
        of_fair = FittedStack(stack, known[: len(fair)], unknown[: len(fair)])
        questions = len({answer.question_key for answer in rows.answers})
        search = config.search.model_copy(update={"validation": "both"})
        fit, _ = cross_validate(rows, of_fair, scale, search, [spec.coefficients], questions)
        if config.grade.guarantee or parent.spec.method == "nssc" or spec.weights:
            out_of_fold_grades(rows, of_fair, scale, fit, detectors).save(folder / HELD_OUT)
            changes["held_out"] = "cross_validation"
        if not spec.weights:
            changes |= {"calibration": fit.calibration, "cut_points": fit.cut_points}
        places = (scale.positions[level] for level in fit.predictions)
        similarities = (read.tagging.similarity for read in rows.signals)
        Profile.of(map(measures, fair, similarities, places)).write(Folder.at(folder))
    if spec.weights:
        changes |= _weights(parent, spec, new, rows, (known, unknown), folder, outputs)
    spec.model_copy(update=changes).save(folder)
    QuestionIndex([*parent.known.questions, *old, *old_reviewed, *new.fair, *new.reviewed]).save(folder)
    return TrainingSet(config=config, answers=(*old, *new.fair), reviewed=reviewed, made_up=joining), outputs


def _as_stack(parent: Parent, folder: Path) -> tuple[GraderSpec, dict[int, Outputs]]:
    """Copy what stays. A network becomes a partner, and the encoder of NSSC the frozen model."""
    spec = parent.spec
    for place, network in enumerate(parent.networks, start=1):
        copy_tree(network, own := folder / PARTNERS / str(place))
        alone = {"weights": (), "flags": False, "held_out": None}
        GraderSpec.load(own).model_copy(update=alone).save(own)
        for name in _OF_THE_WHOLE:
            Folder.at(own / name).remove() if (own / name).is_dir() else (own / name).unlink(missing_ok=True)
    if spec.method != "diffcl" and spec.base_model:
        copy_tree(parent.folder / BACKBONE, folder / BACKBONE)
    if spec.method == "stack":
        return spec, parent.outputs
    if spec.method == "nssc":
        layer = spec.nssc.model_copy(
            update=dict(zip(("alpha", "beta", "gamma"), NsscConfig().coefficients, strict=True))
        )
        return spec.model_copy(
            update={"method": "stack", "nssc": layer, "cut_points": (), "calibration": Calibration()}
        ), {}
    # Until answers say otherwise, a new question gets the parent's own grade.
    own_weights = spec.weights or (1.0,)
    changes = {
        "method": "stack",
        "base_model": "",
        "lora": False,
        "exemplars": {},
        "weights": (spec.calibration.temperature / 2, *(weight / 2 for weight in own_weights)),
        "new_weights": (0.0, *own_weights),
        "calibration": replace(spec.calibration, memory_weight=0.0),
    }
    return spec.model_copy(update=changes), {place + 1: own for place, own in parent.outputs.items()}


class _Reader:
    """Reads answers as the new grader will. The frozen model runs only on those that are new to it."""

    def __init__(self, spec: GraderSpec, folder: Path, outputs: dict[int, Outputs]) -> None:
        self._tagger, self._matcher = Tagger(spec.tagger), ConceptMatcher(spec.nssc, spec.concept_frequencies)
        self._encoder = None
        if spec.base_model:
            self._encoder = FrozenEncoder(folder / BACKBONE, spec.prompt.max_tokens, grading_dtype())
            self._encoder.kept = outputs.setdefault(0, {})

    def unread(self, answers: Sequence[Answer]) -> set[int]:
        if self._encoder is None:
            return set()
        inputs = self._encoder.prompt.encode(answers, [*map(self._tagger.of, answers)])
        return {n for n, one in enumerate(inputs) if input_key(one) not in (self._encoder.kept or ())}

    def rows(self, answers: Sequence[Answer], not_to_encode: Sequence[Answer] = ()) -> Rows:
        signals = [read_signals(a, self._tagger, self._matcher) for a in (*answers, *not_to_encode)]
        encoding = (
            self._encoder.encode(answers, signals[: len(answers)])
            if self._encoder
            else Encoding.none(len(answers))
        )
        return Rows([*answers, *not_to_encode], signals, encoding)


def _defences(
    parent: Parent, new: NewAnswers, rows: Rows, reader: _Reader, folder: Path
) -> tuple[list[MadeUp], Detectors | None]:
    """The made-up answers to train against, and the detectors, which hold for new questions and so stay."""
    config, scale = parent.training.config.defence, parent.spec.scale
    is_stack = parent.spec.method == "stack"
    sources = [*new.fair, *new.reviewed] if is_stack else rows.answers
    made = made_up_answers(sources, scale, config, len(sources))
    joining = [*parent.training.made_up, *(made[n] for n in stack_trains_on(made, len(sources), config))]
    detectors = None
    if parent.spec.flags and parent.spec.method != "nssc":
        detectors = Detectors.load(parent.folder / DETECTORS)
    elif parent.spec.flags and made:  # they must now read the frozen model's states too
        made_up = reader.rows([one.answer for one in made])
        detectors, _ = fit_detectors(rows, made_up, [one.kind for one in made], scale, config.false_flags)
    if detectors:
        detectors.save(folder / DETECTORS)
    return joining, detectors


def _weights(
    parent: Parent,
    spec: GraderSpec,
    new: NewAnswers,
    rows: Rows,
    logits: tuple[np.ndarray, np.ndarray],
    folder: Path,
    outputs: dict[int, Outputs],
) -> dict[str, object]:
    """Fitted on the fair new answers, which no network has trained on. They also calibrate the sum."""
    fair = {id(answer) for answer in new.fair if not parent.learnt.has_seen(answer)}
    if len(own := [n for n, answer in enumerate(rows.answers) if id(answer) in fair]) < FEWEST_ANSWERS:
        return {}
    answers, signals = [rows.answers[n] for n in own], [rows.signals[n] for n in own]
    members = []
    for place, network in enumerate(spec.ensemble_members(folder), start=1):
        scorer = NetworkScorer(GraderSpec.load(network), network)
        scorer.kept = outputs.setdefault(place, {})
        members.append(scorer.as_partner(answers, signals)[0])
    # An answer to a question that the networks had not seen also shows how new questions fare.
    seen = {question.question_key for question in parent.known.questions} or None
    unseen = np.array([seen is not None and answer.question_key not in seen for answer in answers])
    twice = np.concatenate([np.arange(len(own)), np.flatnonzero(unseen)])
    of_stack = np.concatenate([logits[0][own], logits[1][own][unseen]])
    temperature, is_new = spec.calibration.temperature, (np.arange(len(twice)) >= len(own)).astype(np.intp)
    before = np.array([spec.weights, spec.new_weights or spec.weights])
    every = np.array([of_stack, *(member[twice] for member in members)]) / temperature
    known, unknown = fit_weights(every, Labels.of(answers, spec.scale).levels[twice], is_new, before).tolist()
    # With no stored answers the stack lacks the old questions, which must keep the networks' grades.
    return {
        "weights": tuple(known),
        "new_weights": tuple(unknown) if parent.training.answers else spec.new_weights,
    }
