"""What is accepted as a pipeline, and what is refused when it is made."""

import json

import pytest

from tests.support import models
from tests.support.clients import Api, new_name, ok, refused
from tests.support.pipelines import chain, definition, diamond, made, put, step, subtracting
from tests.support.registry import factor


@pytest.fixture(scope="module")
def double(api):
    return api.serve(models.times(2))


def test_its_signature_is_worked_out_from_its_steps(api, double):
    three = api.serve(models.times(3, [3]))
    name = made(api, diamond(double, three, api.serve(subtracting())))
    version = ok(api.get(f"/api/models/{name}/versions/1"))
    assert (version["inputs"], version["outputs"]) == ({"x": "float32[3]"}, {"y": "float32[-1]"})
    assert [each["model"] for each in version["pipeline"]["steps"]][1:] == [double, three]
    assert ok(api.run(name, {"x": [1, 2, 3]})) == {"y": [-1, -2, -3]}
    refused(api.run(name, {"x": [1]}), 400, "input 'x'", "3")


def test_stated_types_are_its_signature(api, double):
    port = {"name": "x", "type": "float32", "shape": [2]}
    name = made(api, chain(double) | {"inputs": [port]})
    assert ok(api.get(f"/api/models/{name}/versions/1"))["inputs"] == {"x": "float32[2]"}


def test_one_definition_is_one_version_however_it_is_written(api, double):
    stated = chain(double, double)
    name = made(api, stated)
    spelt_out = stated | {"inputs": [{"name": "x"}]}
    ok(api.upload(name, "\ufeff" + json.dumps(spelt_out, indent=4, sort_keys=True)))
    ok(api.upload(name, models.zipped({"folder/pipeline.json": json.dumps(stated)})))
    refused(put(api, name, chain(double)), 409, "never changes")


def test_a_definition_is_read_from_a_path_and_is_not_searched_for_external_data(api, site, double):
    name, stated = new_name(), definition(step(double, "location", "y"), inputs="location")
    (site.models / f"{name}.json").write_text(json.dumps(stated))
    ok(api.create(name, path=f"{name}.json"))
    assert ok(api.run(name, {"location": [1]})) == {"y": [2]}


def wrong_definitions(m):
    one = step(m, "x", "y")
    circle = definition(step(m, "x b", "a"), step(m, "a", "b"), step(m, "b", "y"))
    return [
        (circle, f"circle: step 1 ('{m}') feeds step 2 ('{m}') feeds step 1"),
        (definition(step(m, "x y", "y")), "circle"),
        (definition(step(m, "xx", "y")), "needs the tensor 'xx', which is no input"),
        (definition(one, outputs="y z"), "an output needs the tensor 'z'"),
        (definition(one, one), "'y' is given by step 1"),
        (definition(one, step(m, "y", "x")), "'x' is given by the caller and by step 2"),
        (definition(one, step(m, "x", "spare")), "'spare', which no step takes"),
        (definition(one, inputs="x z"), "no step takes the input 'z'"),
        (definition(one, outputs="y y"), "the output 'y' is listed twice"),
        (definition(), "at least one of its `steps`"),
        (definition(*[one] * 65), "up to 64"),
        (definition(one | {"inputs": {}}), "at least one input"),
        (definition(one | {"verison": "1"}), "unknown key 'verison'; did you mean 'version'"),
        (definition(one | {"inputs": {"X": "x"}}), "has no input 'X'; did you mean 'x'"),
        (definition(one | {"outputs": {"z": "y"}}), "has no output 'z'"),
        (definition(one | {"model": "nowhere"}), "step 1 ('nowhere') needs its model's version"),
        (definition(one | {"model": "a\0b"}), "one line of text"),
        (chain(m, version="7"), "version '7' to be served"),
        (chain(m, version="latest"), "cannot follow 'latest'"),
        (chain(m) | {"inputs": [{"name": "x", "shape": [1]}]}, "needs `type`"),
        (chain(m) | {"inputs": [{"name": "x", "type": "int64"}]}, "is int64[...] as the pipeline"),
        (chain(m) | {"outputs": [{"name": "y", "type": "float32", "shape": [1, 1]}]}, "[1,1]"),
        (chain(m) | {"inputs": [{"name": "x", "type": "float32", "optional": True}]}, "optional"),
        (chain(m) | {"max_batch_size": 1}, "unknown key 'max_batch_size'"),
    ]


def test_wrong_definitions_are_refused_with_the_reason_and_leave_nothing(api, double):
    name = new_name()
    for stated, reason in wrong_definitions(double):
        refused(put(api, name, stated), 400, reason)
    refused(api.upload(name, '{"steps": [,]}'), 400, "JSON")
    refused(api.upload(name, '{"steps": [], "steps": []}'), 400, "more than once")
    refused(api.get(f"/api/models/{name}"), 404)


def test_mismatched_models_are_refused(api, double):
    name, pairs = new_name(), api.serve(models.times(1, ["N", 2]))
    whole, triples = api.serve(models.identity(models.INT64)), api.serve(models.times(1, ["N", 3]))
    minus = api.serve(subtracting())
    refused(put(api, name, chain(double, whole)), 400, "'t1' is float32[-1]", "must be int64[-1]")
    refused(put(api, name, chain(double, pairs)), 400, "must be float32[-1,2]")
    refused(put(api, name, chain(pairs, triples)), 400, "must be float32[-1,3]")
    refused(put(api, name, diamond(double, whole, minus)), 400, "'x' is needed as float32[-1]")
    half_fed = definition(step(minus, "x x", "y") | {"inputs": {"a": "x"}})
    refused(put(api, name, half_fed), 400, "is given nothing for its input 'b'")


def test_nesting_is_bounded(api, double):
    name = double
    for _ in range(8):
        name = made(api, chain(name))
    assert factor(api, name) == 2
    refused(put(api, new_name(), chain(name)), 400, "at most 8 deep")
    wide = made(api, chain(*[double] * 16))
    refused(put(api, new_name(), chain(*[wide] * 16)), 400, "272 steps")


def test_a_key_for_a_pipeline_runs_it_and_cannot_call_its_steps(api, site, double):
    name = made(api, chain(double, double))
    with Api(site.url, site.new_key("infer", name)) as limited:
        assert factor(limited, name) == 4
        refused(limited.run(double, {"x": [1]}), 403)


def test_a_key_cannot_reach_another_model_through_a_pipeline_of_its_own(api, site, double):
    name, own = made(api, chain(double)), api.serve(models.times(5))
    with Api(site.url, site.new_key("manage", name, own)) as limited:
        refused(put(limited, name, chain(own, double), "2"), 403, f"step 2 ('{double}')")
        refused(put(limited, name, chain("nowhere"), "2"), 403)  # It learns nothing of what exists.
        sent = {"model": name, "version": "2"}
        (site.models / "secret.json").write_text(json.dumps(chain(double)))
        by_path = sent | {"option": {"path": "secret.json"}}
        refused(limited.post("/api/sessions", json=by_path), 403)
        ok(put(limited, name, chain(own, name), "2"), 201)
        assert factor(limited, name, "2") == 10


def test_options_that_only_a_model_could_use_are_reported(api, double):
    name = made(api, chain(double), preset=api.preset(isolate=True, request_timeout=5))
    assert ok(api.get(f"/api/models/{name}/versions/1"))["ignored"] == ["isolate"]
    assert factor(api, name) == 2
    refused(api.post(f"/api/models/{name}/optimisations", json={}), 400, "is a pipeline")
