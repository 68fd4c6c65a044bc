import os
import socket
import subprocess
import sys

import datasets
import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.scale import infer_scale
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError

HUB_ORDER = ["correct", "contradictory", "partially_correct_incomplete", "irrelevant", "non_domain"]
CARD = """---
configs:
- config_name: default
  data_files:
  - {split: test_ua, path: data/test-ua-*}
  - {split: train, path: data/train-*}
---
"""


def part(labels):
    rows = [{"question": "Q", "reference_answer": "R", "student_answer": "NA", "label": n} for n in labels]
    features = dict.fromkeys(rows[0], datasets.Value("string")) | {
        "label": datasets.ClassLabel(names=HUB_ORDER)
    }
    return datasets.Dataset.from_list(rows, features=datasets.Features(features))


def write_repository(folder, train):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(CARD)
    part(train).to_parquet(folder / "data/train-00001.parquet")
    part([-1]).to_parquet(folder / "data/test-ua-00001.parquet")
    return folder


def test_labels_go_by_name_and_not_by_the_hubs_order(tmp_path):
    corpus = read_corpus(write_repository(tmp_path / "set", range(5)), DataConfig())
    *train, test = corpus.answers
    assert [infer_scale(train, DataConfig()).level(answer) for answer in train] == [4, 2, 3, 1, 0]
    assert (test.split, test.student_answer, test.grade) == ("test_ua", "NA", None)
    assert corpus.table.rows[0] == ["Q", "R", "NA", "correct", "train"]


def test_a_changed_folder_is_not_served_from_the_cache(tmp_path):
    for label in (0, 1):
        corpus = read_corpus(write_repository(tmp_path / "set", [label]), DataConfig())
        assert corpus.answers[0].grade == HUB_ORDER[label]


def test_saved_splits_whose_columns_differ(tmp_path):
    splits = {"test": part([0]).remove_columns("label"), "train": part([3])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "set")
    corpus = read_corpus(tmp_path / "set", DataConfig())
    assert [(a.split, a.grade) for a in corpus.answers] == [("train", "irrelevant"), ("test", None)]
    assert corpus.table.rows == [["Q", "R", "NA", "irrelevant", "train"], ["Q", "R", "NA", None, "test"]]


def test_a_damaged_download(tmp_path):
    folder = write_repository(tmp_path / "set", [0])
    (folder / "data/train-00001.parquet").write_text("cut short")
    with pytest.raises(InputError, match="Download it again"):
        read_corpus(folder, DataConfig())


UNREACHABLE = """
import time
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError

waits = []
time.sleep = waits.append
try:
    read_corpus("scientsbank", DataConfig())
except InputError as error:
    print(error, f"Waited {sum(waits)} s.")
"""


def test_an_unreachable_hub_gives_the_way_to_a_local_copy_at_once(tmp_path):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and "proxy" not in k.lower()}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # never listens, so each connection is refused
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        command = [sys.executable, "-c", UNREACHABLE]
        output = subprocess.check_output(command, env=inherited | hub, cwd=tmp_path, text=True, timeout=120)
    for words in ("nkazi/SciEntsBank", "local copy", "data.corpus=scientsbank", "Waited 0 s."):
        assert words in output
