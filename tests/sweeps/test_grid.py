"""From a sweep's config to its cells."""

import pytest
import yaml

from gradetune import InputError
from gradetune.cli.options import with_config
from gradetune.config.loading import parse_pairs
from gradetune.sweeps.grid import Grid
from gradetune.tuning.request import StudyRequest
from studies import answers_file

TEXT = """
train: {epochs: 3, learning_rate: 1.0e-5}
search: {space: {loss.lambda: [0.2, 0.4], loss.tau: [0.1, 0.2]}}
sweep:
  models:
    0.60: {model: {name: Qwen/Qwen3-0.6B, revision: 0123e45}, search.trials: 5, train.epochs: 4}
    big: Qwen/Qwen3-8B
  data:
    beetle: {data.source: beetle, data.corpus: beetle}
    science: scientsbank
  variants:
    ALL:
    CE: {loss.lambda: 0, train.epochs: 5}
"""


@pytest.fixture
def read(tmp_path):
    def read(*pairs, text=TEXT, data=None):
        (tmp_path / "my sweep.yaml").write_text(text)
        return Grid.read(tmp_path / "my sweep.yaml", data, None, parse_pairs(pairs))

    return read


def test_a_variant_goes_over_its_model_and_that_over_the_base(read):
    grid = read("train.batch_size=4")
    cells = {(*cell.labels.values(),): cell for cell in grid.cells}
    assert (grid.name, len(cells), grid.settings.seeds) == ("my-sweep", 8, (0, 1, 2))
    epochs = {(model, variant): cell.config.train.epochs for (model, _, variant), cell in cells.items()}
    assert epochs == {("0.60", "ALL"): 4, ("0.60", "CE"): 5, ("big", "ALL"): 3, ("big", "CE"): 5}
    assert {cell.config.train.batch_size for cell in grid.cells} == {4}
    assert cells["0.60", "beetle", "ALL"].config.model.revision == "0123e45"


def test_only_a_cell_with_a_budget_searches_and_never_what_its_variant_fixes(read):
    cells = {(*cell.labels.values(),): cell for cell in read("search.trials=2").cells}
    assert {labels[0]: cell.searches for labels, cell in cells.items()} == {"0.60": True, "big": False}
    ablated = cells["0.60", "beetle", "CE"].config
    assert (list(ablated.search.space), ablated.loss.lambda_, ablated.search.trials) == (["loss.tau"], 0, 2)
    assert all(cell.searches for cell in read("sweep.models=big", "search.trials=2").cells)


def test_pairs_pick_add_and_edit_labels(read):
    grid = read(
        "sweep.models=0.60,Qwen/Qwen3-4B", "sweep.variants=[CE]", "sweep.data=science", "sweep.seeds=7,8"
    )
    assert [(*cell.labels.values(),) for cell in grid.cells] == [
        ("0.60", "science", "CE"),
        ("Qwen3-4B", "science", "CE"),
    ]
    assert grid.settings.seeds == (7, 8)
    edited = read("sweep.models.0.60.search.trials=9").cells[0]
    assert (edited.config.search.trials, edited.config.train.epochs) == (9, 4)


def test_another_model_or_file_does_not_keep_the_label_of_what_it_replaces(read, tmp_path):
    grid = read("model.name=someone/else", "sweep.data=beetle", data=answers_file(tmp_path / "mine.csv"))
    assert [(*cell.labels.values(),) for cell in grid.cells] == [
        ("else", "mine", "ALL"),
        ("else", "mine", "CE"),
    ]
    assert {cell.model for cell in read("model.name=Qwen/Qwen3-8B").cells} == {"big"}


