"""Guards are standard nodes, so the CPU can show that they refuse first and change no answer."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from inference.engine.cuda.errors import device_failure, explain_guard
from inference.engine.cuda.guards import Guards, add_guards
from inference.engine.cuda.ranges import check_ranges
from inference.errors import BadRequest
from tests.engine.batching.test_exports import TRANSFORMERS, exported, made_up_requests
from tests.support import models
from tests.support.models import node
from tests.support.properties import for_all
from tests.support.refused_inputs import CASES, QUANTISED_GATHER, TABLE, case, ramp

LEVELS = ort.GraphOptimizationLevel
IDS = models.tensor("i", ("N", "S"), models.INT64)


def load(model, level=LEVELS.ORT_ENABLE_ALL):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = level
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


class Pair:
    """A model as it came, and with its guards."""

    def __init__(self, model, level=LEVELS.ORT_ENABLE_ALL):
        self.plain = load(model, level)
        self.guards = add_guards(model)
        self.guarded = load(model, level)

    def refusal(self, inputs):
        """Returns the guards' reason if the plain model refuses, and checks the answer if not."""
        try:
            expected = self.plain.run(None, inputs)
        except Exception:
            with pytest.raises(Exception) as raised:  # noqa: PT011
                self.run(inputs)
            if isinstance(raised.value, BadRequest):
                return raised.value.message
            assert device_failure(raised.value) is None
            reason = explain_guard(str(raised.value))
            assert reason, raised.value
            return reason
        np.testing.assert_equal(self.run(inputs), expected)
        return None

    def run(self, inputs):
        check_ranges(inputs, self.guards.input_ranges)
        return self.guarded.run(None, inputs)


def build(nodes, inputs=(IDS,), element=models.FLOAT, **constants):
    outputs = [models.tensor("y", None, element)]
    return onnx.load_from_string(models.build(nodes, inputs, outputs, 17, **TABLE | constants))


@pytest.mark.parametrize("level", [LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL])
@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_guard_refuses_before_the_operator_does(name, is_static, level):
    each = CASES[name]
    is_static &= each.bad["i"].shape == each.good["i"].shape
    pair = Pair(each.model(is_static), level)
    assert pair.refusal(each.good) is None
    assert pair.refusal(each.bad).startswith(("input 'i'", f"the {each.operator} node 'subject'"))


@pytest.mark.parametrize("opset", range(9, 26))
def test_guards_work_at_every_opset(opset):
    since = {"gather, int32": 9, "gather, scalar": 9, "div": 9, "mod": 10, "scatter nd": 11}
    for each in (CASES[name] for name, first in since.items() if opset >= first):
        pair = Pair(each.model(opset=opset))
        assert pair.refusal(each.good) is None
        assert pair.refusal(each.bad)


@pytest.fixture(scope="module")
def pairs():
    return [
        (each, Pair(each.model(is_static)))
        for name, each in CASES.items()
        for is_static in (False, True)
        if name != "gather, in a loop"
    ]


@for_all(st.integers(0, 2**32))
def test_just_the_values_that_the_cpu_refuses_are_refused(pairs, seed):
    random = np.random.default_rng(seed)
    for each, pair in pairs:
        values = each.good["i"].copy()
        limits = np.iinfo(values.dtype)
        choices = [limits.min, limits.max, *range(max(-7, limits.min), 8)]
        if each.operator in ("ReverseSequence", "GroupQueryAttention"):
            choices.remove(0)  # For a length of 0, 1.26 gives whatever was in memory.
        values.flat[random.integers(values.size)] = random.choice(choices)
        pair.refusal(each.good | {"i": values})


