from tests.support import models
from tests.support.clients import Api, new_name, ok, refused

DOUBLER = models.times(2)


def statuses(api, name):
    """Of one call for each scope: read, infer, upload and manage."""
    replies = (
        api.get(f"/v2/models/{name}"),
        api.run(name, {"x": [1]}),
        api.upload(name, DOUBLER, new_name()),
        api.put(f"/api/models/{name}/aliases/next", json={"version": "1"}),
    )
    return [reply.status_code for reply in replies]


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
