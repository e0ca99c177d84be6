from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from inference.operations import presets
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.registry import move, uploaded


def resource(kind, api, site):
    """Returns a path, the method that changes it, and two bodies."""
    model = f"/api/models/{uploaded(api, '1', '2', '3')}"
    ok(api.put(f"{model}/examples/a", json={"inputs": {"x": [0]}}), 201)
    described = [{"description": each} for each in "ab"]
    key, limits = site.new_key("read")[:12], [{"max_concurrent": each} for each in (1, 2)]
    return {
        "model": (model, "PATCH", described),
        "version": (f"{model}/versions/2", "PATCH", [{"preset": "cpu"}, described[0]]),
        "alias": (f"{model}/aliases/production", "PUT", [{"version": each} for each in "23"]),
        "example": (f"{model}/examples/a", "PUT", [{"inputs": {"x": [n]}} for n in (1, 2)]),
        "preset": (f"/api/presets/{api.preset()}", "PATCH", described),
        "key": (f"/api/keys/{key}", "PATCH", limits),
    }[kind]


@pytest.mark.parametrize("kind", ["model", "version", "alias", "example", "preset", "key"])
def test_a_change_needs_the_current_tag_and_gives_the_next(api, site, kind):
    path, method, (first, second) = resource(kind, api, site)
    old = {"If-Match": api.get(path).headers["ETag"]}
    new = api.request(method, path, json=first, headers=old).headers["ETag"]
    shown = api.get(path)
    assert shown.headers["ETag"] == new != old["If-Match"]
    refused(api.request(method, path, json=second, headers=old), 412, "has changed")
    refused(api.delete(path, headers=old), 412)
    refused(api.delete(path, headers={"If-Match": f"W/{new}"}), 412)
    assert api.get(path).content == shown.content
    ok(api.request(method, path, json=second, headers={"If-Match": f'"other", {new}'}))


def test_a_rollback_that_is_retried_acts_once(api):
    name = uploaded(api, "1", "2")
    tag = {"If-Match": move(api, name, "2").headers["ETag"]}
    path = f"/api/models/{name}/aliases/production/rollback"
    assert ok(api.post(path, headers=tag))["version"] == "1"
    refused(api.post(path, headers=tag), 412)


def test_the_tag_is_checked_again_under_the_lock(api):
    path = f"/api/presets/{api.preset()}"
    tag = {"If-Match": api.get(path).headers["ETag"]}

    def be_overtaken(options):
        with ThreadPoolExecutor() as other:
            ok(other.submit(api.patch, path, json={"description": "theirs"}).result())

    with mock.patch.object(presets, "check_preset", be_overtaken):
        refused(api.put(path, json={"device": "cpu"}, headers=tag), 412)
    assert ok(api.get(path))["description"] == "theirs"


def test_the_tag_of_a_change_that_prunes_is_that_of_its_end(api):
    path = f"/api/models/{uploaded(api, '1', '2', '3')}"
    tag = {"If-Match": api.get(path).headers["ETag"]}
    reply = api.patch(path, json={"keep_versions": 1}, headers=tag)
    assert ok(reply)["versions"] == ["1", "3"]
    assert reply.headers["ETag"] == api.get(path).headers["ETag"]


def test_a_star_asks_whether_it_exists(api):
    path, content = f"/api/models/{new_name()}/versions/1", models.times(1)
    refused(api.put(path, content=content, headers={"If-Match": "*"}), 412, "does not exist")
    refused(api.delete(path, headers={"If-Match": "*"}), 404)
    ok(api.put(path, content=content, headers={"If-None-Match": "*"}), 201)
    refused(api.put(path, content=content, headers={"If-None-Match": "*"}), 412, "exists already")


def test_a_condition_is_never_ignored(api):
    name = uploaded(api, "1", "2")
    for text in ("", "unquoted"):
        refused(api.delete(f"/api/models/{name}", headers={"If-Match": text}), 400, "quotes")
    refused(api.delete(f"/api/sessions/{name}/2", headers={"If-Match": '"a"'}), 400, "no ETag")
