"""A Triton repository, from the report before the move to changes under load."""

import shutil

from tests.support import models
from tests.support.clients import command, eventually, ok, traffic
from tests.support.v2 import ENTRY, triton_folder


def test_doctor_reports_on_each_model_and_changes_nothing(tmp_path):
    folder = tmp_path / "models"
    models.write(folder / "plain", {"config.pbtxt": b"", "1/model.onnx": models.times(2)})
    models.write(folder / "scale", triton_folder())
    models.write(folder / "script", {"config.pbtxt": b'backend: "python"', "1/model.py": b""})
    (tmp_path / "scratch").mkdir()
    before = sorted(tmp_path.rglob("*"))
    flags = "--model-dir", folder, "--data-dir", tmp_path / "data"
    variables = {"TMPDIR": str(tmp_path / "scratch"), "DATABASE_URL": "not an address"}
    lines = command("doctor", *flags, environment=variables, status=1).stdout.splitlines()
    assert [line for line in lines[1:] if line[:1].strip()] == [
        "plain: served (version 1)",
        "scale: served with differences (version 10)",
        "script: not served",
        "1 served, 1 served with differences, 1 not served",
    ]
    for start in ("instance_group.count is ignored, as all runs", "its backend is 'python'"):
        assert any(line.startswith(f"  - {start}") for line in lines)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_polled_repository_changes_with_no_failed_request(start, tmp_path):
    model = models.write(tmp_path / "models" / "scale", triton_folder())
    api = start("--repository-poll-secs", "0.1").api

    def call(client):
        return client.post("/v2/models/scale/infer", json={"inputs": [ENTRY]})

    def factor():
        return ok(call(api))["outputs"][0]["data"][0]

    assert factor() == 10
    newer = models.times(11, ["N", 2])
    with traffic(api, call, clients=1) as replies:
        models.write(model, {"11/model.onnx": newer[:50]})
        eventually(lambda: "version 11" in api.post("/v2/repository/index").text, 60)
        assert factor() == 10
        models.write(model, {"11/model.onnx": newer})
        eventually(lambda: factor() == 11, 60)
    assert {reply.status_code for reply in replies} == {200}
    shutil.rmtree(model)
    eventually(lambda: call(api).status_code == 404, 60)
