"""The images' entry point and the smoke script, run natively."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.servers import ROOT, clean_environment, free_port, ortsite
from tests.support import models
from tests.support.clients import EXECUTE, Api, Tcp, ok, refused

pytestmark = pytest.mark.slow

ENTRY_POINT = [str(ROOT / "docker" / "entrypoint.sh")]


@pytest.fixture
def image(tmp_path):
    """The variables that an image has, but with free ports, on loopback."""
    folders = (Path(__file__).parent, ROOT / "docker", Path(sys.executable).parent)
    own = {"CONFIG_PRIORITY": "env", "DATA_DIR": tmp_path / "data", "PROCESSES": 1}
    own |= {"BIND": "127.0.0.1", "HTTP_PORT": 0, "TCP_PORT": free_port()}
    path = ":".join([*map(str, folders), clean_environment()["PATH"]])
    return {"PATH": path, **{f"ONNX_SERVER_{name}": str(value) for name, value in own.items()}}


@pytest.mark.long
def test_the_smoke_script_passes_and_can_fail(image, tmp_path):
    def smoke(device):
        (folder := tmp_path / device).mkdir()
        own = {"ONNX_SERVER_DATA_DIR": str(folder / "data"), "ONNX_SERVER_TCP_PORT": "0"}
        variables = clean_environment(image | own | {"CUDA_VISIBLE_DEVICES": ""})
        command = ["smoke.sh", "an-image", device]
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)

    passed, failed = smoke("cpu"), smoke("cuda")
    assert (passed.returncode, passed.stdout.count("ok: ")) == (0, 7), passed.stderr
    assert failed.returncode == 1
    assert "CUDA was asked for" in failed.stderr


def test_it_answers_to_any_name_and_needs_a_key(image, tmp_path):
    with ortsite(tmp_path / "data", environment=image, command=ENTRY_POINT) as server:
        with Api(server.url, server.key) as api, Api(server.url) as stranger:
            ok(api.get("/api/sessions", headers={"Host": "models.test"}))
            refused(stranger.get("/api/sessions"), 401)
        assert "Booting worker" in server.log.read_text()
    assert not (tmp_path / "logs").exists()


def test_it_takes_the_volumes_and_variables_of_onnxruntime_server(image, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "models" / "double" / "1").mkdir(parents=True)
    (tmp_path / "models" / "double" / "1" / "model.onnx").write_bytes(models.times(2))
    theirs = {"PREPARE_MODEL": "double:1", "SWAGGER_URL_PATH": "/api-docs", "ANONYMOUS": "manage"}
    variables = image | {f"ONNX_SERVER_{name}": value for name, value in theirs.items()}
    with (
        ortsite(tmp_path / "data", environment=variables, command=ENTRY_POINT) as server,
        Api(server.url, follow_redirects=True) as api,
        Tcp(int(image["ONNX_SERVER_TCP_PORT"])) as tcp,
    ):
        assert ok(api.run("double", {"x": [2]})) == {"y": [4]}
        assert tcp.call(EXECUTE, model="double", version="1", data={"x": [3]})[1] == {"y": [6]}
        assert "swagger" in api.get("/api-docs").text
        refused(api.get("/api/sessions", headers={"Host": "elsewhere.test"}), 400)
    assert "Booting worker" in (tmp_path / "logs" / "app.log").read_text()
    assert "/api/sessions/double/1" in (tmp_path / "logs" / "access.log").read_text()
