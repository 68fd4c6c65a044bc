import errno
import os
import subprocess
import sys

import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune import GradetuneError
from gradetune.registry.store import client, reaching_mlflow
from studies import versions_of

ODD_FOLDERS = ["why? a%20b, 100% of #1, ü"]


@pytest.mark.parametrize("folder", ODD_FOLDERS)
def test_the_embedded_store_lies_in_a_home_of_any_name(folder, tmp_path, monkeypatch):
    data = saved(world(), tmp_path / "answers.csv")
    monkeypatch.setenv("GRADETUNE_HOME", str(home := tmp_path / "homes" / folder))
    outcome = trained("quiz", data, nssc())
    assert versions_of("quiz") == [1] and gradetune.promote("quiz", 1)["promoted"]
    registered, unregistered = (
        gradetune.grade(outcome[key], data).rows for key in ("model_uri", "grader_folder")
    )
    assert [row[:-1] for row in registered] == [row[:-1] for row in unregistered]
    assert registered[0][-1] == "quiz/1" and unregistered[0][-1].startswith("nssc-")
    assert gradetune.report("quiz", tmp_path / "report.html", nssc=False)["artifact"]
    assert (home / "mlflow.db").is_file() and list(home.parent.iterdir()) == [home]


def test_mlflow_is_blamed_only_for_what_fails_inside_it(tmp_path, monkeypatch):
    with pytest.raises(GradetuneError, match=r"MLflow at sqlite.* failed"), reaching_mlflow():
        client().get_run("0" * 32)
    with pytest.raises(ZeroDivisionError), reaching_mlflow():
        _ = 1 / 0
    with pytest.raises(GradetuneError, match=r"^A file could not be used"), reaching_mlflow():
        (tmp_path / "absent").read_text()

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "file").touch()
    run = client().create_run(client().create_experiment("full", (tmp_path / "artifacts").as_uri()))
    monkeypatch.setattr("shutil.copyfileobj", full)
    with pytest.raises(GradetuneError, match=r"^The disk is full"), reaching_mlflow():
        client().log_artifact(run.info.run_id, str(tmp_path / "file"))


def test_registering_clears_what_killed_processes_left_in_the_home(home, tmp_path):
    leave = "from gradetune.storage import *; left = scratch_folder(home()); left.__enter__(); os._exit(9)"
    subprocess.run([sys.executable, "-c", leave], check=False)
    (first_releases := home / ".model-ab_12xyz").mkdir()
    os.utime(first_releases, (0, 0))
    assert len(list(home.glob(".*"))) == 2
    trained("quiz", saved(world(), tmp_path / "answers.csv"), nssc())
    assert list(home.glob(".*")) == []
