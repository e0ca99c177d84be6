"""What a label, an alias or a model's bare name means changes only when someone asks for that."""

import pytest

from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.registry import answering, by_default, factor, in_folder, move, uploaded


def delete_version(api, name, label):
    ok(api.delete(f"/api/sessions/{name}/{label}"))
    ok(api.delete(f"/api/models/{name}/versions/{label}"), 204)


def test_examples_comparisons_and_inference_have_the_same_default(api):
    name = uploaded(api, "production", "2")
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    assert factor(api, name) == 1
    assert ok(api.get(f"/api/models/{name}/examples/e"))["outputs"] == {"y": [1]}
    compared = ok(api.post(f"/api/models/{name}/compare", json={"b": {"version": "2"}}))
    assert compared["largest_difference"] == 1
    ok(api.delete(f"/api/sessions/{name}/production"))
    refused(by_default(api, name), 404, "no served version 'production'")


def test_no_upload_stands_in_for_a_deleted_production(api):
    name = uploaded(api, "1", "2")
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    ok(api.upload(name, models.times(3), "3"), 201)
    refused(api.upload(name, models.times(4), "production"), 409, "has been an alias")
    refused(by_default(api, name), 404, "no default version", "'production'")
    example = api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}})
    refused(example, 404, "no default version")
    assert factor(api, name, "latest") == 3
    ok(move(api, name, "2"))
    assert factor(api, name) == 2


def test_a_folder_s_version_stays_the_default_whatever_is_uploaded(site, api):
    name = new_name()
    for label in (1, 2):
        in_folder(site, name, label, label)
        ok(api.create(name, str(label)))
    assert factor(api, name) == 2
    refused(api.upload(name, models.times(9), "production"), 409, "take over")
    ok(api.upload(name, models.times(2), "2"))  # The same content, which makes it an upload.
    assert factor(api, name) == 2
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    assert factor(api, name) == 1
    ok(api.upload(name, models.times(3, [1]), "3"), 201)
    assert factor(api, name) == 1
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    refused(move(api, name, "3"), 409, "callers of version 1")


@pytest.mark.parametrize("how", ["delete", "keep_versions"])
def test_a_deleted_label_never_takes_other_content(site, api, how):
    name = uploaded(api, "1", "2", "3")
    if how == "delete":
        delete_version(api, name, "2")
    else:
        assert ok(api.patch(f"/api/models/{name}", json={how: 1}))["versions"] == ["1", "3"]
        ok(api.patch(f"/api/models/{name}", json={how: None}))
    refused(api.upload(name, models.times(7), "2"), 409, "has had other content")
    refused(move(api, name, "3", alias="2"), 409, "has been a version")
    in_folder(site, name, 2, 7)
    refused(api.create(name, "2"), 409, "has had other content")

    in_folder(site, name, 2, 2)  # The same content may come back, and is still an upload.
    ok(api.create(name, "2"))
    assert ok(api.get(f"/api/models/{name}/versions/2"))["origin"] == "upload"
    ok(api.delete(f"/api/models/{name}?force=true"), 204)
    ok(api.upload(name, models.times(7), "2"), 201)
    assert factor(api, name) == 7


def test_an_upload_never_takes_over_traffic(api):
    name = api.serve(models.times(1))
    for label in ("10", "9"):
        ok(api.upload(name, models.times(int(label)), label), 201)
    assert answering(api, name, "production") == ("1", 1)
    assert answering(api, name, "latest") == ("10", 10)
    assert ok(api.get(f"/v2/models/{name}/stats"))["model_stats"][0]["version"] == "1"
    ok(api.upload(name, models.times(3), "rc"), 201)
    assert answering(api, name, "latest") == ("rc", 3)
    model = ok(api.get(f"/api/models/{name}"))
    assert (model["versions"], model["aliases"]) == (["1", "10", "9", "rc"], {"production": "1"})


def test_labels_and_aliases_share_one_namespace(api):
    name = api.serve(models.times(1))
    refused(api.upload(name, models.times(1), "production"), 409, "is an alias")
    refused(api.upload(name, models.times(1), "latest"), 400, "latest")
    refused(api.upload(name, models.times(1), ".hidden"), 400, "not starting with a dot")
    refused(api.put(f"/api/models/{name}/aliases/1", json={"version": "1"}), 409, "is a version")
    refused(
        api.put(f"/api/models/{name}/aliases/next", json={"version": "7"}), 404, "no version '7'"
    )
