"""From a sweep's config to its cells: one for each model, data set and variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from ..config.loading import (
    AXES,
    SWEEP,
    ConfigSource,
    Settings,
    explain,
    flatten,
    merge_settings,
    with_overrides,
)
from ..config.schema import Config
from ..config.sweep import Axis, SweepConfig
from ..data.sources import local_path, open_source
from ..errors import InputError, require_format, suggestion
from ..members import learner_of
from ..members.head import HeadLearner
from ..records import FrozenModel
from ..training.validation import FOLDS
from ..tuning.experiment import as_name, checked_name
from ..tuning.formats import StoredConfig
from ..tuning.labels import brief
from ..tuning.request import StudyRequest

SWEEP_CONFIG_FORMAT = 1
_NAMES = {"models": "model.name", "data": "data.source"}
"""The setting that a bare name in each axis gives."""
_SHARED = ("train.seed", "cluster.storage", "cluster.hardware", "cluster.nodes", "cluster.max_failures")
_BUDGETS = ("search.trials", "search.minutes")


class Cell(FrozenModel):
    model: str
    data: str
    variant: str
    config: StoredConfig
    given: tuple[str, ...]
    """The keys that the user set."""
    searches: bool
    """Its settings are searched first. Either way, it is then trained once with each seed."""
    varied: dict[str, Any] = Field(default={})
    """Its values of `sweep.grid`."""
    is_cpu_stack: bool = False
    """The sweep has added it, for the sizes to be compared with."""

    def fold_runs(self, sweep: SweepConfig) -> int:
        """For each seed. A stack cross-validates within its one run."""
        return FOLDS if sweep.folds and not learner_of(self.config.method).cross_validates else 0

    @property
    def labels(self) -> dict[str, str]:
        return {"model": self.model, "data": self.data, "variant": self.variant}


@dataclass(frozen=True)
class Grid:
    name: str
    settings: SweepConfig
    cells: list[Cell]

    @classmethod
    def read(
        cls,
        config: ConfigSource,
        data: str | Path | None,
        name: str | None,
        settings: Mapping[str, Any] | None,
    ) -> Self:
        """All that can be checked without data, models or a cluster is checked here."""
        base, overrides = merge_settings(config, None), flatten(settings or {})
        overrides |= {} if data is None else {"data.source": str(data)}
        sweep = read_section(base, overrides)
        base, overrides = (without_sweep(given) for given in (base, overrides))
        if "train.seed" in base | overrides:
            raise InputError("train.seed: a sweep sets it for each run. Give sweep.seeds, such as [0, 1, 2].")
        models, sets = (_narrowed(getattr(sweep, a), _NAMES[a], overrides) for a in ("models", "data"))
        if twice := sweep.grid.keys() & overrides.keys():
            raise InputError(
                f"{min(twice)}: {SWEEP}.grid varies it. Give {SWEEP}.grid.{min(twice)}=[VALUE] instead."
            )
        variants = _variants(sweep)
        layers = {
            (model, data_set, variant): sets[data_set] | models[model] | own
            for data_set, model, (variant, own) in product(sets, models, variants.items())
        }
        # A stack reads none of DiffCL's settings, so where those vary, a frozen size gets a head that does.
        varies_head = any(key.startswith(HeadLearner.sections) for own in variants.values() for key in own)
        some_search = any(_searches(base | layer) for layer in layers.values())
        cells, problems = [], dict[str, str]()
        for labels, layer in layers.items():
            # A budget on the command line resizes the searches, and adds none unless there are none.
            plain = some_search and not _searches(base | layer)
            own = {key: value for key, value in overrides.items() if not (plain and key in _BUDGETS)}
            try:
                cell, variant = _cell(labels, base, layer | own), variants[labels[2]]
                has_head = (
                    varies_head and "method" not in variant and learner_of(cell.config.method).cross_validates
                )
                config_of_cell = with_overrides(cell.config, {"head.trials": 1} if has_head else {})
                varied = {key: variant[key] for key in sweep.grid}
                cells.append(cell.model_copy(update={"config": config_of_cell, "varied": varied}))
            except InputError as error:
                for line in str(error).splitlines():
                    problems.setdefault(line, ", ".join(filter(None, labels)))
        if problems:
            raise InputError(
                "\n".join(f"{line} (In the sweep's {where}.)" for line, where in problems.items())
            )
        grid = cls(checked_name(name or default_name(config, sweep)), sweep, _labelled(cells))
        sizes = {(cell.model, cell.data): registered_name(grid.name, cell, grid.cells) for cell in grid.cells}
        if len(set(sizes.values())) < len(sizes):
            raise InputError(
                "sweep.models: two labels would be registered under one name. "
                "Tell them apart by letters or digits, and keep them and --name short."
            )
        return grid


def _variants(sweep: SweepConfig) -> Axis:
    """Each variant with each combination of the grid's values."""
    found: Axis = {}
    for (label, own), values in product((sweep.variants or {"": {}}).items(), product(*sweep.grid.values())):
        point = dict(zip(sweep.grid, values, strict=True))
        name = ", ".join(filter(None, [label, *(f"{key}={brief(value)}" for key, value in point.items())]))
        if name in found:
            raise InputError(f"{SWEEP}.grid: {name} is there twice. Give values that differ in four digits.")
        found[name or "base"] = own | _checked("variants", f"{SWEEP}.grid", point)
    return found


