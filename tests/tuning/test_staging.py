"""A node fetches a model's weights once, however many workers want them."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gradetune.storage import Folder
from gradetune.tuning import staging
from gradetune.tuning.staging import KeptOnNode
from s3 import s3_bucket

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "tokenizer.json": b"{ }", "model.safetensors": b"weights"}


@pytest.mark.slow
def test_a_staged_model_is_read_from_the_object_store_once():
    with s3_bucket() as storage:
        stored = Folder.at(storage) / "models" / "0"
        stored.write("config.json", {"size": 1})
        kept = KeptOnNode(stored.root, ("models",)) / "0"
        with kept.reading():
            stored.remove()
        with kept.reading() as path:
            assert json.loads((path / "config.json").read_text()) == {"size": 1}


@pytest.mark.slow
def test_workers_that_start_together_download_each_file_once(tmp_path):
    downloads = Counter()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            listing = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in FILES.items()
            ]
            about = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]}
            body = (
                FILES.get(path.rpartition("/")[2])
                or json.dumps(listing if "/tree/" in path else about).encode()
            )
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            if body in FILES.values():
                downloads[body] += 1
                time.sleep(2)  # so that the others arrive meanwhile
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        fetch = f"from gradetune.modeling.pretrained import fetch; fetch('a/b', '{COMMIT}')"
        workers = [subprocess.Popen([sys.executable, "-c", fetch], env=os.environ | hub) for _ in range(3)]
        assert [worker.wait(200) for worker in workers] == [0, 0, 0]
        server.shutdown()
    assert downloads == dict.fromkeys(FILES.values(), 1)


def test_a_node_drops_its_oldest_staged_models_beyond_the_bound_unless_they_may_be_loading(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(staging, "MOST_STAGED_BYTES", 250)

    def left(*hours):
        for number, age in enumerate(hours):
            (tmp_path / str(number)).mkdir(exist_ok=True)
            (tmp_path / str(number) / "weights").write_bytes(bytes(100))
            os.utime(tmp_path / str(number), (time.time() - 3600 * age,) * 2)
        staging._make_room(tmp_path)
        return sorted(path.name for path in tmp_path.iterdir())

    assert left(2, 9, 5, 0) == ["0", "3"]
    assert left(0.5, 9, 0, 0) == ["0", "2", "3"]
