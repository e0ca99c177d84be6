import base64
import json

from tests.support import models
from tests.support.clients import new_name, ok, refused

DAMAGED = models.build(
    [models.node("NoSuchOperator", "x", "y")], [models.tensor("x")], [models.tensor("y")]
)


def test_a_load_is_all_or_nothing_and_leaves_alone_what_is_not_the_folder_s(site, api):
    name = new_name()
    files = {
        "config.pbtxt": b"version_policy { all {} }",
        "1/model.onnx": models.times(1),
        "2/model.onnx": models.times(2),
    }
    folder = models.write(site.models / name, files)

    def load(**parameters):
        return api.post(f"/v2/repository/models/{name}/load", json={"parameters": parameters})

    def factors():
        replies = {label: api.run(name, {"x": [1]}, label) for label in "1239"}
        return {label: reply.json()["y"][0] for label, reply in replies.items() if reply.is_success}

    ok(load())
    ok(api.create(name, "9", path=f"{name}/2/model.onnx"))
    models.write(folder, {"1/model.onnx": models.times(10), "2/model.onnx": DAMAGED})
    refused(load(), 400, "failed to load", "version 2")
    refused(load(config='{"version_policy": {"specific": {"versions": [3]}}}'), 404, "'3'")
    assert factors() == {"1": 1, "2": 2, "9": 2}

    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))
    ok(load(**{"file:3/model.onnx": base64.b64encode(models.times(3)).decode()}))
    assert factors() == {"2": 2, "3": 3, "9": 2}
    (folder / "1" / "model.onnx").unlink()
    refused(api.create(name, "1"), 404, "model folder")


DOUBLER = models.times(2)


def test_the_repository_s_calls_report_what_they_ignore(site, api):
    name = new_name()
    models.write(site.models / name, {"1/model.onnx": DOUBLER})

    def ignored(path, body):
        reply = api.post(f"/v2/repository/{path}", json=body)
        ok(reply)
        return reply.headers.get("X-Ignored")

    parameters = {"config": json.dumps({"responseCache": {"enable": True}}), "warm": True}
    assert ignored(f"models/{name}/load", {"parameters": parameters}) == (
        "parameters.warm,parameters.config.response_cache"
    )
    assert ignored("index", {"ready": True, "repository_name": "a"}) == "repository_name"
    assert ignored(f"models/{name}/unload", {"parameters": {"unload_dependents": False}}) is None