@for_all(
    array_shapes(min_side=1, max_side=3),
    st.integers(-3, 2),
    st.sampled_from([np.int32, np.int64]).flatmap(
        lambda kind: arrays(
            kind, array_shapes(min_dims=0, min_side=0, max_side=3), elements=st.integers(-4, 3)
        )
    ),
    st.booleans(),
)
def test_indices_of_any_shape_are_guarded_along_any_axis(shape, axis, indices, has_ranks):
    axis = max(-len(shape), min(axis, len(shape) - 1))
    each = case("Gather", "x i", indices, indices, x=ramp(*shape), axis=axis)
    model = each.model()
    for value in [] if has_ranks else model.graph.input:
        value.type.tensor_type.ClearField("shape")
    is_bad = ((indices < -shape[axis]) | (indices >= shape[axis])).any()
    assert bool(Pair(model).refusal(each.good)) == is_bad


@pytest.mark.parametrize("name", CASES)
def test_inputs_of_unknown_rank_are_guarded(name):
    model = CASES[name].model()
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    pair = Pair(model)
    assert pair.refusal(CASES[name].good) is None
    assert pair.refusal(CASES[name].bad)


@pytest.mark.parametrize("index", [4, -1])
def test_a_quantised_table_takes_no_index_that_some_release_would_misread(index):
    pair = Pair(QUANTISED_GATHER.model())
    assert pair.refusal(QUANTISED_GATHER.good) is None
    with pytest.raises(BadRequest, match="from 0 to 3"):
        pair.run({"i": np.int64([index])})


def test_the_reason_names_the_node_and_the_range():
    each = CASES["gather, computed"]
    assert Pair(each.model()).refusal(each.bad) == (
        "the Gather node 'subject' was given an index outside the range from -4 to 3"
    )


def test_another_failure_is_not_taken_for_a_guard_s():
    session = load(
        build([node("Reshape", "table i", "y")], [models.tensor("i", [1], models.INT64)])
    )
    with pytest.raises(Exception, match="cannot be reshaped") as raised:
        session.run(None, {"i": np.int64([5])})
    assert explain_guard(str(raised.value)) is None


def test_an_input_s_range_is_what_all_of_its_tables_allow():
    nodes = [
        node("Cast", "i", "narrow", to=onnx.TensorProto.INT32),
        node("Flatten", "narrow", "flat"),
        node("Gather", "table flat", "rows"),
        node("Gather", "table i", "y", axis=1),
    ]
    assert add_guards(build(nodes)) == Guards({"i": (-3, 2)}, False)


def test_a_range_s_refusal_gives_the_position_and_stores_no_value():
    with pytest.raises(BadRequest) as raised:
        check_ranges({"i": np.int64([[0, 1], [77, -9]])}, {"absent": (0, 1), "i": (-4, 3)})
    assert raised.value.without_values == "input 'i', at [1][0]: expected an integer from -4 to 3"
    assert raised.value.message == f"{raised.value.without_values}, got 77"


def test_values_that_never_reach_the_operator_may_be_anything():
    nodes = [node("Slice", "i zero one one", "first"), node("Gather", "table first", "y")]
    pair = Pair(build(nodes, zero=[0], one=[1]))
    assert pair.refusal({"i": np.int64([[1, 99]])}) is None
    assert pair.refusal({"i": np.int64([[99, 1]])})
    each = CASES["gather, in a branch"]
    assert Pair(each.model()).refusal(each.bad | {"wanted": np.array(False)}) is None


@pytest.mark.skipif(
    ort.__version__.startswith("1.26."), reason="it cannot load even the plain model"
)
def test_a_constant_index_out_of_range_fails_only_the_runs_that_reach_it():
    each = CASES["gather, in a branch"]
    each = replace(each, good={"wanted": np.array(True)}, constants=TABLE | {"i": [4]})
    pair = Pair(each.model())
    assert pair.refusal({"wanted": np.array(False)}) is None
    assert pair.refusal({"wanted": np.array(True)})


def test_an_initializer_that_a_caller_may_replace_is_not_trusted():
    inputs = [models.tensor("i", ["N"], models.INT64), models.tensor("table", ["R", 3])]
    pair = Pair(build([node("Gather", "table i", "y")], inputs, i=[3]))
    assert pair.refusal({}) is None
    assert pair.refusal({"table": ramp(9, 3), "i": np.int64([8])}) is None
    assert pair.refusal({"table": ramp(2, 3)})


