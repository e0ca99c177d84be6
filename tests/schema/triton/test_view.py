"""The shapes that Triton's callers see."""

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.errors import BadRequest
from inference.operations.ingest.triton_config import parse
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from inference.schema.triton.messages import to_json
from inference.schema.triton.view import TritonView
from tests.support.properties import for_all


def view_of(config, inputs, outputs):
    ports = (
        {name: Port(name, BY_NAME["float32"], shape) for name, shape in side.items()}
        for side in (inputs, outputs)
    )
    return TritonView.of(Signature(*ports), to_json(parse(config)))


def sizes(view):
    ports = {**view.signature.inputs, **view.signature.outputs}
    return {name: port.sizes for name, port in ports.items()}


# Runs of fixed axes, which dynamic ones separate.
RUNS = st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=3)


@for_all(RUNS, st.integers(0, 4), st.integers(1, 3))
def test_a_reshape_there_and_back_changes_neither_shape_nor_order(runs, batch, dynamic):
    def joined(parts):
        return [size for part in parts for size in (-1, *part)][1:]

    dims = joined([[1, *run] for run in runs])
    inner = joined([[int(np.prod(run))] if run else [] for run in runs])
    entry = f"data_type: TYPE_FP32 dims: {dims} reshape {{ shape: {inner} }}"
    config = f'max_batch_size: {batch} input {{ name: "x" {entry} }} output {{ name: "y" {entry} }}'
    own = (*["N"] * bool(batch), *(size if size > 0 else None for size in inner))
    view = view_of(config, {"x": own}, {"y": own})
    rows = [batch] * bool(batch)
    sent = np.random.default_rng(0).random([*rows, *(dynamic if n < 0 else n for n in dims)])

    def run(tensors, names):
        assert list(tensors["x"].shape) == [*rows, *(dynamic if n < 0 else n for n in inner)]
        assert tensors["x"].ravel().tolist() == sent.ravel().tolist()
        return [tensors["x"]]

    np.testing.assert_array_equal(view.run(run, {"x": sent}, ["y"])[0], sent, strict=True)
    assert sizes(view)["x"] == sizes(view)["y"] == (*[-1] * bool(batch), *dims)


@pytest.mark.parametrize(
    ("config", "own", "seen"),
    [
        ('max_batch_size: 4 input { name: "x" dims: [128] }', ("N", "S"), (-1, 128)),
        ('input { name: "x" dims: [-1, -1] }', ("N", 5), (-1, 5)),
        ('input { name: "x" dims: [1] }', (), (1,)),
        ('max_batch_size: 4 input { name: "x" dims: [3] }', None, (-1, 3)),
        ("max_batch_size: 4", ("N",), (-1, 1)),
        ("version_policy { all {} }", ("N",), (-1,)),
    ],
)
def test_an_input_has_the_config_s_shape(config, own, seen):
    assert sizes(view_of(config, {"x": own}, {"y": ("N", 2)}))["x"] == seen


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('input { name: "z" }', "no input 'z'"),
        ('output { name: "Y" }', "no output 'Y'"),
        ('input [{ name: "x" }, { name: "x" }]', "listed twice"),
        ('input { name: "x" data_type: TYPE_INT64 }', "TYPE_INT64, and the model has float32"),
        ('input { name: "x" dims: [-1, 5] }', "does not fit"),
        ('input { name: "x" dims: [-2, 4] }', "must be -1"),
        ('input { name: "x" dims: [-1, 3] reshape { shape: [-1, 4] } }', "cannot be reshaped"),
        ('input { name: "x" dims: [4, -1] reshape { shape: [-1, 4] } }', "cannot be reshaped"),
        ('output { name: "y" dims: [-1, 3] reshape { shape: [-1, 3, 1] } }', "does not fit"),
    ],
)
def test_a_config_of_another_model_is_refused(config, words):
    with pytest.raises(BadRequest, match=words):
        view_of(config, {"x": ("N", 4)}, {"y": ("N", 2)})


def test_what_does_no_harm_is_reported():
    config = 'max_batch_size: 4 input { name: "x" optional: true } output { name: "y" dims: [9] }'
    view = view_of(config, {"x": (1, 4)}, {"y": (1, 2)})
    assert view.ignored == ["max_batch_size", "input.optional", "output.dims"]
    assert (view.max_batch_size, sizes(view)) == (0, {"x": (1, 4), "y": (1, 2)})


def test_an_output_of_an_unexpected_shape_is_not_forced_into_the_config_s():
    config = 'output { name: "y" dims: [6] reshape { shape: [2, 3] } }'
    view = view_of(config, {}, {"y": (None, None)})
    with pytest.raises(BadRequest, match=r"output 'y'.*\[2, 3\], got \[3, 2\]"):
        view.run(lambda tensors, names: [np.zeros((3, 2))], {}, ["y"])


def test_all_inputs_need_the_same_number_of_rows():
    view = view_of("max_batch_size: 4", {"a": (None, 2), "b": (None, 2)}, {"y": (None, 2)})
    with pytest.raises(BadRequest, match="'b' batch size does not match"):
        view.run(None, {"a": np.zeros((2, 2)), "b": np.zeros((1, 2))}, ["y"])
