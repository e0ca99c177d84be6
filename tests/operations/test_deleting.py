from tests.support import models
from tests.support.clients import DESTROY, new_name, ok, refused
from tests.support.registry import by_default, factor, move, uploaded


def test_what_an_alias_or_its_rollback_needs_is_kept(api, tcp):
    name = uploaded(api, "1", "2")
    ok(move(api, name, "2"))
    for label in ("production", "2", "2?force=true"):
        refused(api.delete(f"/api/sessions/{name}/{label}"), 409, "alias 'production'")
    assert tcp.call(DESTROY, model=name, version="2")[1]["error_type"] == "conflict_error"
    session, version = f"/api/sessions/{name}/1", f"/api/models/{name}/versions/1"
    for path, status in ((session, 200), (version, 204)):
        for query in ("", "?force=false"):
            refused(api.delete(path + query), 409, "'production' would roll back", "force=true")
        refused(api.delete(f"{path}?forse=true"), 400, "did you mean 'force'")
        ok(api.delete(f"{path}?force=true"), status)
    assert factor(api, name) == 2


def test_a_model_is_deleted_with_all_that_it_holds_only_by_force(site, api):
    name = api.serve(models.times(4242))
    digest = ok(api.get(f"/api/models/{name}/versions/1"))["digest"]
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    refused(api.delete(f"/api/models/{name}"), 409, "force=true")
    ok(api.delete(f"/api/models/{name}?force=true"), 204)
    refused(api.get(f"/api/models/{name}"), 404)
    refused(by_default(api, name), 404)
    assert not (site.data / "content" / digest).exists()


def test_what_is_in_use_cannot_be_deleted_and_the_last_user_frees_the_disk(site, api):
    name, preset = new_name(), api.preset(device="cpu")
    content = models.times(770_077)  # Any other test that stored it would keep it on the disk.
    digest = ok(api.upload(name, content, preset=preset), 201)["digest"]
    twin = api.serve(content)
    refused(api.delete(f"/api/presets/{preset}"), 409, f"{name}/1")
    for each in (name, twin):
        assert (site.data / "content" / digest / "model.onnx").exists()
        refused(api.delete(f"/api/models/{each}"), 409, "versions")
        refused(api.delete(f"/api/models/{each}/versions/1"), 409, "'production'")
        ok(api.delete(f"/api/models/{each}/aliases/production"), 204)
        refused(api.delete(f"/api/models/{each}/versions/1"), 409, "session")
        ok(api.delete(f"/api/sessions/{each}/1"))
        ok(api.delete(f"/api/models/{each}/versions/1"), 204)
        ok(api.delete(f"/api/models/{each}"), 204)
    ok(api.delete(f"/api/presets/{preset}"), 204)
    assert not list(site.data.glob(f"*/{digest}*"))
