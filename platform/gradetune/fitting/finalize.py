"""From the exports of a study's selected trials to the grader that is registered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.loading import Settings, with_overrides
from ..data.answers import Answer
from ..data.splits import shuffled
from ..evaluation.made_up import MadeUp
from ..evaluation.predictions import Prediction, Predictions
from ..evaluation.recorded_grades import RecordedGrades
from ..evaluation.scores import per_split
from ..grader.blend import Blend
from ..grader.grader import BaseGrader, describe
from ..grader.reader import Reader
from ..grader.spec import GraderSpec, exported_member
from ..members import LEARNERS
from ..members.base import FitData, MemberSpec
from ..members.head import HeadLearner
from ..modeling.outputs import OUTPUTS, Outputs, load_outputs
from ..modeling.pretrained import BACKBONE, model_files
from ..signals.questions import QuestionIndex
from ..storage import Folder, link_or_copy
from ..training.cache import cached_matcher
from ..training.defences import fit_detectors, made_up_to_encode, stack_trains_on
from ..training.records import TEST_SCORES, Job, Selection, read_training_data
from ..training.training_set import TRAINING_SET, TrainingSet
from ..training.trial_data import pretrained_files
from .assembly import Predicted, assemble, out_of_fold, refit_members

_FRESH_FOLDS = 2
"""A seed that no trial has, so that the folds behind the promise have steered no choice."""


def finalize(
    jobs: Sequence[Job],
    selection: Selection,
    winner_folder: Folder,
    test: Sequence[Answer],
    refits: bool = False,
    elsewhere: Callable[[GraderSpec, Path, Sequence[Answer]], tuple[list[Prediction], float]] | None = None,
) -> None:
    """Make one grader of the jobs' exports, the lead's first. Load it as users will, and test it.

    With `refits`, members that fit quickly also learn the validation answers. The grades are recorded beside
    `grader/`, so that they are no part of the model that is served. The test may be graded `elsewhere`.
    """
    lead, target = (
        replace(jobs[0], config=with_overrides(jobs[0].config, own_settings(jobs))),
        winner_folder / "grader",
    )
    target.remove()
    with target.writing() as folder:
        spec, outputs = _collect([lead, *jobs[1:]], selection, folder)
        joining = _fit(lead, spec, folder, outputs, refits)
        # The outputs of training may be from bf16, and the test must be of the grader as it is served.
        grader = BaseGrader(GraderSpec.load(folder), folder, outputs=(tested := dict[str, Outputs]()))
        spread = elsewhere(grader.spec, folder, test) if elsewhere and test else None
        record = RecordedGrades.make(grader, test, lead.data().train, tested=spread)
    # What the feature store had took no time here, and would for a user.
    frozen = sum(job.trial().grading_seconds or 0 for job in jobs if LEARNERS[job.member].cross_validates)
    record.write(winner_folder, seconds=max(record.seconds, frozen * len(test)))
    if lead.config.gate.keep_answers is not False:
        answers = read_training_data(lead.study).merged().train
        both = {name: outputs.get(name, {}) | own for name, own in tested.items()}
        TrainingSet(config=lead.config, answers=answers, made_up=joining).store(
            winner_folder / TRAINING_SET, both
        )
    target.seal()
    winner_folder.write(TEST_SCORES, per_split(Predictions.of(test, record.test, grader.scale)))


def own_settings(jobs: Sequence[Job]) -> Settings:
    """DiffCL's settings of the first member that reads a tag. None if that is the lead, which has them."""
    tagged = next((job for job in jobs if LEARNERS[job.member].reads_tag), jobs[0])
    params = {} if tagged is jobs[0] else tagged.trial().params
    return {key: value for key, value in params.items() if key.startswith(HeadLearner.sections)}


def _collect(
    jobs: Sequence[Job], selection: Selection, folder: Path
) -> tuple[GraderSpec, dict[str, Outputs]]:
    """Copy the members' files. Returns the grader's description, and the outputs that the trials kept."""
    members, outputs = dict[str, MemberSpec](), dict[str, Outputs]()
    for job, number in zip(jobs, selection.trials, strict=True):
        best, name = job.trial().best, f"{job.member}-{number}"
        assert best is not None
        with job.export(best.epoch).reading() as export:
            members[name] = exported_member(export).stored_in(f"members/{name}")
            members[name].copy_files(export, own := folder / members[name].folder)
        if members[name].base_model:
            _add_pretrained_files(job, own / BACKBONE)
            members[name].prepare(own)
        if (job.folder / TRAINING_SET).names():
            with (job.folder / TRAINING_SET).reading() as path:
                outputs[name] = next(iter(load_outputs(path / OUTPUTS).values()), {})
    known = dict(zip(members, selection.weights or (1.0,), strict=True))
    blend = Blend(known=known, new=dict(zip(members, selection.new_weights or known.values(), strict=True)))
    config, data = jobs[0].config, jobs[0].data()
    frequencies = cached_matcher(config.nssc, data.train).frequencies
    return describe(config, data.scale, members, blend, selection.fit, frequencies), outputs


def _add_pretrained_files(job: Job, backbone: Path) -> None:
    """Those that its export lacks."""
    has_weights = any(backbone.glob("*.safetensors"))
    backbone.mkdir(exist_ok=True)
    with pretrained_files(job) as files:
        for file in model_files(files):
            if not (has_weights and (".safetensors" in file.name or file.name == "config.json")):
                link_or_copy(file, backbone / file.name)


def _fit(
    lead: Job, spec: GraderSpec, folder: Path, outputs: dict[str, Outputs], refits: bool
) -> list[MadeUp]:
    """Complete the grader, and return the made-up answers that its members were refitted against."""
    config, data, reader = lead.config, read_training_data(lead.study), Reader(spec, folder, outputs)
    cross_validates = LEARNERS[lead.member].cross_validates
    made = made_up_to_encode(data.train, data.scale, config.defence)
    encoded = {*map(id, reader.by_encoding([one.answer for one in made])[0])}
    made = [one for one in made if id(one.answer) in encoded]
    made_up = reader.batch([one.answer for one in made])
    real = reader.batch(*reader.by_encoding(shuffled((data.merged() if refits else data).train)))
    joining = stack_trains_on(made, real.encoded, config.defence) if cross_validates else []
    own = FitData(
        config, data.scale, real, made_up.only(joining), [made[n].source for n in joining], _FRESH_FOLDS
    )
    refitted, detectors = refit_members(spec, folder, own, outputs), None
    if made:
        detectors, _ = fit_detectors(
            real, made_up, [one.kind for one in made], data.scale, config.defence.false_flags
        )
    if cross_validates:
        learnt, predicted = real.answers, out_of_fold(spec, refitted, own, real.encoded)
    else:
        fit, is_new = lead.refit_of or lead.trial().best, np.array(data.unseen_question())
        assert fit is not None
        alone, validation = Blend.of_one(spec.blend.names[0]), reader.batch(data.validation)
        learnt, predicted = lead.data().train, Predicted("validation", alone, validation, is_new, fit)
    QuestionIndex(learnt).save(folder)
    assemble(spec, folder, learnt, predicted, detectors, config.grade.guarantee)
    return [made[n] for n in joining]
