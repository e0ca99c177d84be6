import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, eventually, ok, refused
from tests.support.injection import injecting
from tests.support.models import INT64, build, node, tensor
from tests.support.watching import doubles

DIVIDE = build(
    [node("Div", "a b", "y")],
    [tensor(name, ["N"], INT64) for name in "ab"],
    [tensor("y", ["N"], INT64)],
)


FATAL = {"a": [-(2**63)], "b": [-1]}


def test_a_version_that_keeps_crashing_is_set_aside_and_a_bystander_is_not(start):
    server = start("--processes", "1")
    fatal, bystander = server.api.serve(DIVIDE), server.api.serve(models.looping())
    with server.api.fresh() as api, ThreadPoolExecutor() as pool:

        def crash():
            beside = pool.submit(api.run, bystander, {"steps": 10**6})
            time.sleep(0.3)
            with pytest.raises(httpx.TransportError):
                api.run(fatal, FATAL)
            assert beside.exception()
            eventually(lambda: api.get("/v2/health/ready").is_success)

        crash()
        assert ok(api.run(fatal, {"a": [6], "b": [2]})) == {
            "y": [3]
        }  # So that one is not in a row.
        for _ in range(3):
            crash()
        refused(api.run(fatal, FATAL), 503, "set aside", "floating", "3 times in a row")
        refused(api.get(f"/v2/models/{fatal}/ready"), 503, "set aside")
        assert ok(api.run(bystander, {"steps": 1})) == {"y": 128}

        assert api.log_in("admin", server.password)
        eventually(lambda: ">set aside<" in api.get("/admin/").text)
        assert "crashed (floating" in api.get("/admin/").text
        eventually(lambda: api.run(fatal, {"a": [6], "b": [2]}).is_success)


@pytest.mark.parametrize(
    "stage", ["uploads/*/files/*", "cache/check-*/files", "run/content/*.pending"]
)
def test_a_kill_during_an_upload_leaves_no_half_version(tmp_path, new_database, stage):
    data, database = tmp_path / "data", new_database()
    # Holds an upload between the storing of its files and its commit.
    pause = """
import time
from inference.operations import sessions
save = sessions._save_session
def slow(actor, version, *rest):
    time.sleep(60) if version.label == "2" else save(actor, version, *rest)
sessions._save_session = slow
"""
    with (
        ortsite(data, environment=database | injecting(tmp_path / "site", pause)) as server,
        Api(server.url, server.key) as api,
    ):
        digest = ok(api.upload("m", models.times(2)), 201)["digest"]
        family = [psutil.Process(server.process.pid), *server.workers()]
        with ThreadPoolExecutor() as pool:
            pool.submit(api.upload, "m", models.dense()[0], "2")
            eventually(lambda: list(data.glob(stage)))
            for member in family:
                member.kill()
    with ortsite(data, environment=database) as again, Api(again.url, server.key) as api:
        assert ok(api.get("/api/models/m"))["versions"] == ["1"]
        assert doubles(api, "m")

        def kept():
            return {
                path.name[:64]
                for name in ("content", "uploads", "cache")
                for path in (data / name).glob("*/")
            }

        eventually(lambda: kept() == {digest})
