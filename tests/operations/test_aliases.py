from collections import Counter

from tests.support import models
from tests.support.clients import EXECUTE, Api, ok, refused
from tests.support.registry import Model


def test_a_pipeline_promotes_only_if_the_alias_is_still_where_it_was(site, api):
    model = Model(api, models.times(1), models.times(2), models.times(3))
    refused(api.post(f"{model.url}/aliases/production/rollback"), 409, "no previous version")
    ok(model.move("2", if_version="1"))
    refused(model.move("3", if_version="1"), 409, "is at version '2'")
    ok(api.delete(f"/api/sessions/{model.name}/3"))
    refused(model.move("3", override=["signature", "examples"]), 409, "not served")
    with Api(site.url, site.new_key("upload")) as model.api:
        assert model.check("1")["allowed"]
        refused(model.move("1"), 403)
        refused(model.example("e", inputs={"x": [1]}), 403)


def test_an_alias_splits_traffic_in_every_api(api, tcp):
    model = Model(api, models.times(1), models.times(2))
    ok(model.move("1", split={"version": "2", "percent": 25}))
    v2 = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}

    def rest():
        reply = api.run(model.name, {"x": [1]}, "production")
        assert ok(reply)["y"] == [int(reply.headers["X-Model-Version"])]
        return reply.json()["y"][0]

    for call in (
        rest,
        lambda: int(ok(api.post(f"/v2/models/{model.name}/infer", json=v2))["model_version"]),
        lambda: tcp.call(EXECUTE, model=model.name, version="production", data={"x": [1]})[1]["y"][
            0
        ],
    ):
        assert 50 < Counter(call() for _ in range(400))[2] < 150  # Six standard deviations.
    refused(api.delete(f"{model.url}/versions/2"), 409, "'production'")
    ok(model.move("2"))
    assert {rest() for _ in range(30)} == {2}
