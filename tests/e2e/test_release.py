"""What a pipeline does: examples, checks, promotion, splits, shadows and retention."""

from collections import Counter

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import models
from tests.support.clients import EXECUTE, Api, eventually, new_name, ok, refused
from tests.support.models import INT64, build, node, tensor

ROWS = np.linspace(-1, 1, 40).reshape(-1, 1).tolist()


class Model:
    def __init__(self, api, *contents):
        self.api, self.name = api, api.serve(contents[0])
        self.url = f"/api/models/{self.name}"
        for label, content in enumerate(contents[1:], 2):
            ok(api.upload(self.name, content, str(label)), 201)

    def move(self, version, **more):
        return self.api.put(f"{self.url}/aliases/production", json={"version": version, **more})

    def check(self, version, **more):
        return ok(
            self.api.post(f"{self.url}/aliases/production/check", json={"version": version, **more})
        )

    def example(self, name, **fields):
        return self.api.put(f"{self.url}/examples/{name}", json=fields)

    def alias(self):
        return ok(self.api.get(f"{self.url}/aliases/production"))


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


@pytest.mark.parametrize(
    ("content", "difference"),
    [
        (models.times(2, [3]), "input 'x' was float32[-1], and is now float32[3]"),
        (models.identity(INT64), "output 'y' was float32[-1], and is now int64[-1]"),
        (
            build([node("Add", "x z", "y")], [tensor("x"), tensor("z")], [tensor("y")]),
            "'z' (float32[-1]) is now required",
        ),
        (
            build([node("Neg", "x", "w")], [tensor("x")], [tensor("w")]),
            "output 'y' (float32[-1]) is gone",
        ),
    ],
    ids=["narrower", "type", "new input", "lost output"],
)
def test_a_signature_that_would_break_callers_needs_its_own_override(api, content, difference):
    model = Model(api, models.times(2), content)
    refused(model.move("2", override=["examples"]), 409, difference)
    assert ok(model.move("2", override=["signature"]))["version"] == "2"
    assert ok(api.post(f"{model.url}/aliases/production/rollback"))["version"] == "1"


def test_a_pipeline_promotes_only_if_the_alias_is_still_where_it_was(server, api):
    model = Model(api, models.times(1), models.times(2), models.times(3))
    refused(api.post(f"{model.url}/aliases/production/rollback"), 409, "no previous version")
    ok(model.move("2", if_version="1"))
    refused(model.move("3", if_version="1"), 409, "is at version '2'")
    ok(api.delete(f"/api/sessions/{model.name}/3"))
    refused(model.move("3", override=["signature", "examples"]), 409, "not served")
    with Api(
        server.url, server.command("key", "ci", "--scope", "upload").stdout.strip()
    ) as model.api:
        assert model.check("1")["allowed"]
        refused(model.move("1"), 403)
        refused(model.example("e", inputs={"x": [1]}), 403)


def test_an_alias_splits_traffic_in_every_api(api, tcp):
    model = Model(api, models.times(1), models.times(2))
    ok(model.move("1", split={"version": "2", "percent": 25}))
    v2 = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}

    def rest():
        reply = api.run(model.name, {"x": [1]}, "production")
        assert ok(reply)["y"] == [int(reply.headers["X-Model-Version"])]
        return reply.json()["y"][0]

    for call in (
        rest,
        lambda: int(ok(api.post(f"/v2/models/{model.name}/infer", json=v2))["model_version"]),
        lambda: tcp.call(EXECUTE, model=model.name, version="production", data={"x": [1]})[1]["y"][
            0
        ],
    ):
        assert 50 < Counter(call() for _ in range(400))[2] < 150  # Six standard deviations.
    refused(api.delete(f"{model.url}/versions/2"), 409, "'production'")
    ok(model.move("2"))
    assert {rest() for _ in range(30)} == {2}


