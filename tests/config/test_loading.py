import re

import pytest
import yaml

from gradetune.config.loading import (
    fields,
    merge_settings,
    parse_config,
    parse_pairs,
    settings_of,
    with_overrides,
)
from gradetune.config.schema import Config
from gradetune.errors import InputError


def from_pairs(*pairs):
    return parse_config(merge_settings(None, parse_pairs(pairs)))


@pytest.fixture
def from_yaml(tmp_path):
    def load(text, *pairs):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return parse_config(merge_settings(path, parse_pairs(pairs)))

    return load


@pytest.mark.parametrize(
    ("key", "meant"),
    [("train.epoch", "train.epochs"), ("lambda", "loss.lambda"), ("train.dropout", "model.dropout")],
)
def test_an_unknown_key_gets_a_suggestion(key, meant):
    with pytest.raises(InputError, match=re.escape(f"{key}: no such setting. Did you mean {meant!r}?")):
        from_pairs(f"{key}=1")


def test_all_errors_come_at_once():
    with pytest.raises(InputError) as caught:
        from_pairs("trian.seed=1", "loss.lambda=-1", "train.epochs=many", "tagger.thresholds=0.2,0.8")
    keys = {line.partition(":")[0] for line in str(caught.value).splitlines()}
    assert keys == {"trian.seed", "loss.lambda", "train.epochs", "tagger.thresholds"}


VALUES = [
    ("train.epochs", "3", 3),
    ("train.seed", "010", 10),
    ("train.learning_rate", "1e-4", 1e-4),
    ("loss.lambda", ".5", 0.5),
    ("loss.nce", "False", False),
    ("loss.nce", "off", False),
    ("model.dropout", "null", None),
    ("model.name", "null", None),
    ("model.revision", "0123456", "0123456"),
    ("model.revision", "123e456", "123e456"),
    ("data.source", "2024-13-45", "2024-13-45"),
    ("data.columns.grade", "1.10", "1.10"),
    ("data.columns.grade", "true", "true"),
    ("data.ways", "3", 3),
    ("data.levels", "[No, Yes]", ["No", "Yes"]),
    ("data.levels", "[False, True]", ["False", "True"]),
    ("data.levels", "[0, 0.5, 1]", ["0", "0.5", "1"]),
    ("data.levels", "null", None),
    ("tagger.thresholds", "[0.66, 0.33]", [0.66, 0.33]),
    ("tagger.negation_cues", "[no, off, null]", ["no", "off", "null"]),
    ("tagger.negation_suffixes", "[]", []),
    ("nssc.extra_cues", "[nicht]", ["nicht"]),
    ("nssc.weights", "{heat: 2, on: 0}", {"heat": 2, "on": 0}),
]


@pytest.mark.parametrize(("key", "text", "value"), VALUES)
def test_a_value_means_the_same_as_a_pair_and_in_a_file(key, text, value, from_yaml):
    *sections, name = key.split(".")
    nested = "".join(f"{section}: {{" for section in sections) + f"{name}: {text}" + "}" * len(sections)
    assert settings_of(from_pairs(f"{key}={text}"))[key] == value
    assert settings_of(from_yaml(f"{key}: {text}"))[key] == value
    assert settings_of(from_yaml(nested))[key] == value


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("tagger.thresholds", "0.8,0.4", [0.8, 0.4]),
        ("tagger.thresholds", "0.5", [0.5]),
        ("tagger.negation_cues", "no,don't", ["no", "don't"]),
        ("prompt.instruction", "Grade: a=b # [now", "Grade: a=b # [now"),
        ("prompt.instruction", "null", "null"),
    ],
)
def test_pairs_need_no_brackets_or_quotes(key, text, value):
    assert settings_of(from_pairs(f"{key}={text}"))[key] == value


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("train.epochs", "Write KEY=VALUE"),
        ("tagger.thresholds=[0.8,", "brackets and quotes"),
        ("train.epochs=!!int x", "cannot read the value"),
        ("train.epochs=2.5", "train.epochs: "),
        ("train.epochs=1:30", "train.epochs: "),
        ("train.epochs=true", "train.epochs: Input should be a number"),
        ("model.dropout=false", "model.dropout: Input should be a number"),
        ("loss.tau=nan", "loss.tau: "),
    ],
)
def test_bad_pairs(pair, message):
    with pytest.raises(InputError, match=message):
        from_pairs(pair)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epochs: 1}\ntrain: {seed: 2}", "'train' is given twice"),
        ("train: {epochs: 1}\ntrain.epochs: 2", "train.epochs is given twice"),
        ("train:\n\tepochs: 1", r"(?s)config\.yaml is not valid YAML.*line 2"),
        (b"model.name: caf\xe9", "not valid YAML"),
        ("question,answer\nWhy?,Because", "Data goes after --data"),
        ("format: 2\nnew_setting: 1", "format version 2.*Upgrade gradetune"),
        ("search.space: wide\nsearch.space.loss.tau: [1]", "search.space: map dotted keys"),
    ],
)
def test_bad_files(text, message, from_yaml):
    with pytest.raises(InputError, match=message):
        from_yaml(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the config .*absent\.yaml"):
        merge_settings(tmp_path / "absent.yaml", None)


@pytest.mark.parametrize("text", ["", "# nothing\n", "train:\n", "\ufeffformat: 1\r\n"])
def test_a_file_that_sets_nothing_gives_the_defaults(text, from_yaml):
    assert from_yaml(text) == Config()


def test_pairs_go_over_the_file(from_yaml):
    config = from_yaml("train: {<<: {epochs: 2}, seed: 7}", "train.seed=8", "train.seed=9")
    assert (config.train.epochs, config.train.seed) == (2, 9)


def test_pairs_change_and_remove_single_dimensions(from_yaml):
    text = "search:\n  space:\n    loss.tau: [1e-2, 1e-1]\n    loss.lambda: [0, 1]\n    train.seed: [1, 2]"
    space = from_yaml(text, "search.space.loss.lambda=[0.5]", "search.space.train.seed=null").search.space
    assert {key: d.choices for key, d in space.items()} == {"loss.tau": (0.01, 0.1), "loss.lambda": (0.5,)}


def test_a_resolved_config_loads_again(from_yaml):
    config = from_pairs(
        "method=nssc", "data.levels=0,1", "search.space.loss.tau={low: 1e-5, high: 1, log: true}"
    )
    assert settings_of(config).keys() == fields().keys()
    assert parse_config(settings_of(config)) == config
    assert from_yaml(yaml.safe_dump(config.model_dump(mode="json"))) == config


def test_nssc_as_a_grader_defaults_to_the_papers_values():
    nssc = from_pairs("method=nssc", "nssc.beta=0").nssc
    assert (nssc.alpha, nssc.beta, nssc.gamma) == (0.6, 0, 0.4)


def test_a_changed_copy_is_validated():
    assert with_overrides(from_pairs("train.seed=3"), {"loss.lambda": 0}) == from_pairs(
        "train.seed=3", "loss.lambda=0"
    )
    with pytest.raises(InputError, match=r"loss\.tau"):
        with_overrides(Config(), {"loss.tau": 0})
