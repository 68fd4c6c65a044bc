import errno
import os
import threading
from types import SimpleNamespace

import pytest
import torch

from gradetune.errors import InputError
from gradetune.storage import Folder
from gradetune.training.checkpoints import begin_checkpoint, load_checkpoint, save_checkpoint
from gradetune.training.records import Progress
from s3 import s3_bucket
from tiny import Rig, tiny_config


@pytest.fixture
def engine():
    return Rig.of(tiny_config("bert")).engine


def save(folder, engine, step, keep):
    torch.nn.init.constant_(engine.network.head.bias, step)
    save_checkpoint(folder, engine, Progress(step=step), keep)


def test_an_unsealed_checkpoint_is_ignored_and_later_removed(engine, tmp_path):
    folder = Folder.at(tmp_path)
    assert load_checkpoint(folder, engine) == Progress()
    for step in (9, 10):
        save(folder, engine, step, keep=2)
    (tmp_path / "step-000000010-00000" / "COMPLETE").unlink()
    assert load_checkpoint(folder, engine).step == engine.network.head.bias[0] == 9
    save(folder, engine, 11, keep=2)
    assert folder.names() == ["step-000000009-00000", "step-000000011-00000"]


def test_only_the_newest_are_kept(engine, tmp_path):
    folder = Folder.at(tmp_path)
    for step in (8, 9, 10):
        save(folder, engine, step, keep=2)
    assert folder.names() == ["step-000000009-00000", "step-000000010-00000"]
    assert load_checkpoint(folder, engine).step == 10


def test_a_newer_format_is_refused(engine, tmp_path):
    save_checkpoint(Folder.at(tmp_path), engine, Progress(format=99), keep=1)
    with pytest.raises(InputError, match="format version 99"):
        load_checkpoint(Folder.at(tmp_path), engine)


def test_a_checkpoint_that_fails_in_the_background_keeps_the_one_before(engine, tmp_path, monkeypatch):
    def full_disk(_):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOSPC, "No space left on device")

    folder = Folder.at(tmp_path)
    save(folder, engine, 1, keep=1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        complete = begin_checkpoint(folder, engine, 2, 0, keep=1)
        with pytest.raises(OSError, match="No space"):
            complete(Progress(step=2))
    assert not (tmp_path / "step-000000002-00000" / "progress.json").exists()
    assert load_checkpoint(folder, engine).step == 1


def test_from_s3_a_rank_fetches_its_own_shards_alone(monkeypatch):
    names = [
        f"{kind}zero_pp_rank_{rank}_mp_rank_00_optim_states.pt" for kind in ("", "bf16_") for rank in (1, 11)
    ]
    names, sizes = [*names, "mp_rank_00_model_states.pt"], {}
    engine = SimpleNamespace(
        save=lambda folder: [(folder / name).write_text("state") for name in names],
        load=lambda folder: sizes.update({name: (folder / name).stat().st_size for name in names}),
    )
    with s3_bucket() as uri:
        save_checkpoint(Folder.at(uri), engine, Progress(step=3), keep=1)
        monkeypatch.setattr("gradetune.training.collectives.rank", lambda: 1)
        assert load_checkpoint(Folder.at(uri), engine).step == 3
    assert list(sizes.values()) == [5, 0, 5, 0, 5]
