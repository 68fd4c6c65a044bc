"""An update from end to end: refit, test beside the parent, and register."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config.loading import settings_of, with_overrides
from ..data.answers import Answer, fingerprint
from ..data.splits import TrainingData, shuffled
from ..environment import home
from ..errors import GradetuneError
from ..evaluation.comparison import paired
from ..evaluation.metrics import METRICS
from ..evaluation.predictions import Predictions, predictions_by
from ..evaluation.probes import probe_results
from ..evaluation.recorded_grades import RecordedGrades, probes_for
from ..evaluation.scores import per_split
from ..grader.grader import BaseGrader
from ..grader.spec import GraderSpec
from ..modeling.outputs import as_deployed
from ..registry.card import model_card
from ..registry.evidence import Evidence
from ..registry.kept import kept_folder
from ..registry.models import CHALLENGER, PARENT_TAG, STUDY_OF_UPDATE_TAG, register, study_of
from ..registry.packaging import code_version
from ..registry.store import client, every_page, reaching_mlflow, shown, tracking_uri
from ..registry.tracking import MlflowRun, Tracker
from ..signals.questions import QuestionIndex
from ..storage import Folder, scratch_folder
from ..training.training_set import TRAINING_SET, TrainingSet
from ..tuning.driver import storing
from ..tuning.experiment import new_identity
from ..tuning.scheduler import CLOSING_SECONDS
from .new_answers import NewAnswers
from .parent import Parent
from .refit import refit

log = logging.getLogger(__name__)
_TIMED = 64


def run_update(parent: Parent, new: NewAnswers, deadline: float | None) -> dict[str, Any]:
    """With a `deadline`, a `time.time()`, the networks are trained further too."""
    learnt = [*new.fair, *new.reviewed]
    if not parent.training.answers:
        log.warning(
            "The grader's own training answers are not stored, so the update can promise nothing for its old "
            "questions, and most of their answers will need review. `gradetune tune` on all the answers can."
        )
    test, before = _test_answers(parent, new)
    with storing(), scratch_folder(home()) as scratch:
        log.info("Fitting it again, with %d more answers.", len(learnt))
        (folder := scratch / "grader").mkdir()
        # The same probes as the parent's need no model to run again, and show what has changed.
        scale, earlier = parent.spec.scale, parent.evidence.record
        probes = earlier.probes or probes_for(test, learnt, scale)
        until = deadline and deadline - CLOSING_SECONDS
        training, outputs, networks = refit(parent, new, folder, until, len(test) + len(probes))
        if deadline and not networks:
            log.warning("--minutes trains a fine-tuned network further, and this grader has none.")
        log.info("Testing it on %d answers.", len(test))
        grader = BaseGrader(GraderSpec.load(folder), folder, outputs=(tested := as_deployed(outputs)))
        record = RecordedGrades.make(grader, test, learnt, probes)
        outputs = {name: outputs.get(name, {}) | own for name, own in tested.items()}
        record = record.model_copy(update={"seconds": len(test) * _seconds_each(folder, test)})
        graded = Predictions.of(test, record.test, scale)
        scores = per_split(graded)
        if training.config.gate.keep_answers is not False:
            training.store(Folder.at(scratch / TRAINING_SET), outputs)
        registered = _register(parent, grader.spec, training, test, record, scores, scratch)
    asked = {answer.question_key for answer in learnt}
    updated = np.array([answer.question_key in asked for answer in test], bool)
    old = {question.question_key for question in parent.known.questions} or asked
    groups = {"updated_questions": updated, "other_questions": ~updated}
    return registered | {
        "parent_version": int(parent.version.version),
        "answers": {"learnt": len(learnt), "reviewed": len(new.reviewed), "held_out": len(new.test)},
        "left_out": dict(new.left_out),
        "new_questions": len(asked - old),
        "networks": networks,
        "metrics": scores,
        "against_parent": {
            name: paired(before[rows], graded[rows]) for name, rows in groups.items() if rows.any()
        },
        **record.of_review(),
    }


def _seconds_each(folder: Path, test: Sequence[Answer]) -> float:
    """With no kept outputs, which would make it seem faster than it is."""
    grader, sample = BaseGrader.load(folder), shuffled(test)[:_TIMED]
    grader.grade(sample[:1])
    began = time.monotonic()
    grader.grade(sample)
    return (time.monotonic() - began) / max(len(sample), 1)


def _give_way_to_a_rival(parent: Parent, own: int) -> None:
    """The newest version is the challenger, and must not lack another update's answers unnoticed.

    MLflow has no lock. But of two updates at once, the one with the higher number always sees the other.
    """
    name, number, mlflow = parent.version.name, str(parent.version.version), client()
    versions = every_page(mlflow.search_model_versions, f"name = '{name}'")
    updates = {int(v.version): v.tags[PARENT_TAG] for v in versions if PARENT_TAG in v.tags}
    if rival := max((n for n in updates if parent.newest < n < own), default=None):
        mlflow.set_registered_model_alias(name, CHALLENGER, str(rival))
        if kept := kept_folder(mlflow.get_model_version(name, str(own)).tags):
            kept.remove()
        mlflow.delete_model_version(name, str(own))
        raise GradetuneError(
            f"Another update registered {name} version {rival} while this one ran, so this one is withdrawn: "
            f"it lacks that one's answers. Run it again on models:/{name}/{rival}."
        )
    if earlier := [n for n in updates if updates[n] == number and n < own]:
        log.warning(
            "Version %d is an update of version %s too, and this one lacks its answers. To have both, update "
            "that version instead.",
            max(earlier),
            number,
        )


def _test_answers(parent: Parent, new: NewAnswers) -> tuple[list[Answer], Predictions]:
    """The parent's, without those that are now trained on, and the new ones. With the parent's grades."""
    learnt = [*new.fair, *new.reviewed]
    is_learnt, asked = QuestionIndex.of(learnt).has_seen, {answer.question_key for answer in learnt}
    marks = dict(zip(parent.evidence.test, parent.evidence.record.test, strict=True))
    test = [*(answer for answer in parent.evidence.test if not is_learnt(answer)), *new.test]
    if unmarked := [answer for answer in test if answer not in marks]:
        marks |= zip(unmarked, predictions_by(parent.grader(), unmarked), strict=True)
    before = Predictions.of(test, [marks[answer] for answer in test], parent.spec.scale)
    is_seen = (a.split in ("test_uq", "test_ud") and a.question_key in asked for a in test)
    return [replace(a, split="test_ua") if seen else a for a, seen in zip(test, is_seen, strict=True)], before


def _register(
    parent: Parent,
    spec: GraderSpec,
    training: TrainingSet,
    test: Sequence[Answer],
    record: RecordedGrades,
    scores: Mapping[str, Mapping[str, Any]],
    scratch: Path,
) -> dict[str, Any]:
    name, identity, answers = parent.version.name, new_identity(), [*training.answers, *training.reviewed]
    config = with_overrides(training.config.model_copy(update={"nssc": spec.nssc}), {"method": spec.method})
    tags = {
        "tagger_version": spec.tagger_version,
        "data_fingerprint": fingerprint([*answers, *test]),
        "code_version": code_version(),
        "method": spec.method,
        "base_model": spec.lead.base_model,
        PARENT_TAG: str(parent.version.version),
    }
    others = [Path(one.base_model).name or one.kind for one in spec.members.values() if one is not spec.lead]
    if others:
        tags["averaged_with"] = "; ".join(others)
    evidence = Evidence.of(
        parent.learnt.having_seen(answers), test, record, scores, parent.evidence.max_fooled
    )
    probes = probe_results(record.probes, record.probe_marks, spec.scale)
    promises = [promise.text for promise in record.promises.values()]
    card = model_card(
        name, tags, config, TrainingData(spec.scale, answers, []), True, scores, probes, promises
    )
    metrics = {f"{split}.{m}": own[m] for split, own in scores.items() for m in METRICS if own[m] is not None}
    title = f"update of version {parent.version.version}"
    run = MlflowRun("update", title, "RUNNING", settings_of(config), tags, metrics=metrics)
    with reaching_mlflow("Nothing was registered. Run the update again."):
        tags = tags | {STUDY_OF_UPDATE_TAG: first} if (first := study_of(client(), parent.version)) else tags
        run_id = (tracker := Tracker(name, identity)).log(run)
        folders = Folder.at(scratch / "grader"), Folder.at(scratch / TRAINING_SET)
        version = register(
            name, f"{identity}/update", run_id, folders[0], tags, evidence, card, folders[1], config
        )
        tracker.log(run._replace(status="FINISHED"))
        _give_way_to_a_rival(parent, version)
    return {
        "name": name,
        "run_id": run_id,
        "model_uri": f"models:/{name}/{version}",
        "version": version,
        "tagger_version": spec.tagger_version,
        "tracking_uri": shown(tracking_uri()),
    }
