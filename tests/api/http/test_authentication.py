"""Who may call what."""

import pytest

from tests.support import models
from tests.support.clients import CREATE, EXECUTE, LIST, Api, InProcessTcp, new_name, ok, refused

DOUBLER = models.times(2)


@pytest.fixture(scope="module")
def name(api):
    return api.serve(DOUBLER)


def statuses(api, name):
    """Of one call for each scope: read, infer, upload and manage."""
    replies = (
        api.get(f"/v2/models/{name}"),
        api.run(name, {"x": [1]}),
        api.upload(name, DOUBLER, new_name()),
        api.put(f"/api/models/{name}/aliases/next", json={"version": "1"}),
    )
    return [reply.status_code for reply in replies]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("read", [200, 403, 403, 403]),
        ("infer", [200, 200, 403, 403]),
        ("upload", [200, 200, 201, 403]),
        ("manage", [200, 200, 201, 200]),
    ],
)
def test_each_scope_includes_those_below_it(site, name, scope, expected):
    with Api(site.url, site.new_key(scope)) as api:
        assert statuses(api, name) == expected


@pytest.mark.parametrize("key", [None, "ort_wrong"])
def test_only_health_answers_without_a_good_key(site, name, key):
    tcp = InProcessTcp(key)
    with Api(site.url, key) as api:
        paths = api.get("/api/schema/?format=json").json()["paths"]
        for path, methods in paths.items():
            for method in methods:
                reply = api.request(
                    method,
                    path.format(
                        model=name,
                        version=1,
                        alias="production",
                        preset="cpu",
                        example="e",
                        number=1,
                        prefix="ort_00000000",
                        name=name,
                    ),
                )
                is_probe = "health" in path or path.endswith("/ping")
                assert reply.status_code == (200 if is_probe else 401), (method, path)
        assert reply.headers["WWW-Authenticate"] == "Bearer"
        for task in (CREATE, EXECUTE, LIST):
            assert tcp.call(task, model=name, version="1")[1]["error_type"] == "unauthorized_error"


@pytest.mark.parametrize("key", [None, "ort_wrong"])
@pytest.mark.parametrize("probe", ["health", "ping"])
def test_a_probe_without_a_good_key_does_not_tell_which_models_exist(site, name, key, probe):
    with Api(site.url, key) as api:
        replies = [api.get(f"/models/{each}/{probe}") for each in (name, f"{name}:9", "absent")]
    assert {(reply.status_code, reply.content) for reply in replies} == {(200, b"")}


def test_a_key_sees_and_uses_only_its_models(site, api, name):
    other = api.serve(DOUBLER)
    key = site.new_key("manage", name)
    tcp = InProcessTcp(key)
    with Api(site.url, key) as limited:
        assert statuses(limited, name) == [200, 200, 201, 200]
        assert statuses(limited, other) == statuses(limited, "absent") == [403] * 4
        lists = [
            *(ok(limited.get(path)) for path in ("/api/sessions", "/api/models")),
            tcp.call(LIST)[1],
        ]
        lists += [
            ok(limited.post("/v2/repository/index")),
            ok(limited.get("/v2/models/stats"))["model_stats"],
        ]
        for listed in lists:
            assert {each.get("model") or each["name"] for each in listed} == {name}
        refused(limited.create(other, "2"), 403)
        refused(limited.create(name, "2", path=f"{other}/1.onnx"), 403, "not limited")
        refused(limited.create(name, "2", extensions=["x.so"]), 403, "not limited")
        refused(limited.get("/api/presets"), 403, "not limited")
        assert (
            tcp.call(EXECUTE, model=other, version="1", data={"x": [1]})[1]["error_type"]
            == "forbidden_error"
        )
