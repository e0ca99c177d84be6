from concurrent.futures import ThreadPoolExecutor

import pytest

from inference.operations import presets
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.registry import answering


def test_a_preset_that_one_session_cannot_load_is_not_saved(site, api):
    preset = api.preset()
    name = api.serve(models.times(2), preset=preset)
    (site.extensions / "broken.so").write_bytes(b"not a library")
    refused(api.put(f"/api/presets/{preset}", json={"extensions": ["broken.so"]}), 400, f"{name}/1")
    assert ok(api.get(f"/api/presets/{preset}")) == {"name": preset, "description": ""}
    assert answering(api, name, "1") == ("1", 2)
    refused(api.post("/api/presets", json={"name": preset}), 409)
    refused(api.post("/api/presets", json={"name": "p", "max_batch": 2}), 400, "'max_batch_size'")


@pytest.mark.parametrize("theirs", [{"description": "theirs"}, {"keep_warm": True}])
@pytest.mark.parametrize("step", ["check_name", "check_preset"])
def test_a_patch_does_not_undo_one_that_overtakes_it(api, monkeypatch, step, theirs):
    name, original = api.preset(), getattr(presets, step)
    path = f"/api/presets/{name}"

    def be_overtaken(*arguments):
        monkeypatch.setattr(presets, step, original)
        with ThreadPoolExecutor() as other:
            ok(other.submit(api.patch, path, json=theirs).result())

    monkeypatch.setattr(presets, step, be_overtaken)
    refused(api.patch(path, json={"device": "cpu"}), 409, "try again")
    both = ok(api.patch(path, json={"device": "cpu"}))
    assert both == {"name": name, "description": "", "device": "cpu", **theirs}


def test_a_version_says_why_it_is_not_merged(api):
    version = ok(api.upload(new_name(), models.times(2, [1]), preset="batched"), 201)
    assert "no dynamic first axis" in version["unmerged_because"]


def test_a_version_says_whether_it_is_batched_and_why(api):
    name = new_name()
    path = f"/api/models/{name}/versions/1"

    def batching(**changes):
        return ok(api.patch(path, json=changes))["batching"]

    uploaded = ok(api.upload(name, models.two_outputs()), 201)
    assert uploaded["batching"]["batched"]
    assert ok(api.get(f"/api/models/{name}/versions"))[0]["batching"] == uploaded["batching"]
    assert batching(preset="batched") == {
        "batched": True,
        "because": "its preset has max_batch_size",
    }
    assert batching(preset=api.preset(max_batch_size=1)) == {
        "batched": False,
        "because": "its preset has a max_batch_size of 1",
    }
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    ok(api.delete(f"/api/sessions/{name}/1"))
    assert ok(api.get(path))["batching"] is None
    fixed = ok(api.upload(new_name(), models.times(2, [1])), 201)
    assert (fixed["batching"]["batched"], fixed["unmerged_because"]) == (False, None)
    assert "no dynamic first axis" in fixed["batching"]["because"]
