"""What a resume may change, and the refusal of any other change."""

import math
from collections.abc import Collection, Sequence
from itertools import zip_longest

from ..config.loading import Settings, settings_of, with_overrides
from ..config.schema import Config
from ..config.search import BUDGETS, FIRST_TRIALS, TOTAL_MINUTES
from ..errors import InputError
from ..members import LEARNERS
from .experiment import Experiment
from .scheduler import CLOSING_SECONDS
from .space import check_space
from .study import Command, Study, data_fingerprint
from .study_data import StudyData

FREE_OF_CLUSTER = ("cluster.cpus_per_worker", "cluster.gpus_per_worker", "cluster.max_failures")
FREE_ON_RESUME = (*BUDGETS, "search.concurrency", "search.average", *FREE_OF_CLUSTER)


def differences(asked: Config, stored: Config, keys: Collection[str], is_staged: bool) -> list[str]:
    # A job's folder is new each time, and with it the paths of what it holds.
    paths = {
        "data.source",
        "cluster.storage",
        *["model.name", "stack.models", "search.larger_models"] * is_staged,
    }
    now, before = settings_of(asked), settings_of(stored)
    return [
        f"{key} was {before[key]!r}"
        for key in now
        if key in keys and key not in paths and now[key] != before[key]
    ]


def refuse_changes(experiment: Experiment, differences: Sequence[str], free: Sequence[str]) -> None:
    if differences:
        raise InputError(
            f"{experiment.title} began with other settings: {'; '.join(differences[:8])}. "
            f"A resume can change only {', '.join(free)}. "
            f"Leave out the rest, or leave out --resume to begin a new {experiment.KIND}."
        )


def change_on_resume(study: Study, command: Command, config: Config, given: Settings) -> None:
    asked, stored = settings_of(config), settings_of(study.config)
    sections = ("cluster.", "search.") if command == "tune" else "cluster."
    free = {key: asked[key] for key in FREE_ON_RESUME if key in given and key.startswith(sections)}
    ignored = {*FREE_ON_RESUME}
    pairs = list(zip_longest(asked[FIRST_TRIALS], stored[FIRST_TRIALS]))
    if all(None not in (own, whole) and own.items() <= whole.items() for own, whole in pairs):
        ignored.add(FIRST_TRIALS)  # the stored ones hold their models' defaults too
    written = given.get("search.space") or {}
    if all(asked["search.space"].get(k) == stored["search.space"].get(k) for k in written):
        ignored.add("search.space")  # the stored one holds the default dimensions too
    is_staged = bool(study.description.staged_models)
    differing = differences(config, study.config, given.keys() - ignored, is_staged)
    if config.data.source is not None:
        data = StudyData.read(with_overrides(study.config, {"data.source": config.data.source}))
        if data_fingerprint(data.training, data.test) != study.description.data_fingerprint:
            differing.append("the data had other answers")
    refuse_changes(study, differing, FREE_ON_RESUME)
    changed = {key for key in free if free[key] != stored[key]}
    if changed.intersection(BUDGETS) and TOTAL_MINUTES not in free:
        free[TOTAL_MINUTES] = None  # or the time that is spent would keep the new trials from starting
    if "search.average" in changed:
        check_space(with_overrides(study.config, free))
        _require_kept(study, free["search.average"])
    if changed.intersection((*BUDGETS, "search.average")):
        if is_closed := study.is_closed():
            free |= _to_reopen(study, free[TOTAL_MINUTES] if TOTAL_MINUTES in changed else None, changed)
        study.change(generation=study.description.generation + is_closed, searched=len(study.trials()))
    study.change(config=with_overrides(study.config, free))


def _require_kept(study: Study, most: int) -> None:
    """A search for one network keeps only the best one's weights."""
    scored, winner = study.scored(), study.winner()
    others = [trial for trial in scored if winner and trial.member == winner.member and trial != winner]
    if (
        most > 1
        and others
        and not any(t.best and t.best.logits and (study.refits or study.has_export(t)) for t in others)
    ):
        raise InputError(
            f"search.average: the trials of study {study.description.name} did not keep what a blend needs. "
            "Leave out --resume, to begin a new study with this setting."
        )


def _to_reopen(study: Study, minutes: float | None, changed: set[str]) -> Settings:
    """A grader that is made again needs time for the test, or it would leave out members that it has."""
    winner = study.winner()
    record = study.recorded_grades(winner) if winner else None
    least = math.ceil((study.seconds() + 1.5 * (record.seconds if record else 0) + 2 * CLOSING_SECONDS) / 60)
    if minutes is not None and minutes < least:
        raise InputError(
            f"--minutes counts all resumes together, and {study.title} has used {study.seconds() / 60:.1f}. "
            f"Give {least} or more, to leave time to test a new grader."
        )
    if changed.isdisjoint(BUDGETS):  # it selects again among the trials that it has
        searched = sum(not LEARNERS[trial.member].cross_validates for trial in study.trials())
        return {TOTAL_MINUTES: None, "search.trials": max(searched, 1)}
    return {}
