"""A version must answer a model's examples before an alias may name it."""

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import CREATE, ERROR, new_name, ok, refused
from tests.support.registry import Model, by_default, factor, in_folder, move

ROWS = np.linspace(-1, 1, 40).reshape(-1, 1).tolist()


def test_a_weekly_retrain_passes_on_labels_and_would_not_on_probabilities(api):
    model = Model(api, models.classifier(0), models.classifier(0.05, 3), models.classifier(0.6))
    assert ok(model.example("week", inputs={"x": ROWS}), 201)["check"] == "label"
    report = model.check("2")
    assert report["allowed"]
    assert "97.5%" in report["checks"][1]["summary"]
    assert not model.check("3")["allowed"]
    refused(
        model.move("3"),
        409,
        "passes 70%",
        "week: the label differs in 12 of 40 rows",
        '"override": ["examples"]',
    )
    refused(model.move("3", override=["signature"]), 409, "examples")
    refused(model.move("1", split={"version": "3", "percent": 1}), 409, "Version 3")
    assert model.alias()["version"] == "1"

    ok(
        model.example(
            "week", inputs={"x": ROWS}, outputs=["scores"], check="tolerance", tolerance=1e-3
        )
    )
    refused(model.move("2"), 409, "numbers differ by up to")
    ok(api.patch(model.url, json={"min_pass_percent": 0}))
    assert ok(model.move("2"))["previous"] == "1"

    comparison = ok(
        api.post(f"{model.url}/compare", json={"a": {"version": "1"}, "b": {"preset": "cpu"}})
    )
    assert comparison["labels_agree_percent"] == 97.5
    assert 0.1 < comparison["largest_difference"] < 1
    assert comparison["b_ms"] > 0


def test_an_example_may_give_its_own_answer(api):
    model = Model(api, models.times(0.1), models.times(0.1000001))
    ok(
        model.example(
            "tenth",
            inputs={"x": [1, None]},
            outputs={"y": [0.10000000149011612, "NaN"]},
            check="exact",
        ),
        201,
    )
    assert ok(api.get(f"{model.url}/examples/tenth"))["outputs"] == {"y": [0.1, "NaN"]}
    assert not model.check("2")["allowed"]
    ok(api.put(f"{model.url}/aliases/other", json={"version": "1"}))
    refused(model.example("e", inputs={"x": ["a"]}), 400, "inputs", "expected a number")
    refused(model.example("e", inputs={"x": [1]}, outputs={"z": [1]}), 400, "no output 'z'")
    refused(model.example("e", inputs={"x": [1]}, outputs=[]), 400, "at least one output")
    refused(model.example("e", inputs={"x": [1]}, check="label"), 400, "tolerance")
    ok(api.delete(f"{model.url}/examples/tenth"), 204)
    assert model.check("2")["allowed"]


def test_a_zipmap_s_top_class_is_its_label(api):
    model = Model(api, models.scikit_learn_default(), models.scikit_learn_default())
    inputs = {"X": [[5, 3, 1.5, 0.2]]}
    for right, allowed in (
        ({"0": 0.6, "1": 0.4, "2": 0}, True),
        ({"0": 0.4, "1": 0.6, "2": 0}, False),
    ):
        assert model.example("e", inputs=inputs, outputs={"output_probability": [right]}).is_success
        assert model.check("2")["allowed"] == allowed


def test_a_broken_model_does_not_pass_on_a_weak_default(api):
    model = Model(api, *(models.times(factor, ["N", 2]) for factor in (1, 1000, np.nan)))
    assert ok(model.example("e", inputs={"x": [[1, 2]]}), 201)["check"] == "tolerance"
    assert not model.check("2")["allowed"]
    assert ok(model.example("e", inputs={"x": [[0.5, 0.5]]}, tolerance=0.1))["check"] == "tolerance"
    ok(model.example("e", inputs={"x": [[2, 1]]}, check="label"))
    assert [model.check(label)["allowed"] for label in "23"] == [True, False]
    for outputs in ({"y": None}, {"y": [1, 2]}):
        refused(model.example("e", inputs={"x": [[1, 2]]}, outputs=outputs), 400, "output 'y'")
    refused(
        api.put(f"{model.url}/examples/e", content='{"inputs": {"x": [[1e999, 1]]}}'), 400, "beyond"
    )
    refused(model.move("1", if_version=None), 400, "got null")

    ok(model.move("1", split={"version": "3", "percent": 1}, override=["examples"]))
    refused(model.move("1", split={"version": "3", "percent": 50}), 409, "examples")
    assert ok(api.post(f"{model.url}/aliases/production/rollback"))["split"] is None


def test_other_content_beneath_an_alias_passes_the_examples_from_any_source(site, api, tcp):
    name = new_name()
    in_folder(site, name, 1, 1)
    ok(api.create(name))
    ok(move(api, name, "1"))
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": [1]}}), 201)
    in_folder(site, name, 1, 2)
    refused(api.post(f"/v2/repository/models/{name}/load"), 409, "'production'", "'examples'")
    assert factor(api, name) == 1

    refused(api.delete(f"/api/sessions/{name}/production"), 409, "'production'")
    ok(api.delete(f"/api/sessions/{name}/1"))
    # No other version quietly stands in for production.
    in_folder(site, name, 2, 2)
    ok(api.create(name, "2"))
    refused(by_default(api, name), 404, "names version '1', which is not served")
    refused(api.create(name), 409, "'examples'")
    task, reply = tcp.call(CREATE, models.times(3), model=name, version="1")
    assert (task, reply["error_type"]) == (ERROR, "conflict_error")
    in_folder(site, name, 1, 1.0001)
    ok(api.create(name))
    assert factor(api, name) == pytest.approx(1.0001)
