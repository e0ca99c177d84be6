"""Small graphs, each of which shows one way to mix rows or one safe look-alike."""

import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from inference.engine.batching import graphs
from inference.engine.batching.proof import why_unproved
from inference.engine.load_check.inspection import all_nodes
from tests.engine.batching.running import gives_solo_answers, load, reason
from tests.support.models import BOOL, FLOAT, INT64, STRING, build, node, tensor

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
CONSTANTS = {
    "zero": 0,
    "one": 1,
    "at0": [0],
    "at1": [1],
    "rest": [-1],
    "end": [2**63 - 1],
    "half": np.float32(0.5),
    "four": np.float32([1, 2, 3, 4]),
    "yes": True,
}
COUNT = [node("Shape", "x", "shape"), node("Gather", "shape zero", "rows")]


def bad(operator, inputs, outputs="y", **attributes):
    """The node that the reason must name."""
    return node(operator, inputs, outputs, name="culprit", **attributes)


def untyped(names):
    return [helper.make_empty_tensor_value_info(name) for name in names.split()]


def graph(*nodes, x=("N", 4), element=FLOAT, opset=18, functions=(), **constants):
    domains = {ML, MICROSOFT, "local"}
    inputs = [tensor("x", x, element)]
    content = build(nodes, inputs, untyped("y"), opset, sorted(domains), **CONSTANTS, **constants)
    model = onnx.load_from_string(content)
    model.ir_version = 10
    model.functions.extend(functions)
    return model


def body(*nodes, inputs=(), outputs="out"):
    return helper.make_graph(nodes, "body", inputs, untyped(outputs))


def either(condition, then, otherwise=None, make=node):
    branches = {"then_branch": body(then), "else_branch": body(otherwise or then)}
    return make("If", condition, "y", **branches)


def repeat(count, step, make=node):
    inputs = [tensor("i", [], INT64), tensor("go", [], BOOL), tensor("state", None)]
    steps = body(node("Identity", "go", "again"), step, inputs=inputs, outputs="again out")
    return make("Loop", f"{count} yes x", "y", body=steps)


def function(name, *nodes, domain="local", **defaults):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    attributes = [helper.make_attribute(*each) for each in defaults.items()]
    return helper.make_function(domain, name, ["a"], ["b"], nodes, opsets, [], attributes)


def softmax_function(default_axis):
    softmax = bad("Softmax", "a", "b")
    softmax.attribute.add(name="axis", ref_attr_name="along", type=onnx.AttributeProto.INT)
    return [function("Normalise", softmax, along=default_axis)]


def lstm(inputs, make=node):
    weights = np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 4, 4)
    return make("LSTM", inputs, "all last", hidden_size=1), {"w": weights, "r": weights[..., :1]}


def tf_idf(*words, make=node):
    tokens = {"mark": 0, "mincharnum": 1, "pad_value": "#", "separators": [" "]}
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    pool = {"ngram_indexes": range(len(words)), "pool_strings": words}
    return [
        node("Tokenizer", "x", "tokens", domain=MICROSOFT, **tokens),
        make("TfIdfVectorizer", "tokens", "y", mode="TF", **grams, **pool),
    ]


