"""Going on training an update's networks, for as long as its budget allows."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from ..config.loading import with_overrides
from ..config.schema import ClusterConfig, Config, SearchConfig
from ..data.answers import Answer
from ..data.splits import TrainingData, unit_hash
from ..evaluation.metrics import Labels
from ..grader.scorers import NetworkScorer
from ..grader.spec import SPEC, GraderSpec
from ..modeling.calibration import FEWEST_ANSWERS, nll
from ..modeling.pretrained import BACKBONE
from ..signals.concepts import ConceptMatcher
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from ..storage import Folder, copy_tree, scratch_folder
from ..training.cross_validation import draw
from ..training.engine import TorchEngine
from ..training.records import Job, Trial, write_training_data
from ..training.trial import run_trial
from ..tuning.defaults import for_model

log = logging.getLogger(__name__)
_EPOCHS, _SLOWER, _VALIDATION_SHARE = 3, 0.5, 0.15


def train_further(
    network: Path,
    config: Config,
    new: Sequence[Answer],
    old: Sequence[Answer],
    deadline: float,
    to_grade: int,
) -> str:
    """Replace the weights in `network` if that helps, and say what happened.

    As many old answers as new ones are trained on, lest it forget them. Time is kept to grade `to_grade`.
    """
    spec = GraderSpec.load(network)
    held = [unit_hash("validation", a.question_key, a.wording) < _VALIDATION_SHARE for a in new]
    train, validation = (
        [a for a, own in zip(new, held, strict=True) if own == side] for side in (False, True)
    )
    if len(validation) < FEWEST_ANSWERS // 2 or not train:
        return "kept: there are too few new answers to tell whether training helps"
    again = sorted(old, key=lambda answer: draw("again", answer))[: len(train)]
    with scratch_folder(network.parent) as scratch:
        study = Folder.at(scratch)
        write_training_data(study, TrainingData(spec.scale, [*train, *again], validation))
        Trial(number=0).write(study / "trial")
        more = {
            "deadline": deadline,
            "answers_to_grade": to_grade + 2 * len(validation),
            "continues": network,
        }
        job = Job(_config(config, spec), study, study / "trial", Folder.at(network / BACKBONE), **more)  # type: ignore[arg-type]
        log.info(
            "Training %s further, for up to %.1f minutes.", spec.base_model, (deadline - time.time()) / 60
        )
        *_, trial = run_trial(job, TorchEngine)
        if trial.best is None:
            return "kept: not one epoch, with the test, fits in the time"
        copy_tree(network, trained := scratch / "trained")
        with job.export(trial.best.epoch).reading() as export:
            (export / SPEC).unlink()  # its memory, calibration and examples stay the parent's
            copy_tree(export, trained)
        before, after = (_log_loss(spec, folder, validation) for folder in (network, trained))
        if after >= before:
            return f"kept: training did not lower the log loss on new answers ({before:.3f} to {after:.3f})"
        copy_tree(trained, network)
    return f"trained for {trial.best.epoch} more epochs: log loss on new answers {before:.3f} to {after:.3f}"


def _config(config: Config, spec: GraderSpec) -> Config:
    """One process, on the inputs that the network knows, at half of its learning rates."""
    own = for_model(spec.base_model, (), ()) if config.model.name != spec.base_model else {}
    rate = own.get("train.learning_rate", config.train.learning_rate)
    head_rate = own.get("train.head_learning_rate", config.train.head_learning_rate) or rate
    parts = {
        "tagger": spec.tagger,
        "prompt": spec.prompt,
        "cluster": ClusterConfig(),
        "search": SearchConfig(),
    }
    return with_overrides(
        config.model_copy(update=parts),
        {
            "method": "diffcl",
            "model.name": spec.base_model,
            "model.pooling": spec.pooling,
            "model.shared_prefix": spec.shared_prefix,
            "model.memory": False,
            "loss.layer": -1,
            **({} if config.method == "diffcl" else {"loss.lambda": 0.0}),
            "train.epochs": _EPOCHS,
            "train.learning_rate": rate * _SLOWER,
            "train.head_learning_rate": head_rate * _SLOWER,
            "train.tokens_per_micro_batch": config.train.tokens_per_micro_batch,
            "train.activation_checkpointing": config.train.activation_checkpointing,
        },
    )


def _log_loss(spec: GraderSpec, folder: Path, answers: Sequence[Answer]) -> float:
    tagger, matcher = Tagger(spec.tagger), ConceptMatcher(spec.nssc, spec.concept_frequencies)
    logits, _ = NetworkScorer(spec, folder).as_partner(
        answers, [read_signals(a, tagger, matcher) for a in answers]
    )
    return float(nll(logits, spec.calibration.temperature, Labels.of(answers, spec.scale).levels).mean())
