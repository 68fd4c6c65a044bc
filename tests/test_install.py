"""The package as users install it, run outside the checkout."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv

import pytest

from studies import ROOT, pairs, tiny_settings


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_tunes_on_the_sample(source, tmp_path):
    target = f"git+file://{ROOT}"
    if source == "wheel":
        # A build writes into its source, which other tests may be reading.
        left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
        copy = shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", copy)
        (target,) = (tmp_path / "dist").glob("*.whl")
    elif not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", target)
    # It borrows the dependencies, but not this checkout: a borrowed folder's own .pth files are ignored.
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    outside = {
        "cwd": tmp_path,
        "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
    }
    assert str(packages) in run(python, "-c", "import gradetune; print(gradetune.__file__)", **outside)
    if source == "git":
        own = {file.relative_to(ROOT / "platform") for file in (ROOT / "platform").rglob("*.yaml")}
        assert all((packages / file).exists() for file in own)
        assert "test_ua" in run(python.with_name("gradetune"), "check", "sample", **outside)
        return
    settings = pairs(tiny_settings({"search.trials": 2, "train.epochs": 1, "train.batch_size": 64}))
    output = run(python.with_name("gradetune"), "tune", "--data", "sample", "--json", *settings, **outside)
    assert json.loads(output)["model_uri"] == "models:/sample/1"