def is_sweep(settings: Settings) -> bool:
    return any(key.partition(".")[0] == SWEEP for key in settings)


def default_name(config: ConfigSource, sweep: SweepConfig) -> str:
    return sweep.name or (as_name(Path(config).stem) if isinstance(config, str | Path) else "") or SWEEP


def registered_name(sweep: str, cell: Cell, cells: Sequence[Cell]) -> str:
    """Of the MLflow experiment and the registered model of a size."""
    several = len({other.data for other in cells}) > 1
    return as_name("-".join([sweep, cell.model, *[cell.data] * several]))


def read_section(base: Settings, overrides: Settings) -> SweepConfig:
    """The file's `sweep` section, with the command line's `sweep.` keys over it."""
    section: dict[str, Any] = {}
    for given in (base, overrides):
        whole = given.get(SWEEP) or {}
        if not isinstance(whole, Mapping):
            raise InputError(f"{SWEEP}: map its keys, such as models and seeds, to values (got {whole!r}).")
        dotted = {key.partition(".")[2]: value for key, value in given.items() if key.startswith(f"{SWEEP}.")}
        for key, value in {**whole, **dotted}.items():
            axis, _, rest = str(key).partition(".")
            if axis not in SweepConfig.model_fields or (rest and axis not in (*AXES, "grid")):
                hint = suggestion(axis, SweepConfig.model_fields) or " docs/sweeps.md lists them."
                raise InputError(f"{SWEEP}.{key}: no such key.{hint}")
            if axis in AXES:
                known = section.get(axis, {})
                value = _edited(axis, known, rest, value) if rest else _axis(axis, value, known)
            elif axis == "grid":
                value = section.get(axis, {}) | _lists({rest: value} if rest else value or {})
            section[axis] = value
    require_format(section.get("format", SWEEP_CONFIG_FORMAT), SWEEP_CONFIG_FORMAT, "The sweep's config")
    try:
        return SweepConfig.model_validate(section)
    except ValidationError as error:
        raise InputError("\n".join(f"{SWEEP}.{explain(problem)}" for problem in error.errors())) from error


def _lists(written: Any) -> Settings:
    lists = flatten(written) if isinstance(written, Mapping) else {"": None}
    for key, values in lists.items():
        if not isinstance(values, list | tuple):
            where = f"{SWEEP}.grid.{key}".rstrip(".")
            raise InputError(
                f"{where}: give each setting a list of values, such as {{loss.lambda: [0, 0.6]}}."
            )
    return lists


def _axis(axis: str, written: Any, known: Axis) -> Axis:
    """A mapping defines labels. A list picks among the `known` ones, or names models or data."""
    if isinstance(written, str):
        written = [label.strip() for label in written.split(",")]
    if isinstance(written, list | tuple):
        if axis not in _NAMES and (unknown := [str(label) for label in written if str(label) not in known]):
            raise InputError(
                f"{SWEEP}.{axis}: there is no variant {unknown[0]!r}.{suggestion(unknown[0], known)} "
                "Map each variant's label to its settings, such as `CE: {loss.lambda: 0}`."
            )
        pairs = [(str(n), known[str(n)]) if str(n) in known else (_short(axis, n), n) for n in written]
    elif isinstance(written, Mapping) or written is None:
        pairs = [(str(label), entry) for label, entry in (written or {}).items()]
    else:
        raise InputError(f"{SWEEP}.{axis}: give a list, or map labels to settings (got {written!r}).")
    found: Axis = {}
    for label, entry in pairs:
        where = f"{SWEEP}.{axis}.{label}"
        if isinstance(entry, str) and axis in _NAMES:
            entry = {_NAMES[axis]: entry}
        if not isinstance(entry, Mapping | None):
            raise InputError(f"{where}: map keys to values, such as {{loss.lambda: 0}} (got {entry!r}).")
        if not label.strip() or label in found:
            raise InputError(f"{where}: this label is empty or repeated. Map a label of its own to each.")
        found[label] = _checked(axis, where, flatten(entry or {}))
    return found