UNSAFE = {
    "pooling along the rows, behind a threshold": graph(
        node("Transpose", "x", "t"),
        node("Unsqueeze", "t at0", "u"),
        bad("AveragePool", "u", "p", kernel_shape=[3], pads=[1, 1]),
        node("Squeeze", "p at0", "s"),
        node("Transpose", "s", "smooth"),
        node("Greater", "smooth limit", "high"),
        node("Where", "high smooth x", "y"),
        limit=np.float32(50),
    ),
    "a mean of the rows": graph(bad("ReduceMean", "x at0", "m"), node("Sub", "x m", "y")),
    "a maximum of everything": graph(bad("ReduceMax", "x", "m"), node("Div", "x m", "y")),
    "axes as an attribute": graph(
        bad("ReduceSum", "x", "m", axes=[-2]), node("Sub", "x m", "y"), opset=11
    ),
    "softmax down the rows": graph(bad("Softmax", "x", axis=0)),
    "an old softmax, which flattens": graph(
        node("Transpose", "x", "t"),
        bad("Softmax", "t", "s", axis=0),
        node("Transpose", "s", "y"),
        opset=11,
    ),
    "a running sum": graph(bad("CumSum", "x zero")),
    "normalising from axis 0 on": graph(bad("LayerNormalization", "x four", axis=0)),
    "a constant for each row": graph(bad("Add", "x four"), x=["N"]),
    "rows against columns": graph(node("Transpose", "x", "t"), bad("Add", "x t"), x=["N", "S"]),
    "a vector of rows against a matrix": graph(
        node("ReduceSum", "x at1", "s", keepdims=0), bad("Add", "x s")
    ),
    "squeezing whatever is 1": graph(bad("Squeeze", "x"), x=["N", 1, 4]),
    "a reshape that is no transpose": graph(
        bad("Reshape", "x to", "r"), node("Transpose", "r", "y"), to=[4, -1]
    ),
    "two rows in one": graph(bad("Reshape", "x to"), to=[-1, 8]),
    "a length that may not divide": graph(bad("Reshape", "x to"), x=["N", "S"], to=[-1, 2]),
    "reversing the rows": graph(bad("Slice", "x rest far at0 rest"), far=[-(2**63)]),
    "the first thousand rows": graph(bad("Slice", "x at0 many at0"), many=[1000]),
    "the first row": graph(bad("Gather", "x zero", "g"), node("Sub", "x g", "y")),
    "rows picked by value": graph(bad("Gather", "x x"), x=["N"], element=INT64),
    "shifting the rows": graph(bad("Pad", "x pads"), pads=[1, 0, -1, 0]),
    "repeating the rows": graph(bad("Tile", "x times"), times=[2, 1]),
    "joining rows": graph(bad("Concat", "x x", axis=0)),
    "interpolating with the next row": graph(
        helper.make_node("Resize", ["x", "", "scales"], ["y"], "culprit", mode="linear"),
        scales=np.float32([1, 2]),
    ),
    "a triangle of rows": graph(bad("Trilu", "x")),
    "indices that count from the batch's start": graph(
        bad("MaxPool", "x", "p y", kernel_shape=[2]), x=["N", 1, 4]
    ),
    "the number of elements": graph(
        node("Size", "x", "n"), bad("Cast", "n", "f", to=FLOAT), node("Div", "x f", "y")
    ),
    "the number of rows": graph(*COUNT, bad("Add", "x rows"), element=INT64),
    "a test of the number of rows": graph(
        *COUNT,
        bad("Greater", "rows many", "big"),
        node("Where", "big x half", "y"),
        many=100,
    ),
    "a row's place": graph(*COUNT, bad("Range", "zero rows one")),
    "a table read by a row's place": graph(
        *COUNT, node("Range", "zero rows one", "places"), bad("Gather", "four places")
    ),
    "a width that is the number of rows": graph(
        node("Shape", "x", "rows", end=1), bad("Slice", "x at0 rows at1")
    ),
    "each row against every other": graph(node("Transpose", "x", "t"), bad("MatMul", "x t")),
    "a product over the rows": graph(bad("Gemm", "x x", "g", transA=1), node("MatMul", "x g", "y")),
    "a summation over the rows": graph(bad("Einsum", "x x", equation="ab,cb->ab")),
    "a vector read as one row": graph(bad("Normalizer", "x", domain=ML, norm="MAX"), x=["N"]),
    "a scale for each row": graph(bad("QuantizeLinear", "x four", axis=0)),
    "dynamic quantisation": graph(
        bad("DynamicQuantizeLinear", "x", "q s z"), node("DequantizeLinear", "q s z", "y")
    ),
    "random numbers": graph(bad("RandomUniformLike", "x")),
    "one random number for all": graph(
        bad("RandomNormal", "", "r", shape=[1]), node("Add", "x r", "y")
    ),
    "dropout in training": graph(bad("Dropout", "x half yes")),
    "batch normalisation in training": graph(
        bad("BatchNormalization", "x four four four four", "y m v", training_mode=1)
    ),
    "rows as time steps": graph(
        lstm("x w r", bad)[0], node("Identity", "all", "y"), x=["N", 1, 4], **lstm("")[1]
    ),
    "a zero point for each row": graph(
        bad("MatMulInteger", "x w points"),
        element=TensorProto.UINT8,
        w=np.ones((4, 4), np.uint8),
        points=np.uint8([1, 2]),
    ),
    "a residual for each row": graph(
        bad("SkipLayerNormalization", "x skip four", domain=MICROSOFT),
        skip=np.ones((2, 4), np.float32),
    ),
    "attention from row to row": graph(
        node("Unsqueeze", "x at0", "tokens"),
        bad("MultiHeadAttention", "tokens tokens tokens", "a", domain=MICROSOFT, num_heads=1),
        node("Squeeze", "a at0", "y"),
    ),
    "a mask for each row": graph(
        bad("Attention", "x x x mask"),
        x=["N", 1, 2, 4],
        opset=23,
        mask=np.ones((3, 1, 2, 2), np.float32),
    ),
    "distances to the other rows": graph(bad("CDist", "x x", domain=MICROSOFT)),
    "counting the padding": graph(*tf_idf("cat", "#", make=bad), x=["N"], element=STRING),
    "padded tokens": graph(tf_idf("cat")[0], bad("Identity", "tokens"), x=["N"], element=STRING),
    "dropping stop words": graph(
        bad("StringNormalizer", "x", stopwords=["a"], locale="C"), x=["N"], element=STRING
    ),
    "a shape that depends on values": graph(bad("NonZero", "x", "n"), node("Transpose", "n", "y")),
    "rows on the second axis": graph(bad("Transpose", "x")),
    "an output that has no rows": graph(bad("Neg", "four")),
    "a branch chosen by a value": graph(
        either("x", node("Not", "x", "out"), make=bad), x=["N"], element=BOOL
    ),
    "mixing in one branch": graph(
        node("Shape", "x", "width", start=1),
        node("Greater", "width at1", "wide"),
        either("wide", node("Neg", "x", "out"), bad("Softmax", "x", "out", axis=0)),
        x=["N", "S"],
    ),
    "a loop for each row": graph(*COUNT, repeat("rows", node("Add", "state x", "out"), bad)),
    "mixing in a loop": graph(repeat("one", bad("CumSum", "state zero", "out"))),
    "a loop that moves the batch axis": graph(
        repeat("one", node("Transpose", "state", "out"), bad)
    ),
    "a scan down the rows": graph(
        bad(
            "Scan",
            "four x",
            "total y",
            num_scan_inputs=1,
            body=body(
                node("Add", "sum row", "next"),
                node("Identity", "next", "out"),
                inputs=[tensor("sum", [4]), tensor("row", [4])],
                outputs="next out",
            ),
        )
    ),
    "a function's argument": graph(
        node("Normalise", "x", "y", domain="local", along=0), functions=softmax_function(1)
    ),
    "a function's default": graph(
        node("Normalise", "x", "y", domain="local"), functions=softmax_function(0)
    ),
    "a function named as an operator": graph(
        bad("Trilu", "x"), functions=[function("Trilu", node("Neg", "a", "b"), domain="")]
    ),
}


