"""gradetune against MLflow on PostgreSQL and SeaweedFS, as `.ci/servers` starts them."""

import csv
import logging
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import requests
from mlflow.exceptions import MlflowException
from pyarrow.fs import FileSelector, S3FileSystem

import gradetune
from gradetune.cluster.connection import connected
from gradetune.environment import temporarily
from gradetune.errors import GradetuneError, Interrupted
from gradetune.registry.store import client
from gradetune.storage import Folder
from gradetune.training.stop_signal import set_stop_signal
from studies import outcome_of, runs_of, study_named, tiny_settings, wait_until
from tiny import some_answers

SERVERS = Path(os.environ.get("GRADETUNE_TEST_SERVERS", ""))
pytestmark = pytest.mark.skipif(
    not SERVERS.name, reason="needs PostgreSQL, SeaweedFS and MLflow: run `.ci/servers make test`"
)
STORAGE = "s3://studies/gradetune"
EXPERIMENTS = "/api/2.0/mlflow/experiments/search?max_results=1"


@pytest.fixture(scope="module", autouse=True)
def cluster(isolated, variables_in):
    """The variables of cluster.env, and no other credentials, as on a node."""
    variables = variables_in(SERVERS / "cluster.env")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        own = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        with temporarily(variables | own | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}):
            yield variables


@pytest.fixture(scope="module")
def server(variables_in):
    return variables_in(SERVERS / "server.env")


@pytest.fixture
def files_in(cluster, server):
    """Lists a bucket with one of the two keys, by default its own."""

    def files(bucket, key=None):
        key = key or bucket
        system = S3FileSystem(
            access_key=key,
            secret_key=server[f"S3_{key.upper()}_SECRET"],
            region="us-east-1",
            endpoint_override=cluster["AWS_ENDPOINT_URL"],
        )
        return [info.path for info in system.get_file_info(FileSelector(bucket, recursive=True))]

    return files


def from_postgres(server, query):
    login = {"PGUSER": "mlflow", "PGPASSWORD": server["POSTGRES_PASSWORD"]}
    command = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", query]
    return subprocess.check_output(command, env=os.environ | server | login, text=True).split()


