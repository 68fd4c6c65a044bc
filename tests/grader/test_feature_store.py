import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradetune
from graders import UNDEFENDED, saved, trained, world
from gradetune import InputError
from gradetune.cli.app import main
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.modeling.feature_store import LIMIT, FeatureStore, stored_files
from gradetune.modeling.prompt import Encoded
from tiny import shared_model, tiny_model


def inputs(numbers):
    return [Encoded((5, n), (7,)) for n in numbers]


def model(given):
    return np.array([[one.prefix[1]] * 256 for one in given], np.float32).reshape(-1, 256)


def ran(numbers, name="a"):
    """Which of these a new process would run. It must get the right rows either way."""
    seen = []
    rows = FeatureStore(name).through(lambda own: seen.extend(own) or model(own), inputs(numbers))
    np.testing.assert_array_equal(rows, model(inputs(numbers)))
    return sorted(one.prefix[1] for one in seen)


def test_each_input_is_run_once_for_each_model_and_nobody_else_can_read_it(home):
    assert ran([1, 2]) == [1, 2] and ran([3, 2, 1]) == [3] and ran([]) == [] and ran([1], "b") == [1]
    assert not stat.S_IMODE((home / "features").stat().st_mode) & 0o077


def test_it_keeps_to_its_size_and_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv(LIMIT, str(25_000 / 2**30))
    ran(range(10)), ran(range(10, 20))
    for age, file in enumerate(stored_files()):
        os.utime(file, (age, age))
    assert ran(range(10)) == [] and ran(range(20, 30)) and gradetune.features()["bytes"] <= 25_000
    assert ran([0, 20]) == [] and ran([10]) == [10]
    monkeypatch.setenv(LIMIT, "0")
    assert ran([0]) == [0]
    monkeypatch.setenv(LIMIT, "4 GB")
    with pytest.raises(InputError, match="a number of GiB"):
        gradetune.features()


def test_writers_at_once_with_clearing_between_always_get_the_right_rows():
    def work(seed):
        rng, store = np.random.default_rng(seed), FeatureStore("a")
        for _ in range(25):
            own = inputs(rng.permutation(200)[:30].tolist())
            np.testing.assert_array_equal(store.through(model, own), model(own))
            gradetune.features(clear=rng.random() < 0.1)

    with ThreadPoolExecutor(3) as pool:
        assert len([*pool.map(work, range(3))]) == 3


def test_a_kill_in_a_write_a_damaged_file_and_a_full_disk_cost_only_time(home, monkeypatch, caplog):
    code = """import os, numpy; from gradetune.modeling.feature_store import *
from gradetune.modeling.prompt import Encoded
os.fsync = lambda _: os.kill(os.getpid(), 9)
FeatureStore("a").through(lambda _: numpy.zeros((1, 256), "f"), [Encoded((5, 1), (7,))])"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGKILL
    assert ran([1]) == [1]
    (file,) = (home / "features").iterdir()
    file.write_bytes(file.read_bytes()[:-8])
    assert ran([1]) == [1] and ran([1]) == []
    monkeypatch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left")))
    assert ran(range(2, 600)) == [*range(2, 600)] and caplog.text.count("takes no more") == 1


def test_other_weights_depths_and_precisions_never_get_each_others_rows(tmp_path):
    folder, given = tiny_model("deberta", tmp_path / "model"), inputs(range(8, 12))

    def check(bf16=False, **more):
        encoder = FrozenEncoder(folder, 64, stores=True, **more)
        assert not any(encoder.store(bf16).has(given))
        np.testing.assert_array_equal(encoder.run(given, bf16).outputs, encoder.outputs(given, bf16))

    check(), check(bf16=True), check(layers=1)
    assert all(
        FrozenEncoder(shutil.copytree(folder, tmp_path / "copy"), 64, stores=True).store(False).has(given)
    )
    tiny_model("deberta", folder, seed=1)
    check()


def test_a_second_study_encodes_nothing_and_plain_grading_stores_nothing(tmp_path, capsys):
    data = saved(world(), tmp_path / "answers.csv")
    settings = UNDEFENDED | {
        "method": "stack",
        "model.name": str(shared_model("deberta")),
        "search.stack": False,
    }
    first, files = trained("first", data, settings), set(stored_files())
    second = trained("second", data, settings)
    assert first["metrics"] == second["metrics"] and files and set(stored_files()) == files
    gradetune.Grader.load(second["model_uri"]).grade(world(seed=5))
    assert set(stored_files()) == files
    with pytest.raises(SystemExit):
        main(["features", "--clear"])
    assert "holds 0 of at most 4,096 MiB" in " ".join(capsys.readouterr().out.split()) and not stored_files()
