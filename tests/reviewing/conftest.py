import pytest

from graders import saved, tuned
from reviewers import TRAIN


@pytest.fixture(scope="session")
def registry(tmp_path_factory, migrated_once):
    """A stack of n-grams, as quiz/1."""
    folder = tmp_path_factory.mktemp("reviewed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        patch.setattr("gradetune.evaluation.probes._FOR_A_QUESTION", 1)
        tuned(
            "quiz",
            saved(TRAIN, folder / "quiz.csv"),
            {"method": "stack", "stack.models": [], "gate.max_fooled": 1},
        )
    return folder / "home"


@pytest.fixture
def home(registry, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(registry))
