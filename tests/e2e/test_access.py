import pytest

from tests.support import models
from tests.support.clients import CREATE, EXECUTE, LIST, Api, Tcp, new_name, ok, refused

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
def test_each_scope_includes_those_below_it(server, name, scope, expected):
    with Api(server.url, server.command("key", scope, "--scope", scope).stdout.strip()) as api:
        assert statuses(api, name) == expected


@pytest.mark.parametrize("key", [None, "ort_wrong"])
def test_only_health_answers_without_a_good_key(server, name, key):
    with Api(server.url, key) as api, Tcp(server.port("tcp"), key) as tcp:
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
                        name=name,
                    ),
                )
                assert reply.status_code == (200 if "health" in path else 401), (method, path)
        assert reply.headers["WWW-Authenticate"] == "Bearer"
        for task in (CREATE, EXECUTE, LIST):
            assert tcp.call(task, model=name, version="1")[1]["error_type"] == "unauthorized_error"


def test_a_key_sees_and_uses_only_its_models(server, api, name):
    other = api.serve(DOUBLER)
    key = server.command("key", "limited", "--scope", "manage", "--model", name).stdout.strip()
    with Api(server.url, key) as limited, Tcp(server.port("tcp"), key) as tcp:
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


def test_anonymous_callers_get_what_the_flag_gives_and_web_pages_get_nothing(start):
    server = start("--anonymous", "infer", "--allowed-hosts", "models.test")
    name = server.api.serve(DOUBLER)
    with Api(server.url) as anonymous, Api(server.url, "wrong") as wrong:
        assert statuses(anonymous, name) == [200, 200, 401, 401]
        assert statuses(wrong, name) == [401] * 4
        foreign = {"Origin": "https://elsewhere.test"}
        refused(anonymous.get("/api/sessions", headers=foreign), 403, "elsewhere.test")
        ok(anonymous.get("/api/sessions", headers={"Origin": server.url}))
        ok(server.api.get("/api/sessions", headers=foreign))
        ok(anonymous.get("/api/sessions", headers={"Host": "models.test:80"}))
        refused(
            anonymous.get("/api/sessions", headers={"Host": "elsewhere.test"}),
            400,
            "--allowed-hosts",
        )
        assert (
            "--allowed-hosts" in anonymous.get("/admin/", headers={"Host": "elsewhere.test"}).text
        )
        assert anonymous.get("/health", headers={"Host": "10.0.0.7"}).text == "OK"
        refused(server.api.create(name, "2", extensions=["x.so"]), 403, "--extension-dir")


def test_the_admin_takes_no_large_body_from_a_stranger(server):
    with Api(server.url) as stranger:
        files = {"upload": ("model.onnx", bytes(3 * 2**20))}
        assert stranger.post("/admin/login/", files=files).status_code == 413
        assert (
            "/admin/login/"
            in stranger.post("/admin/models_app/version/add/", files=files).headers["Location"]
        )


def test_the_logs_hold_who_called_and_no_secret_or_value(start, tmp_path):
    log, access = tmp_path / "logs" / "server.log", tmp_path / "logs" / "access.log"
    server = start(
        "--log-file",
        str(log),
        "--access-log-file",
        str(access),
        "--log-level",
        "debug",
        "--tcp-port",
        "0",
    )
    name = server.api.serve(DOUBLER)
    for _ in range(5):
        ok(server.api.run(name, {"x": [123456]}))
    own_id = server.api.get("/forged%0Aline", headers={"X-Forwarded-For": "203.0.113.9"}).headers[
        "X-Request-Id"
    ]
    with Tcp(server.port("tcp"), server.key) as tcp:
        tcp.call(EXECUTE, model=name, version="1", data={"x": ["123456"]})
    lines = access.read_text().splitlines()
    assert len(lines) == 8
    assert (
        sum(
            f"POST '/api/sessions/{name}/1' 200" in line and "version=1 caller='key first" in line
            for line in lines
        )
        == 5
    )
    assert "203.0.113.9 GET '/forged\\nline' 404" in lines[-2]
    assert f"id={own_id} " in lines[-2]
    assert f"TCP 'execute {name}/1' 400" in lines[-1]
    assert f"add version '{name}/1'" in log.read_text()
    for secret in (server.key, server.password, "[123456]", "'123456'"):
        assert secret not in log.read_text() + access.read_text()
