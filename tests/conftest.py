"""No test touches the user's own state, Ray cluster or MLflow server."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing

import pytest

from gradetune.environment import NO_TELEMETRY


@pytest.fixture(scope="session", autouse=True)
def isolated():
    short = tempfile.mkdtemp(prefix="gt", dir="/tmp")  # Ray's socket paths hold at most 107 bytes
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("RAY_", "MLFLOW_", "GRADETUNE_USER"))]:
            patch.delenv(name)
        own = {
            "RAY_TMPDIR": short,
            "RAY_AUTH_TOKEN_PATH": f"{short}/token",
            "GRADETUNE_HOME": f"{short}/home",
        }
        # Ray's workers import the tests' own modules too.
        for name, value in (own | NO_TELEMETRY | {"PYTHONPATH": os.path.dirname(__file__)}).items():  # noqa: PTH120
            patch.setenv(name, value)
        yield
    shutil.rmtree(short, ignore_errors=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def local_ray():
    """An embedded Ray, which studies in this process then use."""
    from gradetune.cluster.connection import connected

    with connected():
        yield


@pytest.fixture
def browser():
    from selenium import webdriver

    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        assert not os.environ.get("CI"), "install chromium and chromium-driver"
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    # Chromium's own services must reach nothing either. What the page asks for is still logged.
    nowhere = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", nowhere):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.set_window_size(1200, 900)
        yield chrome


@pytest.fixture(scope="session", autouse=True)
def migrated_once(isolated):
    """MLflow takes over a second to make its tables. Each later store of this process gets a copy of them."""
    from mlflow.store.db import utils

    migrate, tables = utils._initialize_tables, sqlite3.connect(":memory:", check_same_thread=False)

    def initialize(engine):
        if engine.name != "sqlite":
            return migrate(engine)
        with closing(sqlite3.connect(engine.url.database)) as own:
            is_empty = not own.execute("SELECT 1 FROM sqlite_master").fetchone()
            if is_empty and tables.execute("SELECT 1 FROM sqlite_master").fetchone():
                return tables.backup(own)
            migrate(engine)
            return own.backup(tables) if is_empty else None

    with pytest.MonkeyPatch.context() as patch, closing(tables):
        patch.setattr(utils, "_initialize_tables", initialize)
        yield


@pytest.fixture(scope="module", autouse=True)
def fewer_probes(request):
    """Every study, update and gate grades 800 of them. Only tests of the probes themselves need as many."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("all_probes"):
            patch.setattr("gradetune.evaluation.probes._FOR_A_QUESTION", 1)
        yield


def pytest_collection_modifyitems(items):
    """The longest files first, so that neither worker is left with one at the end."""
    first = (
        "test_faults",
        "test_hosts",
        "test_gpu_job",
        "test_driver",
        "test_cluster",
        "test_heads",
        "test_services",
        "test_update",
    )
    items.sort(key=lambda item: first.index(item.path.stem) if item.path.stem in first else len(first))
