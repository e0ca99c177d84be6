import numpy as np
import pytest

from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, command, eventually, ok, refused
from tests.support.watching import doubles


@pytest.mark.long
def test_a_damaged_file_fails_its_own_version_and_an_upload_repairs_it(tmp_path):
    data, contents = (
        tmp_path / "data",
        {"missing": models.times(3), "corrupt": models.times(4), "whole": models.times(2)},
    )
    dense, weights = models.dense()
    with ortsite(data) as first, Api(first.url, first.key) as api:
        files = {
            name: data / "content" / ok(api.upload(name, each), 201)["digest"] / "model.onnx"
            for name, each in contents.items()
        }
        ok(api.upload("cached", dense), 201)
    files["missing"].unlink()
    files["corrupt"].write_bytes(models.times(5))  # It would load, and answer wrongly.
    (shared,) = data.glob("cache/*/weights.bin")
    shared.write_bytes(bytes(shared.stat().st_size))
    assert (
        "'missing/1', 'corrupt/1'"
        in command("backup", tmp_path / "b.tar", "--data-dir", data, status=1).stderr
    )
    assert (
        "4 versions"
        in command("restore", tmp_path / "b.tar", "--data-dir", tmp_path / "new").stdout
    )
    with ortsite(data) as second, Api(second.url, first.key) as api:
        refused(api.run("missing", {"x": [1]}), 503, "are missing")
        refused(api.run("corrupt", {"x": [1]}), 503, "do not match their digest")
        assert doubles(api, "whole")
        assert ok(api.run("cached", {"x": np.eye(1, 600).tolist()}))["y"][0] == pytest.approx(
            weights[0]
        )
        ok(api.upload("corrupt", contents["corrupt"]))
        eventually(lambda: api.run("corrupt", {"x": [1]}).json() == {"y": [4]})
