"""One caller's rows never reach another's answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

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
