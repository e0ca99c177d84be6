"""The body of a create call."""

from tests.support import models
from tests.support.clients import ok


def test_a_client_may_send_the_same_json_over_http_as_over_tcp(api):
    name = api.serve(models.times(2))
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    ok(api.delete(f"/api/sessions/{name}/1"))
    created = ok(api.post("/api/sessions", json={"model": name, "version": "1", "api_key": "k"}))
    assert (created["model"], created["version"]) == (name, "1")