@pytest.fixture
def data(tmp_path):
    """So easy that a tiny model passes the gate: the reference with a filler, or only fillers."""
    fillers = ["well", "so", "okay", "hmm", "maybe", "right", "yes", "oh"]
    with (tmp_path / "answers.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["split", "question", "reference_answer", "student_answer", "grade"])
        for a in some_answers(6, questions=6):
            for filler, split in zip(fillers, ["train"] * 4 + ["validation", "test"] * 2, strict=True):
                writer.writerow([split, a.question, a.reference_answer, f"{filler} {a.reference_answer}", 1])
                writer.writerow([split, a.question, a.reference_answer, f"{filler} no idea", 0])
    return tmp_path / "answers.csv"


def halt_at_first_step(name):
    """The halt is in place while the first trial's worker still loads."""
    study = wait_until(lambda: study_named(name, storage=STORAGE))
    wait_until(study.trials)
    set_stop_signal(study.folder, True)
    return study


@pytest.fixture
def reader(cluster):
    """A further login, as the administrator makes one."""
    url, login = cluster["MLFLOW_TRACKING_URI"], {"username": "reader", "password": os.urandom(16).hex()}
    administrator = cluster["MLFLOW_TRACKING_USERNAME"], cluster["MLFLOW_TRACKING_PASSWORD"]
    requests.post(f"{url}/api/2.0/mlflow/users/create", json=login, auth=administrator).raise_for_status()
    return {f"MLFLOW_TRACKING_{name.upper()}": value for name, value in login.items()}


def test_tune_register_promote_and_grade(data, server, files_in, reader, home, tmp_path, caplog):
    settings = tiny_settings({"search.trials": 2, "train.epochs": 3, "train.batch_size": 2})
    settings["gate.keep_answers"] = True  # for whoever promotes without a key to the storage
    settings["gate.max_fooled"] = 1  # a tiny random model is easily fooled
    request = {"data": data, "name": "quiz", "settings": settings | {"cluster.storage": STORAGE}}
    with connected(), ThreadPoolExecutor(1) as pool, caplog.at_level(logging.INFO, "gradetune"):
        halting = pool.submit(halt_at_first_step, "quiz")
        with pytest.raises(Interrupted):
            gradetune.tune(**request)
        checkpoints = halting.result().trial_folder(0) / "checkpoints"
        seal = f"{checkpoints}/{checkpoints.names()[-1]}/COMPLETE"
        assert seal.removeprefix("s3://") in files_in("studies")
        tuned = gradetune.tune(**request, resume=True)
    assert "Trial 0 resumes from step" in caplog.text
    assert len(tuned["trials"]) == 2 and tuned["model_uri"] == "models:/quiz/1"
    assert {run.info.status for run in runs_of("quiz")} <= {"FINISHED", "KILLED"}
    assert not list(home.rglob("*.safetensors")) and not (home / "mlflow.db").exists()
    assert [file for file in files_in("artifacts") if tuned["run_id"] in file and "safetensors" in file]

    # Whoever promotes and grades has another machine, with a login to MLflow and no key to S3.
    def elsewhere(*words, **login):
        variables = {"GRADETUNE_HOME": str(tmp_path / words[0]), "AWS_SECRET_ACCESS_KEY": "not-the-key"}
        return outcome_of(*words, env=os.environ | variables | login)

    assert elsewhere("promote", "quiz", "challenger")["decision"] == "promoted"
    with temporarily(reader), pytest.raises(MlflowException, match="403"):
        client().get_run(tuned["run_id"])
    experiment = client().get_experiment_by_name("quiz").experiment_id
    for kind, name in (("registered_model", "quiz"), ("experiment", experiment)):
        grant = {"username": "reader", "resource_type": kind, "resource_id": name, "permission": "READ"}
        route = f"{os.environ['MLFLOW_TRACKING_URI']}/api/3.0/mlflow/users/permissions/grant"
        login = os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"]
        requests.post(route, json=grant, auth=login).raise_for_status()
    with temporarily(reader), pytest.raises(MlflowException, match="403"):
        client().delete_registered_model_alias("quiz", "champion")
    aliases = "SELECT alias, version FROM registered_model_aliases WHERE name = 'quiz' ORDER BY alias"
    assert from_postgres(server, aliases) == ["challenger|1", "champion|1"]

    elsewhere("grade", "models:/quiz@champion", data, "-o", tmp_path / "graded.csv", **reader)
    with (tmp_path / "graded.csv").open(newline="", encoding="utf-8-sig") as file:
        graded = [row for row in csv.DictReader(file) if row["split"] == "test"]
    right = sum(float(row["predicted_grade"]) == float(row["grade"]) for row in graded)
    assert len(graded) == 24 and right / 24 == pytest.approx(tuned["metrics"]["test"]["accuracy"])
    with Folder.at(tuned["grader_folder"]).reading() as delivered:
        weights = {file.read_bytes() for file in delivered.rglob("*.safetensors")}
    assert weights == {file.read_bytes() for file in (tmp_path / "grade").rglob("*.safetensors")} != set()


def test_a_file_of_several_parts_survives_s3(tmp_path):
    """Real checkpoints are multipart uploads, which the tiny model's never are."""
    folder, content = Folder.at(STORAGE) / tmp_path.name / "checkpoint", os.urandom(24 << 20)
    with folder.writing() as path:
        (path / "weights").write_bytes(content)
    with folder.reading() as path:
        assert (path / "weights").read_bytes() == content
    folder.remove()
    assert folder.names() == []


def test_mlflow_wants_its_login_and_no_study_begins_without_it(cluster, data, monkeypatch):
    url, user = cluster["MLFLOW_TRACKING_URI"], cluster["MLFLOW_TRACKING_USERNAME"]
    for path in ("/", EXPERIMENTS, "/api/2.0/mlflow-artifacts/artifacts"):
        assert requests.get(url + path).status_code == 401
        assert requests.get(url + path, auth=(user, cluster["MLFLOW_TRACKING_PASSWORD"])).status_code == 200
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "mistyped")
    with pytest.raises(GradetuneError, match="401"):
        gradetune.tune(data=data, settings=tiny_settings())


def test_s3_wants_a_key_and_the_nodes_key_opens_only_their_bucket(cluster, files_in):
    assert requests.get(f"{cluster['AWS_ENDPOINT_URL']}/studies").status_code == 403
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        files_in("artifacts", key="studies")
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        Folder.at("s3://artifacts").write("note.json", 1)


@pytest.mark.parametrize("name", ["mlflow", "s3"])
def test_a_server_keeps_to_loopback_and_shows_no_secret(server, name):
    first = psutil.Process(int((SERVERS / f"{name}.pid").read_text()))
    processes = [first, *first.children(recursive=True)]
    ends = [end.ip for p in processes for c in p.net_connections() for end in (c.laddr, c.raddr) if end]
    assert set(ends) == {"127.0.0.1"}
    shown = (SERVERS / f"{name}.log").read_text() + str([process.cmdline() for process in processes])
    secrets = {key: value for key, value in server.items() if "SECRET" in key or "PASSWORD" in key}
    assert secrets and [key for key, value in secrets.items() if value in shown] == []
