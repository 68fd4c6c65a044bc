"""The settings that a new study takes where the user gave none. The values are in `defaults`."""

import logging
from functools import cache

from ..config.loading import Settings, corners, settings_of, with_overrides
from ..config.schema import Config
from ..config.search import BUDGETS, FIRST_TRIALS, TOTAL_MINUTES
from ..errors import InputError
from ..modeling.pretrained import fetch
from .defaults import (
    MADE_UP_SHARE,
    NSSC_TRIALS,
    ON_CPUS,
    ON_GPUS,
    SAFEGUARDS,
    backbones,
    default_minutes,
    for_model,
    for_scale,
    for_stack,
    own_search,
)
from .space import COEFFICIENTS
from .study import Command
from .study_data import StudyData

log = logging.getLogger(__name__)


def defaults_for_data(
    command: Command, config: Config, given: Settings, data: StudyData, on_gpus: bool
) -> Settings:
    """Those that follow from the data, and from whether the study stacks."""
    defaults = for_scale(config, data.training)
    if "search.metric" in given and config.search.metric not in ("qwk", "mae", "rmse"):
        defaults = {}
    if (stacks := _stacks(command, config, given)) or not own_search(given):
        defaults["defence.made_up_share"] = MADE_UP_SHARE
    if stacks:
        with_facts = with_overrides(config, data.settings(given))
        defaults |= for_stack(with_facts, given, on_gpus, cache(_can_fetch))
        if not on_gpus and all(given.get(key) is None for key in BUDGETS):
            answers = [*data.training.merged().train, *data.test]
            minutes = default_minutes([len(a.student_answer + a.references[0]) for a in answers])
            log.info("No budget was given, so this takes up to %d minutes. --minutes N sets it.", minutes)
            defaults[TOTAL_MINUTES] = minutes
    return defaults


def _stacks(command: Command, config: Config, given: Settings) -> bool:
    own = own_search(given)
    if command == "train" or (config.method == "nssc" and not config.search.stack):
        return False
    if "search.stack" in given:
        if config.method != "diffcl" and config.search.stack != (config.method == "stack"):
            raise InputError(f"search.stack: it follows from method={config.method}. Leave it out.")
        return config.search.stack
    if own and config.method == "diffcl" and not config.search.total_minutes:
        log.info(
            "Since %s is set, this study trains networks alone. With --minutes N or search.stack=true, "
            "they join a stack, which usually grades better.",
            own[0],
        )
        return False
    return True


def _can_fetch(model: str) -> bool:
    try:
        fetch(model, weights=False)
    except InputError as error:
        log.warning("The search goes on without %s. %s", model, str(error).removeprefix("model.name: "))
        return False
    return True


def with_defaults(command: Command, asked: Config, given: Settings, on_gpus: bool, quietly: bool) -> Config:
    config, search = asked, asked.search
    small = {"model.name": backbones(config).small}
    defaults = dict(ON_GPUS if on_gpus else ON_CPUS | small)
    if config.method == "nssc":
        config = config if "model.name" in given else with_overrides(config, small)
        defaults["search.trials"] = NSSC_TRIALS
    if config.method == "stack":
        defaults["model.name"] = next(iter(config.stack.models), "")
    set_trials = len(search.first_trials) + search.baseline
    if search.first_trials and (search.trials or set_trials) < set_trials:
        log.warning(
            "search.trials=%d leaves some of search.first_trials unrun: they need %d%s.",
            search.trials,
            set_trials,
            ", with the paper's setting" * search.baseline,
        )
    defaults["search.trials"] = max(defaults["search.trials"], set_trials)
    if searched_models := (search.space or {}).get("model.name"):
        defaults["model.name"] = corners(config, "model.name")[1]
    if search.minutes or search.total_minutes or command == "train":
        del defaults["search.trials"]
    chosen = {key: value for key, value in defaults.items() if settings_of(config)[key] is None}
    model, measured = chosen.get("model.name") or config.model.name or "", {}
    if config.method == "diffcl" and not searched_models:
        measured = for_model(model, given, search.space or ())
    chosen |= measured
    told = {key: value for key, value in chosen.items() if not (key == "model.name" and searched_models)}
    if told and not quietly:
        listed = " ".join(f"{key}={value}" for key, value in told.items())
        log.info("Defaults for %s: %s", "GPUs" if on_gpus else "CPUs", listed)
    chosen |= {key: value for key, value in SAFEGUARDS.items() if key not in given}
    if config.method == "nssc":
        chosen.pop("grade.guarantee", None)  # it has no probabilities to set a threshold on
    if config.method == "diffcl":
        chosen[FIRST_TRIALS] = [
            _first_trial(asked, given, own, model, measured) for own in search.first_trials
        ]
    varies = set(search.space or ()) - (set(COEFFICIENTS) if config.method != "nssc" else set())
    if command == "train":
        chosen |= {"search.trials": 1, "search.minutes": None}
    elif not varies and not (config.method == "stack" and search.stack):
        # All trials after the baseline would be alike.
        most = 1 if config.method == "stack" else set_trials + (not search.first_trials)
        chosen["search.trials"] = min(search.trials or most, most)
        if not search.first_trials:
            log.info("The space varies nothing between trials, so the study has %d.", chosen["search.trials"])
    return with_overrides(config, chosen)


def _first_trial(asked: Config, given: Settings, own: Settings, model: str, measured: Settings) -> Settings:
    """With the defaults that it would get on its own, in place of the study's `measured` ones."""
    plain = settings_of(asked)
    wanted = {key: plain[key] for key in measured} | for_model(
        own.get("model.name", model), [*given, *own], asked.search.space or ()
    )
    return own | {k: v for k, v in wanted.items() if k not in own and v != (plain | measured)[k]}
