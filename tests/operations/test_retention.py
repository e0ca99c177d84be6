from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.registry import Model


def test_a_model_keeps_its_last_versions_and_those_that_an_alias_names(site, api):
    model = Model(api, *(models.times(factor) for factor in (201, 202, 203, 204)))
    digest = ok(api.get(f"{model.url}/versions/3"))["digest"]
    ok(model.move("2"))
    assert ok(api.patch(model.url, json={"keep_versions": 1}))["versions"] == ["1", "2", "4"]
    assert not (site.data / "content" / digest).exists()
    ok(api.upload(model.name, models.times(205), "5"), 201)
    ok(model.move("5"))
    assert ok(api.get(model.url))["versions"] == ["2", "5"]
    refused(api.patch(model.url, json={"keep_versions": 0}), 400, "from 1")


def test_retention_keeps_what_callers_get_without_naming_a_version(api):
    name = new_name()
    for label in ("20", "10", "5"):
        ok(api.upload(name, models.times(2), label), 201)
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    assert ok(api.patch(f"/api/models/{name}", json={"keep_versions": 1}))["versions"] == [
        "20",
        "5",
    ]
    name = new_name()
    for label in ("production", "6"):
        ok(api.upload(name, models.times(2), label), 201)
    ok(api.patch(f"/api/models/{name}", json={"keep_versions": 1}))
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["production", "6"]
