from tests.support.clients import ok, refused
from tests.support.registry import ONE, by_default, move, uploaded


def test_a_query_parameter_is_applied_refused_or_reported(api):
    name = uploaded(api, "1", "2")
    ok(move(api, name, "2"))
    rollback = f"/api/models/{name}/aliases/production/rollback"
    refused(api.post(f"{rollback}?if_version=1"), 400, "'if_version'")
    refused(api.post(f"/api/sessions/{name}/1?top=1", json={"x": [1]}), 400, "`top`", "JSON")
    refused(api.upload(name, b"", "3", preset=["cpu", "auto"]), 400, "more than once")
    create = {"model": name, "version": "1", "options": {}}
    refused(api.post("/api/sessions", json=create), 400, "did you mean 'option'")
    reply = api.post(f"/v2/models/{name}/infer?trace=1&a%0D%0Ab=2", json=ONE)
    assert ok(reply)["model_version"] == "2"
    assert reply.headers["X-Ignored"] == "trace,a%0D%0Ab"
    assert api.run(name, {"x": [1], "note": "a"}).headers["X-Ignored"] == "note"
    assert "X-Ignored" not in by_default(api, name).headers
