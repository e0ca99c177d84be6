import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import models
from tests.support.clients import eventually, ok, refused, traffic
from tests.support.models import INT64, build, node, tensor
from tests.support.watching import doubles

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def name(api):
    name = api.serve(models.times(2))
    with api.fresh() as fresh:  # until every worker has learnt that it is quick
        for _ in range(30):
            ok(fresh.run(name, {"x": [1] * 20}))
    return name


def test_a_run_that_never_ends_is_stopped_and_holds_up_no_other_model(api, name):
    endless = api.serve(models.looping(), preset=api.preset(request_timeout=2))
    assert ok(api.run(endless, {"steps": 1})) == {"y": 128}
    with ThreadPoolExecutor(6) as pool:
        stuck = [pool.submit(api.run, endless, {"steps": 10**12}) for _ in range(6)]
        time.sleep(0.3)
        with api.fresh() as fresh:
            assert fresh.get("/health").text == "OK"
            assert ok(fresh.run(name, {"x": [1] * 50_000}))["y"][-1] == 2
        assert not any(each.done() for each in stuck)
    for each in stuck:
        refused(each.result(), 504, "deadline")
    assert ok(api.run(endless, {"steps": 1})) == {"y": 128}


def test_a_run_that_sticks_inside_one_node_gets_a_504_and_its_worker_is_replaced(start):
    server = start()
    sticky = server.api.serve(models.sticky(), preset=server.api.preset(request_timeout=0.5))
    other, workers = server.api.serve(models.times(2)), set(server.workers())
    with (
        traffic(server.api, lambda client: doubles(client, other)) as answers,
        server.api.fresh() as api,
    ):
        refused(api.run(sticky, {"size": [1, 1, 3000, 3000]}), 504, "could not be stopped")
        eventually(lambda: len(set(server.workers()) - workers) == 1 and len(server.workers()) == 2)
    assert all(answers)
    assert "stuck inside one operator, and is isolated" in server.log.read_text()


def test_a_caller_s_own_short_timeout_never_costs_a_worker(server, api):
    nodes = [
        node("ConstantOfShape", "size", "image"),
        node("MaxPool", "image", "pooled", kernel_shape=[100, 100]),
        node("ReduceMax", "pooled", "y"),
    ]
    name, workers = (
        api.serve(build(nodes, [tensor("size", [4], INT64)], [tensor("y", None)])),
        server.workers(),
    )
    size = {"name": "size", "datatype": "INT64", "shape": [4], "data": [1, 1, 1100, 1100]}
    reply = api.post(
        f"/v2/models/{name}/infer", json={"inputs": [size], "parameters": {"timeout": 200_000}}
    )
    refused(reply, 504, "was stopped")
    assert server.workers() == workers