@pytest.mark.parametrize("model", UNSAFE.values(), ids=UNSAFE)
def test_an_unsafe_graph_is_refused_by_the_name_of_its_node(model):
    load(model)
    (operator,) = {each.op_type for each in all_nodes(model) if each.name == "culprit"}
    assert reason(model).startswith(f"the {operator} node 'culprit'")


SAFE = {
    "nodes out of order": graph(node("Neg", "r", "y"), node("Relu", "x", "r")),
    "mixing that reaches no output": graph(node("CumSum", "x zero", "c"), node("Neg", "x", "y")),
    "a new softmax across transposed rows": graph(
        node("Transpose", "x", "t"), node("Softmax", "t", "s", axis=0), node("Transpose", "s", "y")
    ),
    "rows folded into the inner part of an axis": graph(
        node("Transpose", "x", "t"),
        node("Reshape", "t rest", "flat"),
        node("Relu", "flat", "r"),
        node("Reshape", "r to", "back"),
        node("Transpose", "back", "y"),
        to=[4, -1],
    ),
    "a slice of all rows": graph(node("Slice", "x at0 end at0", "y")),
    "a constant repeated for each row": graph(
        node("Shape", "x", "shape"), node("Expand", "four shape", "y")
    ),
    "dividing by the width": graph(
        node("Shape", "x", "width", start=1),
        node("Cast", "width", "f", to=FLOAT),
        node("Div", "x f", "y"),
        x=["N", "S"],
    ),
    "a branch chosen by the width": graph(
        node("Shape", "x", "width", start=1),
        node("Greater", "width at1", "wide"),
        either("wide", node("Neg", "x", "out"), node("Softmax", "x", "out")),
        x=["N", "S"],
    ),
    "a loop of fixed length": graph(repeat("many", node("Add", "state x", "out")), many=3),
    "a function's argument": graph(
        node("Normalise", "x", "y", domain="local", along=1), functions=softmax_function(0)
    ),
    "attention within each row": graph(
        node("Unsqueeze", "x rest", "tokens"),
        node("MultiHeadAttention", "tokens tokens tokens", "y", domain=MICROSOFT, num_heads=1),
    ),
    "distances to fixed points": graph(
        node("CDist", "x points", "y", domain=MICROSOFT), points=np.eye(4, dtype=np.float32)
    ),
    "a recurrent layer": graph(
        node("Unsqueeze", "x at0", "steps"),
        lstm("steps w r")[0],
        node("Squeeze", "last at0", "y"),
        **lstm("")[1],
    ),
}


