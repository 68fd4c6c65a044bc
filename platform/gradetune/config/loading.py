"""From YAML files and KEY=VALUE pairs to a validated `Config`.

In between, settings are a flat mapping of dotted keys, which is also how they are searched and logged.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..errors import InputError, require_format, suggestion
from ..records import FrozenModel
from .network import ModelConfig
from .schema import CONFIG_FORMAT, Config

Settings = dict[str, Any]
ConfigSource = str | Path | Mapping[str, Any] | None
"""A YAML file, or its content."""
Overrides = Mapping[str, Any] | None
"""Settings that replace those of a `ConfigSource`."""
_SPACE = "search.space"
_RETIRED = {f"model.{name}" for name in ModelConfig.RETIRED}
_DEEPEST, _MOST_VALUES, _MOST_PROBLEMS = 32, 100_000, 30
_ENDINGS_OF_DATA = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet", ".zip", ".xml")
SWEEP = "sweep"
AXES = ("models", "data", "variants")
"""The keys of a sweep that map labels to settings."""
_AXIS_KEYS = tuple(f"{SWEEP}.{axis}" for axis in AXES)


@cache
def fields() -> dict[str, FieldInfo]:
    """Every setting by its dotted key."""

    def walk(section: type[FrozenModel], prefix: str) -> Iterator[tuple[str, FieldInfo]]:
        for name, field in section.model_fields.items():
            key = prefix + (field.alias or name)
            if isinstance(field.default, FrozenModel):
                yield from walk(type(field.default), f"{key}.")
            elif not field.exclude:
                yield key, field

    return dict(walk(Config, ""))


def _types(key: str) -> tuple[Any, ...]:
    """The types that a setting takes; none for an unknown key."""
    if key not in fields():
        return ()
    annotation = fields()[key].annotation
    return get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)


@cache
def _is_section(key: str) -> bool:
    return any(known.startswith(f"{key}.") for known in fields())


def unknown_key(key: str) -> str:
    """What to tell a user who wrote a key that does not exist."""
    if key.partition(".")[0] == SWEEP:
        return f"{key}: this belongs to a sweep. Run it with `gradetune sweep`."
    same_ending = [known for known in fields() if known.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = suggestion(key, same_ending, cutoff=0) or suggestion(key, fields())
    return f"{key}: no such setting.{hint or ' docs/settings.md lists them all.'}"


def flatten(nested: Mapping[str, Any]) -> Settings:
    """Dotted keys from nested sections. A setting whose value is a mapping stays whole."""
    return dict(_leaves(nested))


def _leaves(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if _is_section(key) and (value is None or isinstance(value, Mapping)):
            yield from _leaves(value or {}, f"{key}.")
        else:
            yield key, value


def settings_of(config: Config) -> Settings:
    return flatten(config.model_dump(mode="json"))


def parse_config(settings: Mapping[str, Any]) -> Config:
    """Validate settings, and report all that is wrong with them at once."""
    require_format(settings.get("format", CONFIG_FORMAT), CONFIG_FORMAT, "The configuration")
    problems = [unknown_key(key) for key in settings if key not in fields() and key not in _RETIRED]
    problems += [
        f"{key}: Input should be a number (got {value})."  # pydantic would take it as 1 or 0
        for key, value in settings.items()
        if isinstance(value, bool) and {int, float}.intersection(_types(key))
    ]
    nested: dict[str, Any] = {}
    for key in settings.keys() & fields().keys():
        *sections, name = key.split(".")
        holder = nested
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[name] = settings[key]
    try:
        config = Config.model_validate(nested)
    except ValidationError as error:
        problems += [explain(problem) for problem in error.errors()]
    if problems:
        more = [f"And {len(problems) - _MOST_PROBLEMS} more."] * (len(problems) > _MOST_PROBLEMS)
        raise InputError("\n".join([*problems[:_MOST_PROBLEMS], *more]))
    return config


def with_overrides(config: Config, settings: Mapping[str, Any]) -> Config:
    """A validated copy of `config` with some dotted keys replaced."""
    return parse_config(settings_of(config) | dict(settings))


def merge_settings(config: ConfigSource, settings: Overrides) -> Settings:
    """The user's settings: a YAML file or a mapping, overridden by `settings`."""
    merged = flatten(config if isinstance(config, Mapping) else _read(Path(config)) if config else {})
    merged |= flatten(settings or {})
    # `search.space.KEY=...` changes one dimension of the space; null removes it.
    for key in [key for key in merged if key.startswith(f"{_SPACE}.")]:
        space = merged.get(_SPACE) or {}
        if not isinstance(space, Mapping):
            raise InputError(f"{_SPACE}: map dotted keys to the values that they may take (got {space!r}).")
        space = {**space, key.removeprefix(f"{_SPACE}."): merged.pop(key)}
        merged[_SPACE] = {name: dimension for name, dimension in space.items() if dimension is not None}
    return merged