def _edited(axis: str, known: Axis, path: str, value: Any) -> Axis:
    """`sweep.AXIS.LABEL.KEY=VALUE`. A label may hold dots too."""
    label = max((label for label in known if path.startswith(f"{label}.")), key=len, default=None)
    if label is None:
        raise InputError(
            f"{SWEEP}.{axis}.{path}: write {SWEEP}.{axis}.LABEL.KEY=VALUE, with one of the labels "
            f"{', '.join(known) or 'that the config defines'}."
        )
    change = _checked(axis, f"{SWEEP}.{axis}.{label}", flatten({path.removeprefix(f"{label}."): value}))
    return known | {label: known[label] | change}


def _checked(axis: str, where: str, settings: Settings) -> Settings:
    for key in settings:
        if key in _SHARED:
            raise InputError(f"{where}: {key} is the same for the whole sweep. Move it out of `sweep`.")
        if key.startswith("data.") and axis != "data":
            raise InputError(
                f"{where}: {key} would put it on other answers than those it is compared with. "
                f"Make that an entry of {SWEEP}.data."
            )
    return settings


def _narrowed(axis: Axis, key: str, overrides: Settings) -> Axis:
    """A model or data on the command line takes the place of the whole axis, and of its labels."""
    if key in overrides:
        same = {label: entry for label, entry in axis.items() if entry.get(key) == overrides[key]}
        return same or {"": next(iter(axis.values())) if len(axis) == 1 else {}}
    return axis or {"": {}}


def _searches(settings: Settings) -> bool:
    return any(settings.get(key) is not None for key in _BUDGETS)


def _cell(labels: tuple[str, str, str], base: Settings, own: Settings) -> Cell:
    searches = _searches(base | own)
    # A search of the sweep keeps no trial's weights, which is what a search that refits does.
    fixed = own | {"search.refit": searches}
    request = StudyRequest("tune" if searches else "train", base, None, None, fixed)
    for axis, value in (("models", request.config.model.name), ("data", request.config.data.source)):
        if value is None and not (
            axis == "models" and "stack.models" in request.given and request.config.stack.models
        ):
            raise InputError(f"{SWEEP}.{axis}: list them, or set {_NAMES[axis]}.")
    if (
        (base | own).get("search.average", 1) != 1
        or (base | own).get("search.first_trials")
        or request.config.search.larger_models
    ):
        raise InputError(
            "search.larger_models, search.average, search.first_trials: a sweep trains one network for "
            "each seed. Use `gradetune tune` for these, or make each entry a variant."
        )
    if request.given.get("search.stack") or request.given.get("search.total_minutes"):
        raise InputError(
            "search.stack, search.total_minutes: these belong to `gradetune tune`. In a sweep, "
            f"make method=stack a variant, and set the budget with {SWEEP}.gpu_hours."
        )
    config = request.with_defaults(on_gpus=False, quietly=True)
    if request.config.model.name is None and not learner_of(config.method).cross_validates:
        raise InputError(f"{SWEEP}.models: stack.models names a frozen model, so add method: stack.")
    model, data, variant = labels
    return Cell(
        model=model, data=data, variant=variant, config=config, given=tuple(request.given), searches=searches
    )


def _labelled(cells: list[Cell]) -> list[Cell]:
    """Where an axis has no label, its cells take the name of their model or data."""
    names = {_short("models", cell.config.model.name) for cell in cells}
    model = names.pop() if len(names) == 1 else "various"
    data = cells[0].data or _name_of_data(cells[0].config)
    return [
        cell.model_copy(update={"model": cell.model or model, "data": cell.data or data}) for cell in cells
    ]


def _name_of_data(config: Config) -> str:
    source = config.data.source or ""
    if not local_path(source).exists():
        return _short("data", source)
    with open_source(source, config.data) as opened:  # an archive is named for the corpus read from it
        return opened.name


def _short(axis: str, name: Any) -> str:
    path = Path(str(name))
    return path.stem if axis == "data" else path.name


def without_sweep(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if not is_sweep({key: value})}