@pytest.mark.parametrize("model", SAFE.values(), ids=SAFE)
def test_a_safe_graph_is_proved(model):
    assert reason(model) == ""
    values = np.random.default_rng(0).standard_normal((6, 4), np.float32)
    assert gives_solo_answers(load(model), [{"x": values[:1]}, {"x": values[1:] * 1000}])


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ([], "no dynamic first axis"),
        (None, "no dynamic first axis"),
        ([1, 4], "no dynamic first axis"),
        (["N", "N"], "the batch axis as a later axis"),
    ],
)
def test_an_input_needs_one_batch_axis(shape, words):
    assert words in reason(graph(node("Neg", "x", "y"), x=shape))


def test_an_input_with_a_default_is_a_constant():
    model = graph(node("Mul", "x four", "y"))
    model.graph.input.append(tensor("four", [4]))
    assert reason(model) == ""


def test_a_declared_shape_proves_nothing():
    model = graph(node("Transpose", "x", "y"), x=["N", "S"])
    model.graph.output[0].CopyFrom(tensor("y", ["N", "S"]))
    assert "does not give one entry for each row" in reason(model)


def test_a_declared_number_of_rows_is_refused_since_the_runtime_believes_it():
    model = graph(
        node("Neg", "x", "n"), node("Shape", "n", "shape"), node("Expand", "four shape", "y")
    )
    model.graph.value_info.append(tensor("n", [1, 4]))
    (answer,) = load(model)({"x": np.zeros((3, 4), np.float32)})
    assert len(answer) == 1
    assert reason(model) == "'n' is declared with a fixed number of rows"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (graph(bad("Relu", "x", across_rows=1)), "has the attribute 'across_rows'"),
        (graph(bad("Relu", "x"), opset=99), "is of opset 99"),
        (graph(bad("Relu", "x", domain="local")), "is not known to keep rows apart"),
        (graph(bad("Gelu", "x x", domain=MICROSOFT)), "has an input that the proof does not know"),
        (graph(bad("Concat", "x x")), "has a form that is not understood"),
    ],
)
def test_what_the_proof_does_not_know_is_unproved(model, words):
    assert f"'culprit' {words}" in reason(model)


def test_a_reason_is_short_and_printable_whatever_the_names():
    content = graph(node("Od\0d\n" * 999, "x", "y", name="@\0" * 999)).SerializeToString()
    why = reason(content.replace(b"@\0", b"\xff\0"))
    assert why.endswith("is not known to keep rows apart")
    assert why.isprintable()
    assert len(why) < 300


def test_small_constants_are_read_from_external_data_and_weights_are_not(tmp_path):
    nodes = node("MatMul", "x w", "m"), node("ReduceSum", "m at1", "y")
    model = graph(*nodes, w=np.ones((4, 4), np.float32))
    external = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(model, tmp_path / "model.onnx", size_threshold=0, **external)
    (tmp_path / "w").unlink()
    model = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    before = model.SerializeToString()
    assert why_unproved(model, tmp_path) == ""
    assert model.SerializeToString() == before
    (tmp_path / "at1").unlink()
    assert "could not be followed" in why_unproved(model, tmp_path)


def doubling_calls(depth):
    def calls(level):
        names = [("a", "m"), ("m", "b")]
        return [node(f"F{level + 1}", *each, domain="local") for each in names]

    functions = [function(f"F{level}", *calls(level)) for level in range(depth)]
    last = function(f"F{depth}", node("Neg", "a", "b"))
    return graph(node("F0", "x", "y", domain="local"), functions=[*functions, last])


def doubling(operator, first, **attributes):
    nodes = [node(operator, f"v{at} v{at}", f"v{at + 1}", **attributes) for at in range(200)]
    return graph(*first, *nodes, node("Reshape", "x v200", "y"), x=["N", "S"])


HOSTILE = {
    "a billion calls": doubling_calls(30),
    "a function that calls itself": graph(
        node("F", "x", "y", domain="local"),
        functions=[function("F", node("F", "a", "b", domain="local"))],
    ),
    "a cycle": graph(node("Add", "x y", "z"), node("Neg", "z", "y")),
    "a size squared again and again": doubling(
        "Mul", [node("Shape", "x", "shape"), node("Add", "shape one", "v0")]
    ),
    "a shape doubled again and again": doubling("Concat", [node("Shape", "x", "v0")], axis=0),
    "a rank doubled again and again": doubling("Gather", [node("Unsqueeze", "at0 at0", "v0")]),
    "a vast range": graph(node("Range", "zero vast one", "y"), vast=2**62),
}


@pytest.mark.parametrize("model", HOSTILE.values(), ids=HOSTILE)
def test_the_proof_bounds_its_own_work(model, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_STEPS", 20_000)
    started = time.process_time()
    assert reason(model)
    assert time.process_time() - started < 2
