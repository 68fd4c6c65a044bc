import json

import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune.registry.evidence import EVIDENCE_TAG
from gradetune.registry.store import client, local_artifact


def test_lost_or_newer_evidence_is_never_guessed(tmp_path):
    def unchecked():
        checks = gradetune.promote("quiz", 1, dry_run=True)["checks"]
        return {check["name"]: check["detail"] for check in checks if check["status"] == "unchecked"}

    trained("quiz", saved(world(), tmp_path / "quiz.csv"), nssc(**{"gate.keep_answers": True}))
    assert not unchecked()

    file = local_artifact(client().get_model_version("quiz", 1).tags[EVIDENCE_TAG])
    file.write_text(json.dumps({"format": 99}))
    with pytest.raises(gradetune.InputError, match="Upgrade gradetune"):
        unchecked()
    file.unlink()
    assert "cannot be read" in unchecked()["held_out"]
