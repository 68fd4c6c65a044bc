"""Which presets a new study takes where the user gave no value."""

import logging
import math
from collections.abc import Callable

from ..config import presets
from ..config.loading import Settings, corners, settings_of, with_overrides
from ..config.schema import Config
from ..config.search import BUDGETS, COEFFICIENTS, FIRST_TRIALS, TOTAL_MINUTES
from ..config.training import AUTO
from ..errors import InputError
from ..members import learner_of
from ..modeling.pretrained import fetch
from ..planning.choice import SHARE
from ..training.validation import Validation
from .study import Command
from .study_data import StudyData

log = logging.getLogger(__name__)
_OWN_NETWORK = ("model.", "prompt.", FIRST_TRIALS)
"""A user who sets one of these has described the network, so the search tries no other model or layout."""
_MOST_DEFAULT_MINUTES, _CHARACTERS_A_MINUTE = 60, 150_000
_MADE_UP = 1600
"""About how many made-up answers a study reads, for its defences and its probes."""


def is_narrowed(given: Settings) -> bool:
    """Whether the user has asked for one kind of member."""
    names_model = "model.name" in (*given, *(given.get("search.space") or ()))
    return "method" in given or names_model or given.get("search.stack") is False


def presets_for(
    command: Command,
    config: Config,
    given: Settings,
    data: StudyData | None,
    gpus: int,
    can_fetch: Callable[[str], bool],
) -> Settings:
    """Those that follow from the data, and from which kinds of member the study fits."""
    chosen = {} if is_narrowed(given) else dict(presets.UNNARROWED)
    is_ordinal = "search.metric" not in given or config.search.metric in ("qwk", "mae", "rmse")
    if (
        data
        and data.training.scale.numeric
        and is_ordinal
        and learner_of(config.method).spec.HAS_PROBABILITIES
    ):
        validation = Validation(data.training, config.search)
        has_qwk = len(set(validation.truth.values[validation.counted])) > 1
        chosen |= presets.POINTS | ({} if has_qwk else {"search.metric": "rmse"})
    if command == "tune" and _begins_with_stack(config, given):
        with_facts = with_overrides(config, data.settings(given) if data else {})
        chosen |= presets.STACKING | _models(with_facts, given, gpus, can_fetch)
        has_budget = any(given.get(key) is not None for key in BUDGETS)
        if gpus and config.method == "diffcl":
            chosen |= {SHARE: AUTO} | ({} if has_budget else {"search.trials": presets.trials_on(gpus)})
        if data and not (gpus or has_budget):
            chosen[TOTAL_MINUTES] = minutes = _default_minutes(data)
            log.info("No budget was given, so this takes up to %d minutes. --minutes N sets it.", minutes)
    return chosen


def _begins_with_stack(config: Config, given: Settings) -> bool:
    if config.method != "diffcl":
        follows = learner_of(config.method).cross_validates
        if config.search.stack not in (None, follows):
            raise InputError(f"search.stack: it follows from method={config.method}. Leave it out.")
        return follows
    if config.search.stack is None and is_narrowed(given) and not config.search.total_minutes:
        log.info(
            "Since method or model.name is set, this study trains networks alone. With --minutes N or "
            "search.stack=true, they join a stack, which usually grades better."
        )
        return False
    return config.search.stack is not False


def _default_minutes(data: StudyData) -> int:
    """On two cores, about what the stack needs."""
    lengths = [len(a.student_answer + a.references[0]) for a in (*data.training.merged().train, *data.test)]
    characters = sum(lengths) * (1 + _MADE_UP / len(lengths))
    return min(math.ceil(3 + characters / _CHARACTERS_A_MINUTE), _MOST_DEFAULT_MINUTES)


