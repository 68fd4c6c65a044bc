"""Which of a running study's trials may yet be members, and so keep their weights."""

from collections.abc import Sequence
from dataclasses import replace

from ..evaluation.metrics import sign
from ..fitting.selection import Limits, select
from ..grader.blend import Blend
from ..members import LEARNERS
from ..training.records import Trial
from ..training.speed_limit import most_seconds
from .study import Study

_SPARE_EXPORTS = 4
"""Kept beside the members', since a later trial may change which are best together."""
_MOST_RIVALS = 12
"""Networks that the selection weighs. It runs whenever a trial ends, and hundreds would hold the study up."""


def blend_so_far(study: Study, seconds: float) -> Blend | None:
    """Its members together take at most `seconds` to grade an answer."""
    if (winner := study.winner()) is None:
        return None
    can_wait = study.refits and not study.config.search.total_minutes
    hopeless = {trial.number for trial in _networks(study)[_MOST_RIVALS:]}
    candidates = [
        replace(study.candidate(t), can_join=t.number not in hopeless and (can_wait or study.has_export(t)))
        for t in study.scored()
    ]
    # `train` fits the head that it is asked for, whatever that adds.
    asked = [one.name for one in candidates if one.base and study.command == "train"]
    most = {kind: learner.most(study.config) for kind, learner in LEARNERS.items()}
    limits = Limits(most, min(seconds, most_seconds(study.job(winner))), asked)
    return select(candidates, study.held_out, limits)


def value_to_beat(study: Study, trial: Trial) -> float | None:
    """Below it, the trial's weights would not be kept."""
    if (winner := study.winner()) and _only_one_counts(study, trial, winner):
        return winner.value
    search = study.config.search
    values = [own.value or 0.0 for own in _networks(study) if own.member == trial.member]
    values.sort(reverse=sign(search.metric) > 0)
    return next(iter(values[search.average + _SPARE_EXPORTS :]), None)


def drop_losing_exports(study: Study, members: Sequence[Trial]) -> None:
    """Keep the members' weights, and those of the few trials that are likeliest to join later."""
    for place, trial in enumerate(trial for trial in _networks(study) if trial not in members):
        if place >= _SPARE_EXPORTS or _only_one_counts(study, trial, members[0]):
            (study.trial_folder(trial.number) / "graders").remove()


def _networks(study: Study) -> list[Trial]:
    """The scored trials that do not cross-validate, the lowest log loss first."""
    own = (trial for trial in study.scored() if not LEARNERS[trial.member].cross_validates)
    return sorted(own, key=lambda trial: trial.log_loss("validation"))


def _only_one_counts(study: Study, trial: Trial, winner: Trial) -> bool:
    """Whether the trial matters only if it beats the winner."""
    return trial.member == winner.member and LEARNERS[trial.member].most(study.config) == 1