def test_a_variant_may_change_the_method_and_the_model(read):
    variants = {"net": {"model.name": "a/b"}, "nssc": {"method": "nssc"}}
    net, nssc = read(text=yaml.safe_dump({"data.source": "sample", "sweep": {"variants": variants}})).cells
    assert (net.model, nssc.model, nssc.config.nssc.alpha) == ("various", "various", 0.6)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("sweep.seed=1", "Did you mean 'seeds'"),
        ("sweep.seeds=[1,1]", "sweep.seeds: a seed is given twice"),
        ("train.seed=1", "Give sweep.seeds"),
        ("sweep.variants=CF", "there is no variant 'CF'"),
        ("sweep.variants={a: 3}", "map keys to values"),
        (
            "sweep.variants.CE.loss.lamda=1",
            r"Did you mean 'loss\.lambda'\? \(In the sweep's 0\.60, beetle, CE\.\)$",
        ),
        ("sweep.variants.CE.data.ways=3", "other answers than those it is compared with"),
        ("sweep.variants.XX.loss.tau=1", "one of the labels ALL, CE"),
        ("sweep.models.big.cluster.storage=/x", "same for the whole sweep"),
        ("sweep.models=[a/x, b/x]", "empty or repeated"),
        ("sweep.models={a b: x/y, a+b: x/z}", "registered under one name"),
        ("sweep.models={}", "list them, or set model.name"),
        ("sweep.gpu_hours=0", "sweep.gpu_hours: Input should be greater than 0"),
        (
            "sweep.published={source: s, rows: [{figures: {tset: {qwk: 1}}}]}",
            "sweep.published.rows.0.figures",
        ),
        ("sweep.format=2", "Upgrade gradetune"),
    ],
)
def test_what_is_wrong_is_named(read, pair, message):
    with pytest.raises(InputError, match=message):
        read(pair)


def test_tune_sends_a_sweeps_config_to_sweep():
    with pytest.raises(InputError, match="`gradetune sweep`"):
        StudyRequest("tune", yaml.safe_load(TEXT), None, None, None)


@pytest.mark.parametrize(
    ("arguments", "gets_default"),
    [
        ([], True),
        (["--resume", "cluster.hardware=mine.yaml"], True),
        (["--name", "x", "mine.yaml"], False),
        (["--resume", "--name", "x"], False),
    ],
)
def test_a_job_falls_back_on_its_own_config(arguments, gets_default):
    assert with_config(arguments, "own.yaml") == ["own.yaml"] * gets_default + arguments


def test_each_combination_of_the_grid_is_a_variant(read):
    text = "data.source: sample\nsweep:\n  models: [a/b]\n"
    text += "  grid: {loss: {lambda: [0, 0.6]}, tagger.thresholds: [[0.5], [0.6, 0.2]]}"
    cells = read("sweep.grid.loss.lambda=[0, 1]", text=text).cells
    assert [cell.variant for cell in cells][::3] == [
        "loss.lambda=0, tagger.thresholds=[0.5]",
        "loss.lambda=1, tagger.thresholds=[0.6,0.2]",
    ]
    assert [(cell.config.loss.lambda_, len(cell.config.tagger.thresholds)) for cell in cells] == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    assert cells[2].varied == {"loss.lambda": 1, "tagger.thresholds": [0.5]}
    for pair, told in {
        "sweep.grid.loss.tau=0.1": "give each setting a list",
        "sweep.grid.loss.tau=[0.1, 0.1]": "is there twice",
        "sweep.grid.loss.tau=[]": "sweep.grid",
        "sweep.grid.loss.taw=[0.1]": "loss.tau",
        "sweep.grid.data.ways=[2, 3]": "other answers",
        "loss.lambda=0.3": "sweep.grid varies it",
    }.items():
        with pytest.raises(InputError, match=told):
            read(pair, text=text)


def test_a_frozen_size_gets_a_head_only_where_diffcls_settings_vary(read):
    text = "data.source: sample\nmethod: stack\nsweep: {models: {small: {stack.models: [a/b]}}}"
    (cell,) = read(text=text).cells
    assert (cell.config.model.name, cell.config.head.trials) == ("a/b", 0)
    assert [cell.config.head.trials for cell in read("sweep.grid.loss.lambda=[0, 1]", text=text).cells] == [
        1,
        1,
    ]
    with pytest.raises(InputError, match="add method: stack"):
        read("method=diffcl", text=text)
