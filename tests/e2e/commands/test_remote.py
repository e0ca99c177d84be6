"""The registry's commands as processes of their own, against a real server."""

import io
import json
import random
import re
import socket
import tarfile

import httpx
import pytest

from benchmarks.servers import free_port
from tests.support import models
from tests.support.clients import Api, command, new_name, ok
from tests.support.hub import hub

HEAVY = {"django", "rest_framework", "numpy", "onnx", "onnxruntime", "pyarrow", "google"}
# It is more than the sockets' buffers hold, and no two of its blocks are alike.
LARGE = random.Random(1).randbytes(24 * 2**20 + 1)


@pytest.fixture
def remote(server, tmp_path):
    """Checks that each command has left the user's folders alone."""
    (home := tmp_path / "home").mkdir()
    variables = {
        "ONNX_SERVER_URL": server.url,
        "ONNX_SERVER_API_KEY": server.key,
        "ONNX_SERVER_DATA_DIR": str(home / "data"),
        **dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(home)),
    }

    def remote(*words, status=0, **more):
        done = command(*words, environment=variables | more, status=status)
        assert list(home.iterdir()) == []
        return done

    return remote


@pytest.fixture(scope="module")
def large(api):
    return api.serve(models.zipped({"model.onnx": models.times(2), "large": LARGE}))


def test_each_command_works_and_imports_nothing_heavy(remote, api, tmp_path):
    name, folder = new_name(), models.write(tmp_path / "in", models.with_external_data(2))
    (tmp_path / "one.onnx").write_bytes(models.times(1))
    for words in (
        ("add", name, "1", tmp_path / "one.onnx"),
        ("add", name, "2", folder, "--metric", "auc=0.9"),
        ("list", name),
        ("promote", name, "2", "--override", "signature"),
        ("pull", name, "production", tmp_path / "out"),
        ("key", name, "--model", name),
        ("remove", name, "1", "--force"),
    ):
        done = remote(*words, "--json", PYTHONPROFILEIMPORTTIME="1")
        imported = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))
        assert "httpx2" in imported
        assert imported & HEAVY == set(), words
        assert json.loads(done.stdout)
    assert ok(api.run(name, {"x": [1, 2]}, "production")) == {"y": [2, 4]}
    assert (tmp_path / "out" / "model.onnx").read_bytes() == (folder / "model.onnx").read_bytes()


def test_a_model_from_the_hub_is_fetched_by_the_client(remote, api, tmp_path):
    name = new_name()
    with hub(tmp_path, {"acme/triple": models.with_external_data(3)}) as variables:
        done = remote("add", name, "1", "hf:acme/triple", **variables)
    assert "It is from hf:acme/triple@" in done.stdout
    assert ok(api.run(name, {"x": [1, 2]})) == {"y": [3, 6]}


def test_a_large_upload_that_is_refused_gets_the_reason(remote, api, tmp_path):
    key = ok(api.post("/api/keys", json={"name": "reader", "scope": "read"}), 201)["key"]
    (file := tmp_path / "large.onnx").write_bytes(LARGE)
    done = remote("add", new_name(), "1", file, "--api-key", key, status=1)
    assert "needs the scope 'upload'" in done.stderr


def test_a_server_that_is_down_or_not_trusted_is_explained(remote, server):
    down = remote("list", "--url", f"http://127.0.0.1:{free_port()}", status=1)
    assert "cannot connect" in down.stderr
    secure = f"https://127.0.0.1:{server.port('https')}"
    assert "SSL_CERT_FILE" in remote("list", "--url", secure, status=1).stderr


def test_a_large_version_is_pulled_whole(remote, large, tmp_path):
    remote("pull", large, "1", tmp_path / "out")
    assert (tmp_path / "out" / "large").read_bytes() == LARGE


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_connection_goes_on_after_a_download(server, certificate, large, scheme):
    path, url = f"/api/models/{large}/versions/1/files", f"{scheme}://127.0.0.1"
    with Api(f"{url}:{server.port(scheme)}", server.key, verify=certificate[1]) as api:
        length = api.head(path).headers["content-length"]
        for _ in range(2):
            reply = api.get(path)
            assert len(reply.content) == int(length)
            with tarfile.open(fileobj=io.BytesIO(reply.content)) as archive:
                assert archive.extractfile("large").read() == LARGE
        assert reply.headers["connection"] == "keep-alive"


def test_a_client_that_stalls_or_leaves_holds_up_no_one(server, api, large):
    head = f"GET /api/models/{large}/versions/1/files HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    with socket.create_connection(("127.0.0.1", server.port("http")), timeout=60) as stalled:
        stalled.sendall(f"{head}Authorization: Bearer {server.key}\r\n\r\n".encode())
        assert stalled.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        with api.fresh() as fresh:
            assert all(ok(fresh.run(large, {"x": [1]})) == {"y": [2]} for _ in range(6))
    assert ok(api.run(large, {"x": [1]})) == {"y": [2]}


def test_a_version_that_is_deleted_meanwhile_never_looks_whole(api):
    name = api.serve(models.zipped({"a": LARGE[1:], "model.onnx": models.times(2)}))
    with api.stream("GET", f"/api/models/{name}/versions/1/files") as reply:
        api.remove(name)
        with pytest.raises(httpx.RemoteProtocolError, match="complete message body"):
            reply.read()