def parse_pairs(pairs: Iterable[str]) -> Settings:
    """KEY=VALUE arguments. A value is YAML, except that a text setting takes it as typed."""
    settings: Settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not a setting. Write KEY=VALUE, such as train.epochs=3.")
        types = _types(key)
        unset = text == "null" and type(None) in types
        names_labels = key in (*_AXIS_KEYS, f"{SWEEP}.name") and not text.lstrip().startswith(("[", "{"))
        if (str in types and not unset) or names_labels:
            settings[key] = text
            continue
        is_list = not unset and any(get_origin(kind) is tuple for kind in types)
        bare = is_list and not text.lstrip().startswith("[")
        try:
            settings[key] = _load(f"[{text}]" if bare else text, key)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(
                f"{key}: cannot read the value {text!r}. Check its brackets and quotes."
            ) from error
    return settings


_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """YAML without version 1.1's surprises, in which a key cannot repeat.

    `no` is a word (and a negation cue), `1e-4` is a number, `010` is ten, and there are no dates.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (_TAG + kind, re.compile(rf"(?:{pattern})\Z", re.IGNORECASE))
            for kind, pattern in {
                "null": "~|null|",
                "bool": "true|false",
                "int": "[-+]?[0-9]+",
                "float": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?",
                "merge": "<<",
            }.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def _load(content: str | bytes, key: str = "", name: str = "") -> Any:
    """A whole config from the file `name`, or the value of one key."""
    _require_modest(content, key or name)
    loader = _Loader(content)
    node = loader.get_single_node()
    if node is None:
        return None
    _keep_text(node, key)
    return loader.construct_document(node)


def _require_modest(content: str | bytes, name: str) -> None:
    """Before anything is built. An alias counts as all that it stands for."""
    too_much = InputError(
        f"{name} is nested over {_DEEPEST} deep, or its aliases make over {_MOST_VALUES:,} values. Simplify "
        "it."
    )
    opened: list[tuple[str, int]] = []
    sizes, count = dict[str, int](), 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", count))
            sizes[opened[-1][0]] = _MOST_VALUES  # it must not hold itself
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > _DEEPEST or count > _MOST_VALUES:
            raise too_much


def _keep_text(node: yaml.Node, key: str) -> None:
    """Mark the values of text settings as text: the revision `0123e45` and the grade `True` stay as typed."""
    if isinstance(node, yaml.MappingNode) and key in _AXIS_KEYS:
        for label, settings in node.value:
            label.tag = _TAG + "str"
            _keep_text(settings, "")
    elif isinstance(node, yaml.MappingNode) and (key in ("", SWEEP) or _is_section(key)):
        for name, value in node.value:
            _keep_text(value, f"{key}.{name.value}".removeprefix("."))
    elif isinstance(node, yaml.SequenceNode) and (tuple[str, ...] in _types(key) or key in _AXIS_KEYS):
        for item in node.value:
            if isinstance(item, yaml.ScalarNode):
                item.tag = _TAG + "str"
    elif isinstance(node, yaml.ScalarNode) and str in _types(key) and node.tag != _TAG + "null":
        node.tag = _TAG + "str"


def _read(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() in _ENDINGS_OF_DATA:
        raise InputError(
            f"{path} is data, where a YAML config may stand. Data goes after --data, or in the place of "
            "DATA. A command reads one DATA: join two files, or put them in a folder as train.csv and "
            "test.csv."
        )
    try:
        content = _load(path.expanduser().read_bytes(), name=str(path))
    except OSError as error:
        raise InputError(
            f"Cannot read the config {path}: {error.strerror}. Data goes after --data."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{path} is not a config, which maps keys to values. Data goes after --data.")
    keys = [key for key, _ in _leaves(content or {})]
    if twice := sorted({key for key in keys if keys.count(key) > 1}):
        raise InputError(f"{path}: {', '.join(twice)} is given twice, dotted and in its section. Keep one.")
    return content or {}


def explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.200})"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}{got}."


def corners(config: Config, key: str) -> Sequence[Any]:
    """The values that bound what a key takes in a study."""
    dimension = (config.search.space or {}).get(key)
    drawn = () if dimension is None else dimension.choices or dimension.bounds
    asked = [settings[key] for settings in config.search.first_trials if key in settings]
    return [settings_of(config)[key], *drawn, *asked]
