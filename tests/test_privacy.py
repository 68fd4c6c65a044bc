"""Students' text is only where docs/privacy.md says that it is kept."""

import re
import stat
from dataclasses import replace

import pytest

import gradetune
from graders import saved, tuned, world
from gradetune.registry.evidence import Evidence
from gradetune.registry.models import version_at
from gradetune.registry.store import client
from gradetune.signals.hashes import row_hash
from gradetune.storage import state_folder

PLANTED = re.compile(rb"quorbl|kowalsk", re.IGNORECASE)
CHEAP = {"method": "stack", "stack.models": []}
BARE = {"data.columns.reference_answer": ""}


def planted(seed, questions):
    answers = world(questions, 24, seed)
    return [
        replace(a, student_answer=f"{a.student_answer} quorbly, by Kowalski{n}")
        for n, a in enumerate(answers)
    ]


def holders(home):
    """The kinds of place that have a student's words."""
    found = {
        file.relative_to(home).parts
        for file in home.rglob("*")
        if file.is_file() and PLANTED.search(file.read_bytes())
    }
    return {parts[4] if parts[0] == "artifacts" else parts[0] for parts in found}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"studies", "answers"}),
        (BARE, {"studies", "answers"}),
        (BARE | {"gate.keep_answers": False}, {"studies"}),
        pytest.param(
            BARE | {"gate.keep_answers": True, "tagger.reference": "top_graded"},
            {"studies", "evidence", "training", "reports", "graders"},
            id="asked",
        ),
    ],
)
def test_a_phrase_in_every_answer_is_found_only_where_answers_are_kept(tmp_path, home, settings, expected):
    tuned("quiz", saved(planted(0, 3), tmp_path / "a.csv"), CHEAP | settings)
    gradetune.report("quiz", tmp_path / "report.html", nssc=False)
    assert PLANTED.search((tmp_path / "report.html").read_bytes())
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600
    later, reading = (
        saved(planted(1, 4), tmp_path / "b.csv"),
        {k: v for k, v in settings.items() if k in BARE},
    )
    checks = gradetune.promote("quiz", 1, force=True, reason="a test")["checks"]
    assert {"name": "reproduces", "status": "passed"}.items() <= checks[1].items()
    if settings.get("gate.keep_answers") is not False:
        assert gradetune.update("models:/quiz/1", later, settings=reading)["new_questions"] == 1
    assert holders(home) == expected
    modes = {name: stat.S_IMODE((home / name).stat().st_mode) for name in (".", "studies", "artifacts")}
    assert set(modes.values()) == {0o700}


def test_each_lineage_has_its_own_salt_and_says_where_its_answers_were_kept(tmp_path, home):
    data = saved(answers := world(3, 24), tmp_path / "a.csv")
    for _ in range(2):
        tuned("quiz", data, CHEAP | {"defence.enabled": False})
    gradetune.update("models:/quiz/1", later := saved(world(3, 24, 1), tmp_path / "b.csv"))
    first, other, update = (
        set(Evidence.of_version(version_at(client(), f"models:/quiz/{n}")).seen) for n in (1, 2, 3)
    )
    assert first < update and first.isdisjoint(other) and first.isdisjoint(map(row_hash, answers))

    (home / "answers").rename(tmp_path / "on another machine")
    with pytest.raises(gradetune.InputError, match=f"are not in {home}/answers/quiz/"):
        gradetune.update("models:/quiz/1", later)
    result = gradetune.promote("quiz", 1)
    assert result["decision"] == "refused" and f"kept in {home}/answers" in result["notes"][0]
    assert gradetune.promote("quiz", 1, data=later)["rows"]["used"] == 12


@pytest.mark.parametrize(
    ("is_storage", "mode", "expected"),
    [(False, 0o755, 0o700), (False, 0o2775, 0o2770), (True, 0o2775, 0o2770), (True, 0o755, 0o750)],
)
def test_no_stranger_opens_the_state_and_a_group_that_shares_it_still_can(home, is_storage, mode, expected):
    (home / "studies").mkdir(parents=True)
    for folder in (home, home / "studies"):
        folder.chmod(mode)
    for name in ("studies", "answers"):
        state_folder(str(home) if is_storage else None, name)
        assert stat.S_IMODE((home / name).stat().st_mode) == expected
    assert stat.S_IMODE(home.stat().st_mode) == mode
