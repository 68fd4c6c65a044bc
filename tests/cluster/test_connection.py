import os
import stat
from pathlib import Path

import pytest

from gradetune import InputError
from gradetune.cluster.connection import connected, runtime_environment
from gradetune.cluster.local import local_environment
from gradetune.cluster.services import free_port


def test_a_private_home_hides_nothing_that_the_user_has(tmp_path, monkeypatch, home):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_TOKEN_PATH", "HF_HOME", "XDG_CACHE_HOME", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.delenv(name, raising=False)
    environment = local_environment()
    assert Path(environment["HOME"], "ray_bootstrap_config.yaml").read_text().strip() == "{}"
    assert not (tmp_path / "ray_bootstrap_config.yaml").exists()
    assert environment["HF_HOME"] == f"{tmp_path}/.cache/huggingface"
    assert environment["AWS_SHARED_CREDENTIALS_FILE"] == f"{tmp_path}/.aws/credentials"
    assert environment["GRADETUNE_HOME"] == str(home)
    token = tmp_path / ".ray" / "auth_token"
    assert environment["RAY_AUTH_TOKEN_PATH"] == str(token)
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    first = token.read_text()
    local_environment()
    assert token.read_text() == first and len(first) == 64


def test_a_joined_cluster_is_sent_code_and_no_variables():
    sent = runtime_environment()
    assert list(sent) == ["py_modules"]
    assert Path(sent["py_modules"][0], "training", "loop.py").exists()


@pytest.mark.parametrize(("scheme", "message"), [("", "Cannot join"), ("http://", "ray job submit")])
def test_an_address_that_cannot_be_joined_is_refused(monkeypatch, scheme, message):
    monkeypatch.setenv("RAY_ADDRESS", f"{scheme}127.0.0.1:{free_port()}")
    before = dict(os.environ)
    with pytest.raises(InputError, match=message), connected():
        pass
    assert {name: os.environ.get(name) for name in before} == before
    assert "GLOO_SOCKET_IFNAME" not in os.environ.keys() - before.keys()
