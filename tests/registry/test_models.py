import json
import subprocess
import sys

import pytest

import gradetune
from gradetune.grader.grader import graded_columns
from gradetune.registry import packaging
from gradetune.registry.models import register
from gradetune.registry.store import client, shown, tracking_uri
from gradetune.registry.tracking import MlflowRun, Tracker
from studies import runs_of, versions_of
from tiny import some_answers, tiny_config, tiny_job, trained_grader

ROWS = [
    {"question": a.question, "reference_answer": a.reference_answer, "student_answer": a.student_answer}
    for a in some_answers(9)
]
# An environment without gradetune, Ray or DeepSpeed, in which both versions are loaded before either is used.
LOAD_BOTH = """
import json, sys
sys.modules.update(gradetune=None, ray=None)
import mlflow.pyfunc, pandas
models = [mlflow.pyfunc.load_model(f"models:/grader/{version}") for version in (1, 2)]
rows = pandas.DataFrame(json.loads(sys.argv[1]))
print(json.dumps([model.predict(rows).to_dict("records") for model in models]))
assert "deepspeed" not in sys.modules
"""


def registered(folder, origin, settings=None):
    job = tiny_job(tiny_config("qwen3", settings), folder)
    grader = trained_grader(job)
    run_id = Tracker("grader", origin).log(MlflowRun("study", "grader", "FINISHED", {}, {}))
    return grader, lambda: register("grader", f"{origin}/trial-0", run_id, job.study / "grader", {})


@pytest.mark.slow
def test_two_versions_in_one_process_each_run_their_own_code_and_weights(tmp_path, monkeypatch):
    first, register_first = registered(tmp_path / "1", "a")
    assert register_first() == 1
    code = dict(packaging._code())
    assert b'f"[DIFF{' in code["signals/tagger.py"]
    code["signals/tagger.py"] = code["signals/tagger.py"].replace(b'f"[DIFF{', b'f"[NEW{')
    monkeypatch.setattr(packaging, "_code", lambda: code)
    second, register_second = registered(tmp_path / "2", "b", {"train.seed": 1, "model.lora": True})
    assert (register_second(), register_first(), versions_of("grader")) == (2, 1, [1, 2])
    assert int(client().get_model_version_by_alias("grader", "challenger").version) == 2

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    loaded = subprocess.run(
        [sys.executable, "-c", LOAD_BOTH, json.dumps(ROWS)], cwd="/", capture_output=True, text=True
    )
    assert loaded.returncode == 0, loaded.stderr
    one, two = json.loads(loaded.stdout)
    columns = graded_columns(first.scale)
    assert one == [g.columns(columns) | {"model_version": "grader/1"} for g in first.grade(ROWS)]
    assert two == [
        g.columns(columns) | {"diff_tag": g.diff_tag.replace("DIFF", "NEW"), "model_version": "grader/2"}
        for g in second.grade(ROWS)
    ]
    assert [row["confidence"] for row in one] != [row["confidence"] for row in two]

    assert gradetune.Grader.load("models:/grader/latest").grade(ROWS) == second.grade(ROWS)
    for uri, message in {
        "models:/gradr/1": "Did you mean 'grader'",
        "models:/grader/7": "newest version of grader is 2",
        "models:/grader@champion": "@challenger is 2",
        "models:/grader": "names no version",
    }.items():
        with pytest.raises(gradetune.InputError, match=message):
            gradetune.Grader.load(uri)


def test_a_run_that_is_logged_again_by_another_driver_gains_only_what_is_new():
    run = MlflowRun("trial-0", "trial-0", "RUNNING", {"a": 1}, {"state": "running"}, [{"loss": 3.0}])
    run_id = Tracker("name", "study").log(run)
    later = run._replace(
        status="FINISHED", params={"a": 2, "b": [0.5]}, curves=[{"loss": 3.0}, {"loss": 2.0}]
    )
    for _ in range(2):
        assert Tracker("name", "study").log(later) == run_id
    (stored,) = runs_of("name")
    assert (stored.info.status, stored.data.params) == ("FINISHED", {"a": "1", "b": "[0.5]"})
    assert sorted((p.step, p.value) for p in client().get_metric_history(run_id, "loss")) == [
        (1, 3.0),
        (2, 2.0),
    ]


def test_a_password_is_never_shown():
    assert shown("at postgresql://me:s3cret@db/mlflow failed") == "at postgresql://me:***@db/mlflow failed"
