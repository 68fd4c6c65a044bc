"""A throwaway S3 bucket on loopback."""

import http.client
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from gradetune.cluster.services import free_port
from gradetune.environment import temporarily

_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_SESSION_TOKEN": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@contextmanager
def s3_bucket():
    """Start a moto server, and yield the URI of an empty prefix in its bucket.

    Dummy credentials are in the environment inside the block, so start there any process that uses the URI.
    """
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with temporarily(_ENVIRONMENT):
        # A process of its own: in a thread, it would stall whenever pyarrow calls it while holding the GIL.
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            _create_bucket(server, port)
            yield f"s3://bucket/gradetune?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()


def _create_bucket(server, port):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            connection.request("PUT", "/bucket")
            assert connection.getresponse().status == 200
            return
        except ConnectionRefusedError:
            time.sleep(0.05)
        finally:
            connection.close()
    raise RuntimeError("The moto server did not start. Is moto[server] installed?")
