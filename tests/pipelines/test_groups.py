"""Small requests to a pipeline that arrive together."""

import json

import numpy as np
import pytest

from inference.lifecycle.startup import current_worker
from inference.serving import inline
from inference.serving.call import Group
from tests.serving.fakes import Request
from tests.support import models
from tests.support.clients import eventually, ok
from tests.support.models import node, tensor
from tests.support.pipelines import chain, diamond, made, subtracting

PAIRS = [1, 2], [3, 5], [8, 13]


@pytest.fixture(autouse=True)
def every_run_is_quick(monkeypatch):
    monkeypatch.setattr(inline, "INLINE_NS", 10**12)


def send_group(api, name, values=PAIRS):
    class Named(Request):
        def address(self, catalogue):
            return catalogue.identify(api.key), name, "1", len(self.body)

    requests = list(map(Named, values))
    group = Group(requests[0], [each.body for each in requests], "a form")
    return current_worker().plane.attempt_group(group, lambda answer: json.loads(answer.body)["y"])


def teach(api, name):
    ok(api.run(name, {"x": [1000, 1000]}))


def successes(api, name):
    (statistics,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    return statistics["inference_stats"]["success"]["count"]


def test_each_gets_its_own_answer_and_is_counted_at_every_step(api):
    five = api.serve(models.times(5))
    # This step mixes the rows of a run, so that any merging would show.
    nodes = [node("ReduceMax", "x", "most"), node("Add", "x most", "y")]
    mixing = api.serve(models.build(nodes, [tensor("x")], [tensor("y")]))
    nested = made(api, chain(five))
    name = made(api, diamond(nested, mixing, api.serve(subtracting())))
    teach(api, name)
    expected = [(5 * x - (x + x.max())).tolist() for x in np.array(PAIRS)]
    assert eventually(lambda: send_group(api, name)) == expected
    assert [successes(api, each) for each in (name, nested, five, mixing)] == [4] * 4


def test_a_step_that_fails_for_one_of_them_leaves_all_uncounted(api):
    nodes = [node("Cast", "x", "at", to=models.INT64), node("Gather", "table at", "y")]
    table = np.arange(2001, dtype=np.float32)
    first = api.serve(models.times(2))
    last = api.serve(models.build(nodes, [tensor("x")], [tensor("y")], table=table))
    name = made(api, chain(first, last))
    teach(api, name)
    assert eventually(lambda: send_group(api, name)) == [[2, 4], [6, 10], [16, 26]]
    assert send_group(api, name, [[1, 2], [3, 5000]]) is None
    assert [successes(api, each) for each in (name, first, last)] == [4] * 3
