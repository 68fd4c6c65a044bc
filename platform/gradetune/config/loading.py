"""From YAML files and KEY=VALUE pairs to a validated `Config`.

In between, settings are a flat mapping of dotted keys, which is also how they are searched and logged.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..errors import InputError, require_format, suggestion
from .schema import CONFIG_FORMAT, Config
from .section import Section

Settings = dict[str, Any]
_SPACE = "search.space"


@cache
def fields() -> dict[str, FieldInfo]:
    """Every setting by its dotted key."""

    def walk(section: type[Section], prefix: str) -> Iterator[tuple[str, FieldInfo]]:
        for name, field in section.model_fields.items():
            key = prefix + (field.alias or name)
            if isinstance(field.default, Section):
                yield from walk(type(field.default), f"{key}.")
            else:
                yield key, field

    return dict(walk(Config, ""))


def unknown_key(key: str) -> str:
    """What to tell a user who wrote a key that does not exist."""
    same_ending = [known for known in fields() if known.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = suggestion(key, same_ending, cutoff=0) or suggestion(key, fields())
    return f"{key}: no such setting.{hint or ' docs/settings.md lists them all.'}"


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    """Dotted keys from nested sections. A setting whose value is a mapping stays whole."""
    flat: Settings = {}
    for name, value in nested.items():
        key = f"{prefix}{name}"
        is_section = any(known.startswith(f"{key}.") for known in fields())
        if is_section and (value is None or isinstance(value, Mapping)):
            flat |= flatten(value or {}, f"{key}.")
        else:
            flat[key] = value
    return flat


def settings_of(config: Config) -> Settings:
    return flatten(config.model_dump(mode="json"))


def build(settings: Mapping[str, Any]) -> Config:
    """Validate settings, and report all that is wrong with them at once."""
    require_format(settings.get("format", CONFIG_FORMAT), CONFIG_FORMAT, "The configuration")
    problems = [unknown_key(key) for key in settings if key not in fields()]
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
        problems += [_explain(problem) for problem in error.errors()]
    if problems:
        raise InputError("\n".join(problems))
    return config


def changed(config: Config, settings: Mapping[str, Any]) -> Config:
    """A validated copy of `config` with some dotted keys replaced."""
    return build(settings_of(config) | dict(settings))


def gather(config: str | Path | Mapping[str, Any] | None, settings: Mapping[str, Any] | None) -> Settings:
    """The user's settings: a YAML file or a mapping, then `settings` over it."""
    gathered = flatten(config if isinstance(config, Mapping) else _read(Path(config)) if config else {})
    for key, value in flatten(settings or {}).items():
        gathered[key] = value
    # `search.space.KEY=...` changes one dimension of the space; null removes it.
    for key in [key for key in gathered if key.startswith(f"{_SPACE}.")]:
        space = dict(gathered.get(_SPACE) or {}) | {key.removeprefix(f"{_SPACE}."): gathered.pop(key)}
        gathered[_SPACE] = {name: dimension for name, dimension in space.items() if dimension is not None}
    return gathered


def parse_pairs(pairs: Iterable[str]) -> Settings:
    """KEY=VALUE arguments. A value is YAML, except that a text setting takes it as typed."""
    settings: Settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not a setting. Write KEY=VALUE, such as train.epochs=3.")
        annotation = fields()[key].annotation if key in fields() else None
        if annotation is str or (str in get_args(annotation) and text != "null"):
            settings[key] = text
            continue
        is_list = "tuple[" in str(annotation) and text != "null" and not text.lstrip().startswith("[")
        try:
            settings[key] = yaml.load(f"[{text}]" if is_list else text, _Loader)
        except yaml.YAMLError as error:
            raise InputError(f"{key}: cannot read the value {text!r}. Check its brackets and quotes.") from error
    return settings


class _Loader(yaml.SafeLoader):
    """YAML in which `no` and `off` are words (`no` is a negation cue), and a key cannot repeat."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_word_or_bool(self, node: yaml.ScalarNode) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_word_or_bool)


def _read(path: Path) -> Mapping[str, Any]:
    try:
        content = yaml.load(path.expanduser().read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Data goes after --data.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{path} is not a config, which maps keys to values. Data goes after --data.")
    return content or {}


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}{got}."
