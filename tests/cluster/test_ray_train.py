import time
from contextlib import closing

import pytest
import ray

from gradetune.cluster.ray_train import epochs_on_workers
from studies import wait_until
from tiny import tiny_config, tiny_job


@pytest.mark.slow
def test_workers_train_only_the_epochs_that_are_asked_for_and_go_on_later(local_ray, tmp_path):
    cluster = {"cluster.workers": 2, "cluster.cpus_per_worker": 1, "cluster.gpus_per_worker": 0}
    job = tiny_job(tiny_config("qwen3", cluster | {"train.epochs": 4}), tmp_path)
    with closing(epochs_on_workers(job)) as epochs:
        assert [len(next(epochs).epochs) for _ in range(2)] == [1, 2]
        time.sleep(2)
    assert (len(job.trial().epochs), job.trial().state) == (2, "running")
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 60)
    assert [(len(one.epochs), one.state) for one in epochs_on_workers(job)] == [
        (3, "running"),
        (4, "complete"),
    ]
