"""From a trial's export to the grader that is registered."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..data.answers import Answer
from ..evaluation.predictions import Predictions
from ..evaluation.recorded_grades import RecordedGrades
from ..evaluation.scores import per_split
from ..grader.drift import Profile, measures
from ..grader.grader import BaseGrader
from ..grader.spec import GraderSpec
from ..modeling.outputs import OUTPUTS, Outputs, load_outputs
from ..modeling.pretrained import BACKBONE, model_files
from ..signals.questions import QuestionIndex
from ..signals.tagger import Tagger
from ..storage import Folder, copy_tree, link_or_copy
from .features import pretrained_files
from .records import TEST_SCORES, Average, Fit, Job, read_training_data
from .safeguards_fit import add_safeguards
from .training_set import TRAINING_SET, TrainingSet


def finalize(
    job: Job,
    epoch: int,
    winner_folder: Folder,
    test: list[Answer],
    average: Average | None = None,
    ensemble_members: Sequence[Job] = (),
) -> None:
    """Make the export a whole grader, load it as users will, and test it.

    Its grades are recorded beside `grader/`, so that they are no part of the model that is served.
    """
    target = winner_folder / "grader"
    target.remove()
    with target.writing() as folder:
        _complete(job, epoch, folder)
        if job.config.method != "stack":  # a stack's trial adds its own, while it has the encodings
            fit = job.refit_of or job.trial().best
            assert fit is not None
            add_safeguards(job, fit, folder)
        if average and ensemble_members:
            spec = _averaged(GraderSpec.load(folder), average)
            spec.save(folder)
            for member, own in zip(ensemble_members, spec.ensemble_members(folder), strict=True):
                best = member.trial().best
                assert best is not None
                _complete(member, best.epoch, own)
        refits_itself = job.config.method == "stack" and job.config.search.stack and job.config.search.refit
        trained_on = (job.data().merged() if refits_itself else job.data()).train
        QuestionIndex(trained_on).save(folder)
        _profile(job, average.fit if average else job.refit_of or job.trial().best).write(Folder.at(folder))
        grader, of_trial = BaseGrader.load(folder), TrainingSet.read(job.folder / TRAINING_SET)
        outputs, tested = dict[int, Outputs](), dict[int, Outputs]()
        if of_trial:
            with (job.folder / TRAINING_SET).reading() as path:
                outputs = load_outputs(path / OUTPUTS)
        # Those of training may be from bf16, and the test must be of the grader as it is served.
        grader.scorer.keep_outputs(tested)
        record = RecordedGrades.make(grader, test, job.data().train)
    record.write(winner_folder)
    if job.config.gate.keep_answers:
        made_up, answers = of_trial.made_up if of_trial else (), read_training_data(job.study).merged().train
        both = {place: outputs.get(place, {}) | own for place, own in tested.items()}
        TrainingSet(config=job.config, answers=answers, made_up=made_up).store(
            winner_folder / TRAINING_SET, both
        )
    target.seal()
    winner_folder.write(TEST_SCORES, per_split(Predictions.of(test, record.test, grader.scale)))


def _profile(job: Job, fit: Fit | None) -> Profile:
    assert fit is not None
    data, tagger = read_training_data(job.study), Tagger(job.config.tagger)
    return Profile.of(
        measures(answer, tagger.of(answer).similarity, data.scale.positions[level])
        for answer, level in zip(data.validation, fit.predictions, strict=True)
    )


def _complete(job: Job, epoch: int, folder: Path) -> None:
    """Copy the export, with the pretrained files that it lacks."""
    with job.export(epoch).reading() as export:
        copy_tree(export, folder)
    if not job.config.model.name:
        return
    has_weights = (folder / BACKBONE).exists()
    (folder / BACKBONE).mkdir(exist_ok=True)
    with pretrained_files(job) as files:
        for file in model_files(files):
            if not (has_weights and (".safetensors" in file.name or file.name == "config.json")):
                link_or_copy(file, folder / BACKBONE / file.name)


def _averaged(spec: GraderSpec, average: Average) -> GraderSpec:
    coefficients = dict(zip(("alpha", "beta", "gamma"), average.fit.coefficients, strict=True))
    changes = {
        "weights": average.weights,
        "new_weights": average.new_weights,
        "cut_points": average.fit.cut_points,
        "nssc": spec.nssc.model_copy(update=coefficients),
        "calibration": replace(average.fit.calibration, memory_weight=spec.calibration.memory_weight),
    }
    return spec.model_copy(update=changes)
