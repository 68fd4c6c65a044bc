"""Ray Serve opens a port in each replica on all interfaces, even on a Ray that is otherwise on loopback."""

import ray
from ray.serve._private import replica


def keep_on_loopback() -> None:
    """Call it in a deployment's constructor, which runs before that port is opened."""
    if ray.util.get_node_ip_address() == "127.0.0.1":
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )
