"""The record of changes, and the filters and pages of models and keys."""

from datetime import UTC, datetime

import pytest

from tests.support import models
from tests.support.clients import Api, new_name, ok, refused
from tests.support.registry import uploaded


def new_key(api, **fields):
    return ok(api.post("/api/keys", json={"name": new_name(), **fields}), 201)


def test_a_page_starts_where_the_last_ended_whatever_has_changed(api):
    stem = f"{new_name()}x"
    for ending in "abc":
        ok(api.upload(stem + ending, models.times(1)), 201)
    first = api.get("/api/models", params={"search": stem.upper(), "limit": 2})
    assert [each["name"] for each in ok(first)] == [f"{stem}a", f"{stem}b"]
    api.remove(f"{stem}a")
    api.remove(f"{stem}b")
    last = api.get(first.links["next"]["url"])
    assert ([each["name"] for each in ok(last)], last.links) == ([f"{stem}c"], {})


def test_an_unknown_parameter_of_a_list_is_still_only_reported(api):
    reply = api.get("/api/models?page=1&page=2&limit=1")
    assert (reply.status_code, reply.headers["x-ignored"]) == (200, "page")


def test_keys_are_filtered_and_paged(api):
    name = new_name()
    read, own, revoked = (
        new_key(api, name=name, **fields)["prefix"]
        for fields in ({"scope": "read"}, {"models": ["m"]}, {"models": ["n"]})
    )
    ok(api.delete(f"/api/keys/{revoked}"), 204)

    def listed(**query):
        return api.get("/api/keys", params={"name": name, **query})

    for reply, expected in (
        (listed(scope="read"), [read]),
        (listed(model="m"), [read, own]),
        (listed(revoked="true"), [revoked]),
        (api.get(listed(limit=1, revoked="false").links["next"]["url"]), [own]),
    ):
        assert [each["prefix"] for each in ok(reply)] == expected


def test_changes_are_filtered_and_paged_from_the_newest(api, site):
    name, key = uploaded(api, "1"), new_key(api, scope="upload")
    between = datetime.now(UTC).isoformat()
    with Api(site.url, key["key"]) as job:
        ok(job.upload(name, models.times(2), "2"), 201)
        refused(job.get("/api/changes"), 403)

    def actions(reply):
        return [f"{each['action']} {each['target'].removeprefix(name)}" for each in ok(reply)]

    def listed(**query):
        return api.get("/api/changes", params={"model": name, **query})

    later = ["start session /2", "add version /2"]
    earlier = ["move alias /production", "start session /1", "add version /1"]
    assert actions(listed()) == later + earlier
    assert actions(listed(actor=key["prefix"])) == actions(listed(since=between)) == later
    assert actions(listed(until=between)) == earlier
    assert actions(api.get(listed(limit=2).links["next"]["url"])) == earlier[:2]
    refused(listed(since="2030-01-01"), 400, "since", "zone")


def test_a_key_for_some_models_sees_only_their_changes(api, site):
    name = uploaded(api, "1")
    for other in (name.upper(), f"{name}x"):
        ok(api.upload(other, models.times(1)), 201)
    ok(api.post("/api/presets", json={"name": name}), 201)
    new_key(api, name=f"{name}/1")
    with Api(site.url, site.new_key("manage", name)) as limited:
        seen = [(each["action"], each["target"]) for each in ok(limited.get("/api/changes"))]
        refused(limited.get("/api/changes", params={"model": name.upper()}), 403)
    assert seen == [
        ("move alias", f"{name}/production"),
        ("start session", f"{name}/1"),
        ("add version", f"{name}/1"),
    ]


@pytest.mark.parametrize("narrowing", [{"expires_at": "2999-01-01T00:00Z"}, {"max_concurrent": 1}])
def test_a_key_that_cannot_see_all_keys_does_not_find_them_among_the_changes(api, site, narrowing):
    name, key = uploaded(api, "1"), new_key(api, scope="manage", **narrowing)
    assert ok(api.get("/api/changes?limit=1"))[0]["action"] == "add key"
    with Api(site.url, key["key"]) as narrow:
        assert ok(narrow.get("/api/changes?limit=1"))[0]["target"] == f"{name}/production"