def test_a_declared_shape_is_not_trusted():
    nodes = [node("Relu", "x", "rows"), node("Gather", "rows i", "y")]
    model = build(nodes, [IDS, models.tensor("x", ["R"])])
    model.graph.value_info.append(models.tensor("rows", [4]))
    assert add_guards(model) == Guards({}, True)


def test_a_subgraph_s_own_value_hides_an_outer_constant():
    each = CASES["gather, in a loop"]
    model = replace(each, constants=each.constants | {"step": 0}).model()
    assert add_guards(model).is_changed


def test_a_float_may_be_divided_by_zero_where_its_type_is_unknown():
    inputs = {"x": np.float32([1, 1, 1, 1]), "i": np.float32([0, -0.0, 0.5, np.nan])}
    each = replace(CASES["div, in a function"], good=inputs, element=models.FLOAT)
    assert Pair(each.model()).refusal(inputs) is None


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Gather", "table two", "y")],
        [node("Slice", "all two i", "some"), node("Gather", "table some", "y")],
        [node("Shape", "i", "s"), node("Gather", "s two", "n"), node("Div", "two n", "y")],
        [node("Div", "i two", "y")],
        [node("Cast", "i", "real", to=models.FLOAT), node("Div", "table real", "y")],
        [node("Gelu", "table", "real", domain="com.microsoft"), node("Div", "real real", "y")],
    ],
)
def test_a_needless_guard_is_left_out(nodes):
    model = build(nodes, two=[2], all=np.arange(4))
    model.opset_import.add(domain="com.microsoft", version=1)
    before = model.SerializeToString()
    assert add_guards(model) == Guards({}, False)
    assert model.SerializeToString() == before


def test_operators_that_share_indices_share_a_guard():
    nodes = [node("Neg", "i", "j"), *(node("Gather", "table j", name) for name in "aby")]
    add_guards(model := build(nodes))
    assert [each.op_type for each in model.graph.node].count("NonZero") == 1


def test_a_guarded_model_can_be_guarded_again():
    each = CASES["gather"]
    add_guards(model := each.model())
    assert Pair(model).refusal(each.good) is None


def test_external_data_is_not_needed(tmp_path):
    each = CASES["gather, computed"]
    onnx.save(each.model(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    assert add_guards(model).is_changed
    onnx.load_external_data_for_model(model, str(tmp_path))
    with pytest.raises(Exception, match="from -4 to 3"):
        load(model).run(None, each.bad)


def test_guards_use_only_operators_that_cuda_has():
    # These are in the runtime's docs/OperatorKernels.md for CUDA, with int64 or bool, since 1.26.
    on_cuda = {"Add", "Sub", "Less", "Greater", "Equal", "Or", "Where", "Cast", "NonZero"}
    on_cuda |= {"Shape", "Size", "Reshape", "Gather", "Slice"}
    for each in CASES.values():
        add_guards(model := each.model())
        added = {made.op_type for made in model.graph.node if made.name.startswith("guard")}
        assert added <= on_cuda | {"Constant"}


def test_workers_can_check_and_explain_without_onnx():
    modules = "sys, inference.engine.cuda.ranges, inference.engine.cuda.errors"
    code = f"import {modules}; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_real_exports_answer_alike_and_refuse_a_bad_token(name):
    requests = made_up_requests(model := exported(name))
    pair = Pair(model)
    for inputs in requests:
        assert pair.refusal(inputs) is None
    if name.startswith("vit"):
        return
    # The runtime may fuse the embeddings into a kernel that would read before its table.
    assert pair.guards.input_ranges["input_ids"] == (0, 15)
    assert pair.refusal(inputs | {"input_ids": inputs["input_ids"] + 16})
    if name.startswith(("roberta", "xlm", "mpnet")):
        too_long = {key: np.full((1, 90), 2) for key in inputs}
        assert "was given an index" in pair.refusal(too_long)
