"""A pipeline as a version, and what may happen to the models that it needs."""

import pytest

from inference.catalogue.callers import OPERATOR
from inference.errors import Conflict
from inference.operations import changes
from inference.operations.lookups import get_version
from inference.operations.versions import set_session
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.pipelines import chain, made, put
from tests.support.registry import Model, factor, in_folder, move, uploaded


def keep_example(api, name):
    body = {"inputs": {"x": [1]}, "check": "exact"}
    ok(api.put(f"/api/models/{name}/examples/one", json=body), 201)


def test_it_has_aliases_examples_checks_and_rollback(api):
    base = uploaded(api, "1", "2", "3")
    name = made(api, chain(base, base, version="2"))
    keep_example(api, name)
    ok(put(api, name, chain(base, version="3"), "2"), 201)
    assert factor(api, name) == 4
    refused(move(api, name, "2"), 409, "fails the check 'examples'")
    compared = ok(api.post(f"/api/models/{name}/compare", json={"b": {"version": "2"}}))
    assert compared["largest_difference"] == 1
    ok(move(api, name, "2", override=["examples"]))
    assert factor(api, name) == 3
    ok(api.post(f"/api/models/{name}/aliases/production/rollback"))
    assert factor(api, name) == 4


def test_a_model_and_a_pipeline_can_be_versions_of_one_name(api):
    name = uploaded(api, "1", "2")
    ok(put(api, name, chain(name, name, version="2"), "3"), 201)
    ok(move(api, name, "3"))
    assert factor(api, name) == 4


def test_a_pinned_step_stays_when_its_model_moves_on(api):
    base = uploaded(api, "1", "2")
    name = made(api, chain(base))
    ok(move(api, base, "2"))
    assert factor(api, name) == 1


@pytest.mark.parametrize("version", ["production", None])
def test_a_step_follows_an_alias_but_no_upload_and_no_split(api, version):
    base = uploaded(api, "1")
    outer = made(api, chain(made(api, chain(base, version=version))))
    ok(api.upload(base, models.times(2), "2"), 201)
    ok(move(api, base, "1", split={"version": "2", "percent": 100}))
    assert factor(api, outer) == 1
    ok(move(api, base, "2"))
    assert factor(api, outer) == 2
    ok(api.post(f"/api/models/{base}/aliases/production/rollback"))
    assert factor(api, outer) == 1


def test_an_alias_that_is_followed_must_pass_the_pipelines_examples(api):
    base = Model(api, models.times(2), models.times(3), models.times(2, ["rows"]))
    outer = made(api, chain(made(api, chain(base.name, version="production"))))
    keep_example(api, outer)
    refused(base.move("2"), 409, "'pipelines'", f"the pipeline {outer}/1", "differ by up to 1")
    assert factor(api, outer) == 2
    ok(base.move("3"))
    ok(base.move("2", override=["pipelines"]))
    assert factor(api, outer) == 3
    ok(base.move("1"))


def test_a_followed_model_keeps_the_order_of_its_columns(api):
    base = Model(api, *(models.times(1, [rows, 2]) for rows in "NM"))
    for label, columns in (("1", ["age", "debt"]), ("2", ["debt", "age"])):
        ok(api.patch(f"{base.url}/versions/{label}", json={"table": {"columns": columns}}))
    made(api, chain(base.name, version="production"))
    refused(base.move("2", override=["signature"]), 409, "'pipelines'", "its columns differ")


def test_no_override_or_rollback_moves_an_alias_to_what_does_not_fit(api):
    base = Model(api, models.identity(models.INT64), models.times(2))
    ok(base.move("2", override=["signature"]))
    name = made(api, chain(base.name, version="production"))
    broken = f"that would break the pipeline {name}/1", "int64[-1]"
    refused(base.move("1", override=["signature", "pipelines"]), 409, *broken)
    refused(api.post(f"{base.url}/aliases/production/rollback"), 409, *broken)
    assert factor(api, name) == 2