def _models(config: Config, given: Settings, gpus: int, can_fetch: Callable[[str], bool]) -> Settings:
    """The frozen models, and the networks to try beside them. Those that cannot be had are left out."""
    own, models, has_networks = Settings(), presets.backbones(config), config.method == "diffcl"
    if "stack.models" not in given:
        frozen = [config.model.name] if config.model.name and not has_networks else models.frozen
        own["stack.models"] = [model for model in frozen if model == config.model.name or can_fetch(model)]
    space, recipes = presets.DEFAULT_SPACES["diffcl"] | presets.WITH_HEADS, [Settings({"loss.lambda": 0.0})]
    if has_networks and not any(
        key.startswith(_OWN_NETWORK) for key in (*given, *(given.get("search.space") or ()))
    ):
        if gpus:
            space |= presets.SPACE_ON_GPUS
            own["search.larger_models"] = larger = [*filter(can_fetch, presets.larger_models(gpus))]
            if larger and "stack.models" in own and "search.larger_models" not in given:
                own["stack.models"] += [presets.ON_GPUS["model.name"], *larger]
        elif all(map(can_fetch, (models.small, *models.recipes))):
            space |= presets.space_on_cpus(models)
            own |= {
                key: value
                for key, value in presets.for_model(models.small, (), ()).items()
                if key.endswith("rate")
            }
            recipes = [presets.recipe(*one) for one in models.recipes.items()]
        else:
            has_networks = can_fetch(models.small)
    if config.method != "diffcl" and not config.head.trials:
        return own | {"model.name": ""}
    if not has_networks:  # heads need only the frozen model
        own |= {"method": "stack", "model.name": ""}
        recipes = []
    own[FIRST_TRIALS] = [
        kept for one in recipes if (kept := {k: v for k, v in one.items() if k not in given})
    ]
    own["search.space"] = {key: value.model_dump() for key, value in space.items() if key not in given}
    return own | presets.BESIDE_A_STACK


def can_fetch(model: str) -> bool:
    try:
        fetch(model, weights=False)
    except InputError as error:
        log.warning("The search goes on without %s. %s", model, str(error).removeprefix("model.name: "))
        return False
    return True


def with_defaults(command: Command, asked: Config, given: Settings, on_gpus: bool, quietly: bool) -> Config:
    config, search = asked, asked.search
    small = {"model.name": presets.backbones(config).small}
    defaults = dict(presets.ON_GPUS if on_gpus else presets.ON_CPUS | small)
    if config.method == "nssc":
        config = config if "model.name" in given else with_overrides(config, small)
        defaults["search.trials"] = presets.NSSC_TRIALS
    if has_no_search := learner_of(config.method).cross_validates:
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
        measured = presets.for_model(model, given, search.space or ())
    chosen |= measured
    told = {key: value for key, value in chosen.items() if not (key == "model.name" and searched_models)}
    if told and not quietly:
        listed = " ".join(f"{key}={value}" for key, value in told.items())
        log.info("Defaults for %s: %s", "GPUs" if on_gpus else "CPUs", listed)
    chosen["search.stack"] = bool(search.stack)
    if config.method == "diffcl":
        chosen[FIRST_TRIALS] = [
            _first_trial(asked, given, own, model, measured) for own in search.first_trials
        ]
    varies = set(search.space or ()) - (set(COEFFICIENTS) if config.method != "nssc" else set())
    if command == "train":
        chosen |= {"search.trials": 1, "search.minutes": None}
    elif not varies and not (has_no_search and search.stack):
        # All trials after the baseline would be alike.
        most = 1 if has_no_search else set_trials + (not search.first_trials)
        chosen["search.trials"] = min(search.trials or most, most)
        if not search.first_trials:
            log.info("The space varies nothing between trials, so the study has %d.", chosen["search.trials"])
    return with_overrides(config, chosen)


def _first_trial(asked: Config, given: Settings, own: Settings, model: str, measured: Settings) -> Settings:
    """With the defaults that it would get on its own, in place of the study's `measured` ones."""
    plain = settings_of(asked)
    wanted = {key: plain[key] for key in measured} | presets.for_model(
        own.get("model.name", model), [*given, *own], asked.search.space or ()
    )
    return own | {k: v for k, v in wanted.items() if k not in own and v != (plain | measured)[k]}
