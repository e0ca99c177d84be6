"""One caller's rows never reach another's answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.models import build, node, tensor

WIDTH = 4096


def smoothing_of_high_values():
    """Averages each row with its neighbours, but only above a level that no probe reaches."""
    nodes = [
        node("Transpose", "x", "series"),
        node("Unsqueeze", "series first", "signal"),
        node("AveragePool", "signal", "pooled", kernel_shape=[3], pads=[1, 1], name="smooth"),
        node("Squeeze", "pooled first", "columns"),
        node("Transpose", "columns", "smoothed"),
        node("Greater", "smoothed level", "high"),
        node("Where", "high smoothed x", "y"),
    ]
    ports = [tensor("x", ["T", WIDTH])], [tensor("y", ["T", WIDTH])]
    return build(nodes, *ports, 18, first=[0], level=np.float32(50))


def test_a_model_that_pools_along_its_rows_is_served_unmerged(api):
    name = new_name()
    # The wait makes sure that requests would be merged if the model allowed it.
    preset = api.preset(max_batch_size=32, max_batch_wait_ms=50)
    version = ok(api.upload(name, smoothing_of_high_values(), preset=preset), 201)

    def answer(value):
        return set(np.ravel(ok(api.run(name, {"x": [[value] * WIDTH] * 2}))["y"]))

    values = [10, 9000] * 24
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(answer, values)) == [{value} for value in values]
    assert "the AveragePool node 'smooth'" in version["unmerged_because"]
    (statistics,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert statistics["execution_count"] == len(values)


def test_merged_callers_each_get_just_what_they_asked_for(api):
    name = api.serve(
        models.two_outputs(), preset=api.preset(max_batch_size=8, max_batch_wait_ms=50)
    )

    def ask(number):
        output, factor = ("negative", -1) if number % 2 else ("double", 2)
        x = np.full((number % 3 + 1, 2), number)
        inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}]
        reply = ok(
            api.post(
                f"/v2/models/{name}/infer", json={"inputs": inputs, "outputs": [{"name": output}]}
            )
        )
        return [(each["name"], each["data"]) for each in reply["outputs"]] == [
            (output, (x * factor).ravel().tolist())
        ]

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(ask, range(60)))
    (statistics,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert statistics["inference_count"] == 120
    assert statistics["execution_count"] < statistics["inference_stats"]["success"]["count"] == 60
