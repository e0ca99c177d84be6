"""What a load check reports about merging."""

from dataclasses import replace

import onnx
import pytest
from onnx import helper

from inference.engine.load_check import in_child, merge_probe
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import LoadReport
from inference.schema.options import Options
from tests.support import models, needs
from tests.support.models import build, node, tensor


def softmax(axis):
    nodes = [node("Softmax", "x", "y", axis=axis, name="scores")]
    return build(nodes, [tensor("x", ["N", 4])], [tensor("y", ["N", 4])], 18)


@pytest.mark.parametrize(
    "content",
    [
        lambda: softmax(1),
        pytest.param(models.scikit_learn_default, marks=pytest.mark.slow),
        pytest.param(lambda: needs.minilm().read_bytes(), marks=pytest.mark.slow),
    ],
    ids=["softmax", "scikit-learn", "MiniLM"],
)
def test_a_model_that_keeps_rows_apart_is_merged(checker, make_spec, content):
    report = checker.report(make_spec(content()))
    assert (report.unproved_because, report.unmerged_because) == ("", "")


@pytest.mark.parametrize("options", [{}, {"max_batch_size": 8}])
def test_the_proof_runs_whatever_the_options(checker, make_spec, options):
    assert checker.report(make_spec(softmax(1), **options)).unproved_because == ""
    report = checker.report(make_spec(softmax(0), **options))
    assert report.unproved_because == report.unmerged_because
    assert report.unproved_because == (
        "the Softmax node 'scores' works along the batch axis, and so may mix rows"
    )


def test_a_model_is_reported_as_loaded_before_the_proof_begins(make_spec, tmp_path, monkeypatch):
    monkeypatch.setattr(in_child, "why_unproved", lambda *_: pytest.fail("it began"))
    spec = make_spec(softmax(1))
    report = LoadReport(**next(in_child.check(spec.digest, spec.path, {}, None, tmp_path)))
    assert report.unproved_because == report.unmerged_because == "its graph was not checked"


def test_an_option_that_fixes_the_rows_stops_merging_but_not_the_proof(checker, make_spec):
    fixed = {"free_dimension_overrides": {"N": 1}}
    report = checker.report(make_spec(softmax(1), max_batch_size=8, session_options=fixed))
    assert report.unproved_because == ""
    assert "no dynamic first axis" in report.unmerged_because


def second_check(checker, spec, model):
    signature = checker.report(spec).signature
    runner = Runner(open_session(spec.path, Options(), None, 1), signature)
    return lambda spec: merge_probe.why_unbatchable(model, spec, signature, runner, 8)


def test_the_probe_finds_mixing_without_the_proof(checker, make_spec):
    spec = make_spec(softmax(0))
    assert "other answers" in second_check(checker, spec, onnx.load(spec.path))(spec)


def test_a_function_is_not_trusted_beside_an_extension(checker, make_spec):
    spec = make_spec(softmax(1))
    model = onnx.load(spec.path)
    model.functions.append(helper.make_function("local", "F", [], [], [], []))
    check = second_check(checker, spec, model)
    assert check(spec) == ""
    assert "extension" in check(replace(spec, options=Options(extensions=["operators.so"])))
