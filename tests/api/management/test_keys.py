import pytest

from inference.catalogue.callers import Caller
from inference.errors import Unauthorized
from inference.operations.keys import create_key
from models_app.models import Change, KeyUsage
from tests.support import models, text
from tests.support.clients import ERROR, EXECUTE, Api, InProcessTcp, eventually, ok, refused

OWN = {
    "scope": "manage",
    "models": ["a", "b"],
    "expires_at": "2100-01-01T00:00:00+00:00",
    "requests_per_minute": 100,
    "max_concurrent": 4,
}
LOOSER = [
    ("models", [], "other models"),
    ("models", ["a", "c"], "other models"),
    ("expires_at", None, "expires later"),
    ("expires_at", "2100-01-01T00:00:01Z", "expires later"),
    ("requests_per_minute", None, "looser `requests_per_minute`"),
    ("requests_per_minute", 101, "looser `requests_per_minute`"),
    ("max_concurrent", None, "looser `max_concurrent`"),
    ("max_concurrent", 5, "looser `max_concurrent`"),
]


def make(api, **fields):
    """Returns a client that has the new key, and the key's own route."""
    made = ok(api.post("/api/keys", json={"name": "team", **fields}), 201)
    return Api(api.base_url, made["key"]), f"/api/keys/{made['prefix']}"


def test_a_key_is_made_limited_freed_and_revoked(api):
    name = api.serve(models.times(2))
    client, path = make(api, models=[name])
    described = ok(api.get(path))
    assert described in ok(api.get("/api/keys"))
    assert client.key not in api.get("/api/keys").text
    assert (described["scope"], described["requests_per_minute"]) == ("infer", None)

    limited = ok(api.patch(path, json={"requests_per_minute": 1, "max_concurrent": 3}))
    assert limited == described | {"requests_per_minute": 1, "max_concurrent": 3}
    change = Change.objects.filter(action="change key").first()
    assert (change.before["max_concurrent"], change.after["max_concurrent"]) == (None, 3)
    ok(client.run(name, {"x": [1]}))
    reply = client.run(name, {"x": [1]})
    refused(reply, 429, "1 request a minute", f"in {reply.headers['Retry-After']} seconds")
    assert reply.json()["error_type"] == "rate_limit_error"
    ok(client.get(f"/api/sessions/{name}/1"))  # Only inferences are limited.

    assert ok(api.patch(path, json={"requests_per_minute": None}))["max_concurrent"] == 3
    ok(client.run(name, {"x": [1]}))
    ok(api.delete(path), 204)
    refused(client.run(name, {"x": [1]}), 401, "revoked")
    assert ok(api.get(path))["revoked_at"]
    refused(api.patch(path, json={"max_concurrent": 1}), 409, "revoked")


def test_every_protocol_shares_one_limit_and_the_history_has_each_call(api):
    name, embedder = api.serve(models.times(2)), text.words(api, models.sentence_files())
    client, _ = make(api, requests_per_minute=3)
    tensors = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}
    ok(client.post(f"/v2/models/{name}/versions/1/infer", json=tensors))
    ok(client.post("/v1/embeddings", json={"model": f"{embedder}:1", "input": "a"}))
    refused(client.run(name, {}), 400)

    refused(client.post(f"/v2/models/{name}/versions/1/infer", json=tensors), 429)
    reply = client.post("/v1/embeddings", json={"model": f"{embedder}:1", "input": "a"})
    assert (reply.status_code, reply.json()["error"]["type"]) == (429, "rate_limit_error")
    kind, error = InProcessTcp(client.key).call(EXECUTE, model=name, version="1", data={"x": [1]})
    assert (kind, error["error_type"]) == (ERROR, "rate_limit_error")
    assert 1 <= error["retry_after"] <= 60
    line = f'ortsite_requests_total{{model="{name}",status="429",version="1"}} 2.0'
    assert line in api.get("/metrics").text

    ok(api.delete(f"/api/keys/{client.key[:12]}"), 204)  # Its last calls are still recorded.

    def history():
        rows = KeyUsage.objects.filter(key__prefix=client.key[:12])
        counts = rows.values_list("requests", "errors", "refusals")
        return [sum(column) for column in zip(*counts, strict=True)]

    eventually(lambda: history() == [6, 1, 3])


@pytest.mark.parametrize(("field", "value", "words"), LOOSER)
def test_a_key_cannot_make_change_or_see_one_that_may_do_more(api, field, value, words):
    manager, own_path = make(api, **OWN)
    refused(manager.post("/api/keys", json={"name": "k", **OWN, field: value}), 403, words)
    _, equal_path = make(manager, **OWN)
    for path in (own_path, equal_path):
        refused(manager.patch(path, json={field: value}), 403, words)
        assert ok(manager.get(path))[field] == OWN[field]

    _, greater_path = make(api, **OWN | {field: value})
    refused(manager.get(greater_path), 403, words)
    refused(manager.patch(greater_path, json={field: OWN[field]}), 403, words)
    refused(manager.delete(greater_path), 403, words)
    listed = {f"/api/keys/{each['prefix']}" for each in ok(manager.get("/api/keys"))}
    assert {own_path, equal_path, greater_path} & listed == {own_path, equal_path}


def test_keys_need_a_key_that_may_manage(api):
    uploader, path = make(api, scope="upload")
    for method, route in (("GET", "/api/keys"), ("POST", "/api/keys"), ("GET", path)):
        refused(uploader.request(method, route), 403, "'manage'")
    refused(uploader.patch(path, json={"scope": "manage"}), 403, "'manage'")
    with pytest.raises(Unauthorized):
        create_key(Caller("anonymous", "manage", is_anonymous=True), "k")


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("requests_per_minute", 0, "requests_per_minute: expected an integer from 1"),
        ("max_concurrent", 1.5, "max_concurrent: expected an integer from 1"),
        ("max_concurrent", True, "max_concurrent: expected an integer from 1"),
        ("max_concurent", 1, "did you mean 'max_concurrent'"),
        ("expires_at", "2100-01-01", "with its zone"),
        ("expires_at", "0001-01-01T00:00:00+05:00", "with its zone"),
        ("models", None, "models: expected an array"),
        ("models", [","], "cannot be a model's name"),
        ("scope", "root", "scope: unknown value"),
        ("name", "a\nb", "one line"),
    ],
)
def test_a_bad_field_is_named(api, field, value, words):
    refused(api.post("/api/keys", json={"name": "k", field: value}), 400, words)
    refused(api.patch(make(api)[1], json={field: value}), 400, words)


def test_a_whole_key_in_the_path_is_not_repeated(api):
    assert api.key not in refused(api.get(f"/api/keys/{api.key}"), 404, "prefix")
