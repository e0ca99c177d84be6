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


def test_a_version_says_why_it_is_not_merged(api):
    version = ok(api.upload(new_name(), models.times(2, [1]), preset="batched"), 201)
    assert "no dynamic first axis" in version["unmerged_because"]
