"""What a trial reports about merging, and which requests may be merged."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

from inference.engine.load_check import in_child, merge_probe
from inference.engine.merging import rows_and_kind
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import LoadReport
from tests.support import models, needs
from tests.support.models import build, node, tensor


def softmax(axis):
    nodes = [node("Softmax", "x", "y", axis=axis, name="scores")]
    return build(nodes, [tensor("x", ["N", 4])], [tensor("y", ["N", 4])], 18)


@pytest.mark.parametrize(
    "content",
    [lambda: softmax(1), models.scikit_learn_default, lambda: needs.minilm().read_bytes()],
    ids=["softmax", "scikit-learn", "MiniLM"],
)
def test_a_model_that_keeps_rows_apart_is_merged(trials, make_spec, content):
    report = trials.run(make_spec(content(), max_batch_size=8))
    assert (report.unproved_because, report.unmerged_because) == ("", "")


@pytest.mark.parametrize("options", [{}, {"max_batch_size": 8}])
def test_the_proof_runs_whatever_the_options(trials, make_spec, options):
    assert trials.run(make_spec(softmax(1), **options)).unproved_because == ""
    report = trials.run(make_spec(softmax(0), **options))
    assert report.unproved_because == report.unmerged_because
    assert report.unproved_because == (
        "the Softmax node 'scores' works along the batch axis, and so may mix rows"
    )


def test_a_model_is_reported_as_loaded_before_the_proof_begins(make_spec, tmp_path, monkeypatch):
    monkeypatch.setattr(in_child, "why_unproved", lambda *_: pytest.fail("it began"))
    spec = make_spec(softmax(1))
    report = LoadReport(**next(in_child.trial(spec.digest, spec.path, {}, None, tmp_path)))
    assert report.unproved_because == report.unmerged_because == "its graph was not checked"


def test_an_option_that_fixes_the_rows_stops_merging_but_not_the_proof(trials, make_spec):
    fixed = {"free_dimension_overrides": {"N": 1}}
    report = trials.run(make_spec(softmax(1), max_batch_size=8, session_options=fixed))
    assert report.unproved_because == ""
    assert "no dynamic first axis" in report.unmerged_because


def second_check(trials, spec, model):
    signature = trials.run(spec).signature
    runner = Runner(open_session(spec.path, {}, None, 1), signature)
    return lambda spec: merge_probe.why_unbatchable(model, spec, signature, runner, 8)


def test_the_probe_finds_mixing_without_the_proof(trials, make_spec):
    spec = make_spec(softmax(0))
    assert "other answers" in second_check(trials, spec, onnx.load(spec.path))(spec)


def test_a_function_is_not_trusted_beside_an_extension(trials, make_spec):
    spec = make_spec(softmax(1))
    model = onnx.load(spec.path)
    model.functions.append(helper.make_function("local", "F", [], [], [], []))
    check = second_check(trials, spec, model)
    assert check(spec) == ""
    assert "extension" in check(replace(spec, options={"extensions": ["operators.so"]}))


def test_only_a_request_that_the_proof_covers_can_be_merged(trials, make_spec):
    inputs = [tensor("a", ["N", "S"]), tensor("b", ["M", "S"]), tensor("k", [1])]
    nodes = [node("Sum", "a b k", "y")]
    content = build(nodes, inputs, [tensor("y", ["N", "S"])], k=np.float32([1]))
    signature = trials.run(make_spec(content)).signature

    def judge(**shapes):
        return rows_and_kind({name: np.ones(shape) for name, shape in shapes.items()}, signature)

    assert judge(a=(2, 3), b=(2, 3)) == (2, ((3,), (3,)))
    assert judge(a=(2, 3), b=(1, 3)) == (0, None)
    assert judge(a=(2, 3), b=(2, 1)) == (0, None)
    assert judge(a=(2, 3), b=()) == (0, None)
    assert judge(a=(2, 0), b=(2, 0)) == (0, None)
    assert judge(a=(2, 3), b=(2, 3), k=(1,)) == (0, None)