def test_an_alias_cannot_close_a_circle(api):
    first = uploaded(api, "1")
    second = made(api, chain(first, version="production"))
    ok(put(api, first, chain(second), "2"), 201)
    refused(move(api, first, "2"), 409, "among its own steps")
    assert factor(api, first, "2") == 1


def test_what_it_needs_cannot_be_stopped_or_deleted(api):
    base = uploaded(api, "1", "2", "3")
    ok(move(api, base, "3", "beta"))
    pinned, following = made(api, chain(base, version="2")), made(api, chain(base, version="beta"))
    refused(api.delete(f"/api/sessions/{base}/2?force=true"), 409, f"pipeline {pinned}/1")
    refused(api.delete(f"/api/models/{base}/aliases/beta"), 409, f"pipeline {following}/1")
    refused(api.delete(f"/api/models/{base}?force=true"), 409, "would break the pipeline")
    assert "would break" in api.post(f"/v2/repository/models/{base}/unload").text
    assert (factor(api, pinned), factor(api, following)) == (2, 3)
    api.remove(pinned)
    api.remove(following)
    api.remove(base)


def test_a_stopped_pipeline_keeps_its_steps_stored(api):
    base = uploaded(api, "1", "2")
    name = made(api, chain(base))
    ok(put(api, name, chain(base, version="2"), "2"), 201)
    ok(api.delete(f"/api/sessions/{name}/2"))
    ok(api.delete(f"/api/sessions/{base}/2"))
    refused(api.delete(f"/api/models/{base}/versions/2"), 409, f"{name}/2 is stored")
    refused(api.create(name, "2"), 400, "version '2' to be served")
    ok(api.create(base, "2"))
    ok(api.create(name, "2"))
    assert factor(api, name, "2") == 2


def test_retention_passes_over_what_it_needs(api):
    base = uploaded(api, "1", "2", "3", "4")
    name = made(api, chain(base, version="2"))
    assert ok(api.patch(f"/api/models/{base}", json={"keep_versions": 1}))["versions"] == [*"124"]
    assert factor(api, name) == 2


def test_a_step_cannot_be_narrowed_until_it_no_longer_fits(api, site):
    base, three = new_name(), api.serve(models.times(1, [3]))
    in_folder(site, base, "1", 2)
    ok(api.create(base))
    made(api, chain(three, base))
    with pytest.raises(Conflict, match=r"must be float32\[2\]"):
        set_session(OPERATOR, get_version(base, "1"), None, {"input_shape": {"x": [2]}})


def load(api, name):
    return api.post(f"/v2/repository/models/{name}/load")


def test_other_content_beneath_a_step_must_fit_and_pass_the_examples(api, site):
    base = new_name()
    in_folder(site, base, "1", 2)
    ok(load(api, base))
    name = made(api, chain(base, version=None))
    keep_example(api, name)
    in_folder(site, base, "1", 3)
    assert "keeps its content, as a pipeline needs it" in load(api, base).text
    models.write(site.models / base, {"1.onnx": models.identity(models.INT64)})
    assert "would break the pipeline" in load(api, base).text
    in_folder(site, base, "1", 2)
    in_folder(site, base, "2", 5)
    assert "the default that a pipeline follows" in load(api, base).text
    assert factor(api, name) == 2
    ok(api.delete(f"/api/models/{name}/examples/one"), 204)
    ok(load(api, base))
    assert factor(api, name) == 5


def test_one_that_has_broken_all_the_same_says_so(api, monkeypatch):
    base = api.serve(models.times(2))
    name = made(api, chain(base))
    with monkeypatch.context() as unguarded:
        unguarded.setattr(changes, "check_pipelines", lambda: None)
        ok(api.post(f"/v2/repository/models/{base}/unload"))
    refused(api.run(name, {"x": [1]}), 503, f"step 1 ('{base}')")
    api.serve(models.times(1))  # It holds no other change back.
    ok(load(api, base))
    assert factor(api, name) == 2