def test_a_shadow_is_compared_and_never_affects_the_reply(api):
    model = Model(api, models.times(1), models.times(1.5), models.identity(INT64))

    def results(field):
        assert ok(api.run(model.name, {"x": [4]}, "production")) == {"y": [4]}
        found = model.alias()["shadow"]["results"]
        return found[field] and found

    ok(model.move("1", shadow={"version": "2", "percent": 100}))
    assert eventually(lambda: results("compared"))["largest_difference"] == 2
    assert ok(api.get(f"/api/sessions/{model.name}/2"))["execution_count"] == 0
    ok(model.move("1", shadow={"version": "3", "percent": 100}))
    assert eventually(lambda: results("failed"))["compared"] == 0


def test_a_shadow_that_cannot_keep_up_is_dropped(api):
    quick = build(
        [node("Cast", "steps", "y", to=1)], [tensor("steps", [], INT64)], [tensor("y", [])]
    )
    model = Model(api, quick, models.looping())
    ok(model.move("1", shadow={"version": "2", "percent": 100}))
    for _ in range(60):
        assert ok(api.run(model.name, {"steps": 2000}, "production")) == {"y": 2000}
    assert model.alias()["shadow"]["results"]["dropped"] > 0
    ok(model.move("1"))


def test_a_model_keeps_its_last_versions_and_those_that_an_alias_names(server, api):
    model = Model(api, *(models.times(factor) for factor in (201, 202, 203, 204)))
    digest = ok(api.get(f"{model.url}/versions/3"))["digest"]
    ok(model.move("2"))
    assert ok(api.patch(model.url, json={"keep_versions": 1}))["versions"] == ["1", "2", "4"]
    assert not (server.data / "content" / digest).exists()
    ok(api.upload(model.name, models.times(205), "5"), 201)
    ok(model.move("5"))
    assert ok(api.get(model.url))["versions"] == ["2", "5"]
    refused(api.patch(model.url, json={"keep_versions": 0}), 400, "from 1")


def test_metrics_are_summed_over_the_workers(server, api):
    name = api.serve(models.times(2), preset=api.preset(unload_after_idle=1))
    with api.fresh() as fresh:
        for _ in range(10):
            ok(fresh.run(name, {"x": [1, 2]}))
        refused(fresh.run(name, {}), 400)
        refused(fresh.run("absent", {}), 404)

    def value(metric, **labels):
        samples = (
            each
            for family in text_string_to_metric_families(api.get("/metrics").text)
            for each in family.samples
        )
        wanted = {"model": name, "version": "1", **labels} if "device" not in labels else labels
        return next(
            each.value
            for each in samples
            if (each.name, each.labels) == (f"ortsite_{metric}", wanted)
        )

    assert [value("requests_total", status=status) for status in ("200", "400")] == [10, 1]
    assert value("requests_total", model="", version="", status="404") >= 1
    assert value("request_seconds_bucket", le="+Inf") == value("batch_size_bucket", le="1.0") == 10
    assert value("compute_seconds_total") > 0
    assert 0 < value("memory_bytes", device="cpu") < value("memory_budget_bytes", device="cpu")
    eventually(
        lambda: value("evictions_total") == value("loads_total") >= 2 and not value("warm_workers")
    )
    assert ok(api.run(name, {"x": [1]})) == {"y": [2]}
    with Api(server.url, server.command("key", "one", "--model", name).stdout.strip()) as limited:
        refused(limited.get("/metrics"), 403)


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


def test_a_lost_default_and_newly_tied_axes_break_callers(api):
    def concatenating(axis, *more):
        nodes = [node("Concat", "a b", "both", axis=0), node("Mul", "both k", "y")]
        return build(
            nodes,
            [tensor("a"), tensor("b", [axis]), *more],
            [tensor("y", [None])],
            k=np.float32([2]),
        )

    model = Model(api, concatenating("M", tensor("k", [1])), concatenating("N"))
    refused(model.move("2"), 409, "input 'k' (float32[1]) is gone", "'a' and 'b' must now agree")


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
