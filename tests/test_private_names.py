"""Each private name of a library that the package uses, where the library offers no public way.

In tests/cluster, test_layout.py guards the autoscaler's node types, and test_zero.py DeepSpeed's switch.
"""

import inspect
import os
from pathlib import Path

import ray
import torch
from torch.nn.functional import gelu, linear

from gradetune.cluster.ray_train import release_workers
from gradetune.modeling.devices import multiply, multiply_with_onednn
from gradetune.serving import loopback
from studies import wait_until


def test_a_local_ray_is_on_loopback(local_ray):
    assert {ray.util.get_node_ip_address(), ray.nodes()[0]["NodeManagerAddress"]} == {"127.0.0.1"}


def test_ray_says_where_its_commands_look_for_the_cluster():
    from ray._common.utils import get_ray_address_file

    assert Path(get_ray_address_file(None)).is_relative_to(os.environ["RAY_TMPDIR"])


def test_a_replicas_port_is_moved_to_loopback(local_ray, monkeypatch):
    replica = loopback.replica
    assert 'add_port_to_grpc_server(self._server, "[::]:0")' in inspect.getsource(replica)
    monkeypatch.setattr(replica, "add_port_to_grpc_server", lambda _, address: address)
    loopback.keep_on_loopback()
    assert replica.add_port_to_grpc_server(None, "[::]:0") == "127.0.0.1:0"


@ray.remote(num_cpus=0)
class TrainController:
    def reserve(self):
        return ray.util.placement_group([{"memory": 1 << 20}], lifetime="detached")


def test_only_what_a_dead_train_controller_reserved_is_released(local_ray):
    from ray.train.v2._internal.execution.controller import TrainController as Real

    def states():
        release_workers()
        return [ray.util.placement_group_table(group)["state"] for group in groups]

    assert Real.__qualname__ == "TrainController"
    controllers = [TrainController.remote() for _ in range(2)]
    groups = ray.get([controller.reserve.remote() for controller in controllers])
    ray.kill(controllers[0])
    wait_until(lambda: states() == ["REMOVED", "CREATED"], 30)


def test_onednn_multiplies_as_torch_does(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    backbone = torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Linear(6, 4, bias=False))
    backbone.device, states = torch.device("cpu"), torch.randn(2, 3, 8)
    with torch.inference_mode():
        expected = backbone(states)
        multiply_with_onednn(backbone)
        assert all("forward" in vars(layer) for layer in backbone)
        torch.testing.assert_close(backbone(states), expected)
        own = backbone[0].weight, backbone[0].bias
        torch.testing.assert_close(multiply(states, *own, gelu=True), gelu(linear(states, *own)))
