"""What the report says of the search. All of it comes from training and validation answers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cluster.worker import read_placement
from ..config.signals import PAPER_THRESHOLDS
from ..evaluation.comparison import lead_of_the_best
from ..evaluation.metrics import Labels, sign
from ..evaluation.predictions import Predictions
from ..signals.tagger import Tagger
from ..training.records import Trial
from ..training.validation import Validation
from ..tuning.findings import Findings
from ..tuning.labels import described
from ..tuning.registration import Origin, members
from ..tuning.space import Space
from ..tuning.study import Study

FEWEST_FOR_IMPORTANCE = 4
_SIMILARITY_BINS = 50


def search_history(origin: Origin) -> dict[str, Any]:
    study, winner, trials = origin.study, origin.winner, origin.study.trials()
    scored, selection = sorted(study.scored(), key=lambda trial: trial.number), study.selection(winner)
    part = study.config.search.validation_part
    return {
        "command": study.description.command,
        "metric": study.config.search.metric,
        "best_trial": winner.number,
        "best_epoch": winner.best.epoch if winner.best else None,
        "refitted": study.refits,
        "average": {"trials": list(selection.trials), "value": selection.fit.value}
        if selection.weights
        else None,
        "members": members(study, winner),
        "best_params": study.registered_params(winner),
        **(Findings.read(study.winner_folder(winner)) or Findings()).model_dump(
            mode="json", exclude={"format"}
        ),
        "trials": [
            {
                "number": trial.number,
                "member": trial.member,
                "model": described(study, trial),
                "screening": trial.screening and trial.screening.model_dump(),
                "state": trial.state,
                "reason": trial.reason or None,
                "baseline": trial.baseline,
                "value": trial.value,
                "log_loss": trial.best and trial.epochs[trial.best.epoch - 1].metrics.get(f"{part}.log_loss"),
                "seconds_per_answer": trial.grading_seconds,
                "params": study.params(trial),
                "epochs": [{"value": epoch.value, "losses": epoch.losses} for epoch in trial.epochs],
            }
            for trial in trials
        ],
        "lead_over_paper": _lead_over_paper(study, winner, scored),
        "importance": importance(study, scored),
        "similarity": _similarity(study, winner),
    }


def cost(origin: Origin) -> dict[str, Any]:
    """Training time is that of optimizer steps. Device time needs each trial's workers on record."""
    study, record = origin.study, origin.recorded_grades()
    runs = [(trial, study.trial_folder(trial.number)) for trial in study.trials()]
    refits = [(refit, study.refit_folder(refit)) for refit in study.refitted(study.members(origin.winner))]
    held = [(_seconds(t), read_placement(folder)) for t, folder in [*runs, *refits] if t.epochs]
    known = all(workers for _, workers in held)
    return {
        "wall_seconds": study.seconds() or None,
        "trial_seconds": sum(_seconds(trial) for trial, _ in runs),
        "refit_seconds": sum(_seconds(refit) for refit, _ in refits) if refits else None,
        "epochs": sum(len(trial.epochs) for trial, _ in runs),
        "epochs_saved": sum(
            study.job(trial).config.train.epochs - len(trial.epochs)
            for trial, _ in runs
            if trial.state == "pruned" and trial.epochs and not trial.out_of_time
        ),
        **{
            f"{device}_seconds": sum(s * w[f"{device}s"] for s, workers in held for w in workers)
            if known
            else None
            for device in ("cpu", "gpu")
        },
        "answers_per_second": len(record.test) / record.seconds if record and record.test else None,
    }


def importance(study: Study, scored: Sequence[Trial]) -> dict[str, float] | None:
    """Optuna's PED-ANOVA: how far the best quarter of the trials keeps to part of each setting's range."""
    import optuna
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    space = Space(study.config, study.data().train)
    points = [(trial.draws, trial.value) for trial in scored if trial.draws]
    if len(points) < FEWEST_FOR_IMPORTANCE or len({value for _, value in points}) < 2 or len(space.outer) < 2:
        return None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    replay = optuna.create_study(direction="maximize")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for draws, value in points:
            replay.enqueue_trial(draws)
            space.draw(asked := replay.ask())
            replay.tell(asked, sign(study.config.search.metric) * (value or 0))
        evaluator = PedAnovaImportanceEvaluator(target_quantile=max(0.25, 2 / len(points)))
        found = get_param_importances(replay, evaluator=evaluator, normalize=False)
    # The thresholds are several draws, whose sum would outweigh any single setting by chance alone.
    parts: dict[str, list[float]] = {}
    for name, weight in found.items():
        parts.setdefault(name.partition("[")[0], []).append(weight)
    means = {key: float(np.mean(weights)) for key, weights in parts.items()}
    total = sum(means.values())
    return {key: means[key] / total for key in sorted(means, key=lambda key: -means[key])} if total else None


def _seconds(trial: Trial) -> float:
    return trial.screening.seconds if trial.screening else sum(epoch.seconds for epoch in trial.epochs)


def _lead_over_paper(study: Study, winner: Trial, scored: Sequence[Trial]) -> dict[str, Any] | None:
    """None unless the paper's setting and another trial were scored, and the other won."""
    paper = next((trial for trial in scored if trial.baseline), None)
    if paper is None or winner.baseline:
        return None
    data, search = study.data(), study.config.search
    counted = Validation(data, search).counted
    winner = winner.model_copy(update={"best": study.selection(winner).fit})
    rivals = [winner if trial.number == winner.number else trial for trial in scored if not trial.baseline]
    baseline, *others = (
        Predictions.at_levels(data.validation, trial.best.predictions, data.scale)[counted]
        for trial in (paper, *rivals)
        if trial.best
    )
    lead = lead_of_the_best(baseline, others, [t.number for t in rivals].index(winner.number), search.metric)
    return lead | {"paper": paper.value, "best": winner.value}


def _similarity(study: Study, winner: Trial) -> dict[str, Any]:
    """The training answers' Sim by grade, and how many each tag gets."""
    data, config = study.data(), study.job(winner).config.tagger
    tagger = Tagger(config)
    taggings = [tagger.of(answer) for answer in data.train]
    similarity, levels = np.array([t.similarity for t in taggings]), Labels.of(data.train, data.scale).levels
    return {
        "thresholds": list(config.thresholds),
        "paper_thresholds": list(PAPER_THRESHOLDS),
        "tags": np.bincount([t.level for t in taggings], minlength=tagger.levels).tolist(),
        "histogram": [
            np.histogram(similarity[levels == level], _SIMILARITY_BINS, (0, 1))[0].tolist()
            for level in range(len(data.scale))
        ],
    }
