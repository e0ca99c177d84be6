import numpy as np
import pytest

from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, command, ok, traffic
from tests.support.pipelines import chain, made

pytestmark = pytest.mark.long


def stored(api, path):
    """Leaves out whether a version is batched, which each host measures for itself."""
    return (
        ok(api.get(path))
        if "versions" not in path
        else [version | {"batching": None} for version in ok(api.get(path))]
    )


def test_a_backup_taken_while_serving_moves_from_sqlite_to_postgres(tmp_path, new_database):
    backup, database = tmp_path / "backup.tar", new_database()
    paths = (
        "/api/models",
        "/api/presets",
        "/api/models/m/versions",
        "/api/models/m/aliases",
        "/api/models/m/examples/e",
    )
    with ortsite(tmp_path / "first") as first, Api(first.url, first.key) as api:
        ok(
            api.upload(
                "m", models.zipped(models.with_external_data(3)), preset=api.preset(device="cpu")
            ),
            201,
        )
        ok(api.upload("m", models.times(2, [2]), "2"), 201)
        ok(
            api.put(
                "/api/models/m/aliases/production",
                json={"version": "2", "split": {"version": "1", "percent": 5}},
            )
        )
        ok(api.put("/api/models/m/examples/e", json={"inputs": {"x": [1, 2]}}), 201)
        pipeline = made(api, chain("m", "m"))
        before = [stored(api, path) for path in paths]
        with traffic(api, lambda client: ok(client.run("m", {"x": [1, 1]}))):
            command("backup", backup, "--data-dir", tmp_path / "first")
    assert (
        "not empty" in command("restore", backup, "--data-dir", tmp_path / "first", status=1).stderr
    )

    damaged = tmp_path / "damaged.tar"
    damaged.write_bytes(backup.read_bytes().replace(np.float32([3, 3]).tobytes(), bytes(8)))
    restoring = {"environment": database}
    altered = tmp_path / "altered.tar"
    altered.write_bytes(backup.read_bytes().replace(b'"split_percent": 5', b'"split_percent": 6'))
    assert (
        "records"
        in command(
            "restore", altered, "--data-dir", tmp_path / "real", status=1, **restoring
        ).stderr
    )
    assert (
        "damaged"
        in command(
            "restore", damaged, "--data-dir", tmp_path / "real", status=1, **restoring
        ).stderr
    )
    command("restore", backup, "--data-dir", tmp_path / "real", **restoring)
    with ortsite(tmp_path / "real", environment=database) as real, Api(real.url, first.key) as api:
        assert [stored(api, path) for path in paths] == before
        assert ok(api.run("m", {"x": [1, 2]})) == {"y": [3, 6]}
        assert ok(api.run(pipeline, {"x": [1, 2]})) == {"y": [9, 18]}
        ok(api.upload("new", models.times(7), preset=api.preset()), 201)
        assert api.log_in("admin", first.password)
