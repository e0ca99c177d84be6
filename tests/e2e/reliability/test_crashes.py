import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from benchmarks.servers import has_ended, ortsite
from tests.support import models
from tests.support.clients import Api, eventually, ok, refused, traffic
from tests.support.injection import injecting
from tests.support.watching import doubles

pytestmark = pytest.mark.long

FATAL, FINE = {"a": [-(2**63)], "b": [-1]}, {"a": [6], "b": [2]}


def both_workers(server):
    eventually(lambda: len(server.workers()) == 2)
    return server.workers()


def test_after_its_first_crash_a_model_harms_no_other_and_is_then_set_aside(start):
    server = start()
    fatal, other = server.api.serve(models.dividing()), server.api.serve(models.times(2))
    workers = set(server.workers())
    with server.api.fresh() as api:
        with pytest.raises(httpx.TransportError):
            api.run(fatal, FATAL)
        with traffic(server.api.fresh(), lambda client: doubles(client, other)) as answers:
            # The first of these may come before the other worker has had the news.
            while "set aside" not in (reply := api.run(fatal, FATAL)).text:
                assert reply.status_code == 503
                assert api.run(fatal, FINE).status_code in (200, 503)
        assert all(answers)
        refused(reply, 503, "floating", "3 times in a row")
        refused(api.get(f"/v2/models/{fatal}/ready"), 503, "set aside")
        assert len(workers & set(server.workers())) == 1

        assert api.log_in("admin", server.password)
        eventually(lambda: ">set aside<" in api.get("/admin/").text)
        home = api.get("/admin/").text
        assert home.count(">isolated<") == 1
        page = re.search(rf'href="([^"]*)">{fatal}/1<', home)[1]
        assert re.search(r"process of its own.*crashed \(floating.*3 times", api.get(page).text)
        eventually(lambda: api.run(fatal, FINE).is_success)


def test_a_model_that_its_preset_isolates_never_costs_a_worker(server, api):
    workers = both_workers(server)
    name = api.serve(models.dividing(), preset=api.preset(isolate=True))
    assert ok(api.run(name, FINE)) == {"y": [3]}
    refused(api.run(name, FATAL), 503, "process ended")
    assert ok(api.run(name, FINE)) == {"y": [3]}
    assert server.workers() == workers


def test_a_shadow_that_crashes_fails_no_call(start):
    server = start()
    api, workers = server.api, both_workers(server)
    subtracting = models.build(
        [models.node("Sub", "a b", "y")],
        [models.tensor(name, ["N"], models.INT64) for name in "ab"],
        [models.tensor("y", ["N"], models.INT64)],
    )
    name = api.serve(subtracting)
    ok(api.upload(name, models.dividing(), "2"), 201)
    shadow = {"version": "1", "shadow": {"version": "2", "percent": 100}}
    assert api.put(f"/api/models/{name}/aliases/production", json=shadow).is_success

    def has_crashed():
        assert ok(api.run(name, FATAL, version="production")) == {"y": [1 - 2**63]}
        return f"{name}/2 crashed" in server.log.read_text()

    eventually(has_crashed)
    assert has_crashed()
    assert server.workers() == workers


def test_an_isolated_run_that_takes_too_much_memory_ends_only_its_process(start):
    server = start("--memory-budget", "400MB", "--run-memory-limit", "50MB")
    api, workers = server.api, both_workers(server)
    inputs = [models.tensor("text", [1], models.STRING), models.tensor("size", [1], models.INT64)]
    tiling = [models.node("Tile", "text size", "many"), models.node("Size", "many", "y")]
    greedy = models.build(tiling, inputs, [models.tensor("y", [], models.INT64)])
    name = api.serve(greedy, preset=api.preset(isolate=True))
    refused(api.run(name, {"text": ["x" * 10_000], "size": [600_000]}), 503, "process ended")
    eventually(lambda: "used up its memory" in server.log.read_text())
    assert ok(api.run(name, {"text": ["x"], "size": [3]})) == {"y": 3}
    assert server.workers() == workers


def test_model_processes_end_with_the_server_even_if_it_is_killed(start):
    server = start()
    name = server.api.serve(models.dividing(), preset=server.api.preset(isolate=True))
    ok(server.api.run(name, FINE))
    master, workers = psutil.Process(server.process.pid), server.workers()
    processes = set(master.children(recursive=True)) - set(workers)
    assert processes
    for each in (master, *workers):
        each.kill()
    eventually(lambda: all(map(has_ended, processes)))


@pytest.mark.parametrize(
    "stage", ["uploads/*/files/*", "cache/check-*/files", "run/content/*.pending"]
)
def test_a_kill_during_an_upload_leaves_no_half_version(tmp_path, new_database, stage):
    data, database = tmp_path / "data", new_database()
    # Holds an upload between the storing of its files and its commit.
    pause = """
import time
from inference.operations.sessions import serving
save = serving.save_session
def slow(actor, version, *rest):
    time.sleep(60) if version.label == "2" else save(actor, version, *rest)
serving.save_session = slow
"""
    if stage.startswith("cache"):  # A check is over too soon to be seen, so this holds it.
        pause = """
import os, time
from inference.engine.load_check import checker
call = checker.call_in_child
def slow(function, arguments, *limits):
    answer = call(function, arguments, *limits)
    time.sleep(60 if os.path.getsize(arguments["path"]) > 10_000 else 0)
    return answer
checker.call_in_child = slow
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
