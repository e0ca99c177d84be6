"""Small models, each with an input that the CPU takes and one that it refuses but CUDA would not.

Run a bad input on a GPU only with the guards: without them, some of these write outside a tensor.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from tests.support import models
from tests.support.models import node

MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Case:
    """A model with the output `y`. `bad` is `good` with another value for the input `i`."""

    operator: str
    nodes: Callable[[], list]
    good: dict
    bad_value: object
    constants: dict
    opset: int
    element: int = models.FLOAT
    functions: tuple = ()

    @property
    def bad(self):
        return self.good | {"i": np.array(self.bad_value, self.good["i"].dtype)}

    def model(self, is_static=False, opset=None):
        """Returns a new ModelProto. Its inputs have the good input's shapes, or only its ranks."""
        inputs = [
            models.tensor(
                name,
                value.shape if is_static else [None] * value.ndim,
                helper.np_dtype_to_tensor_dtype(value.dtype),
            )
            for name, value in self.good.items()
        ]
        outputs = [models.tensor("y", None, self.element)]
        nodes = self.nodes()
        domains = sorted({each.domain for each in nodes} - {""})
        built = models.build(nodes, inputs, outputs, opset or self.opset, domains, **self.constants)
        model = onnx.load_from_string(built)
        model.functions.extend(self.functions)
        return model


def ramp(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def case(operator, inputs, good, bad, opset=17, outputs="y", constants=None, **more):
    """Returns a case of one node. Arrays in `more` are inputs, and the rest are attributes."""
    given = {name: each for name, each in more.items() if isinstance(each, np.ndarray)}
    attributes = {name: each for name, each in more.items() if name not in given}
    names = ["" if each == "-" else each for each in inputs.split()]
    is_integer = operator in ("Div", "Mod")
    return Case(
        operator,
        lambda: [helper.make_node(operator, names, outputs.split(), "subject", **attributes)],
        {**given, "i": np.asarray(good)},
        bad,
        constants or {},
        opset,
        element=helper.np_dtype_to_tensor_dtype(given["x"].dtype) if is_integer else models.FLOAT,
    )


def graph(nodes, inputs=(), outputs=None):
    return helper.make_graph(nodes, "body", inputs, outputs or [models.tensor("inner", None)])


def computed():
    return [node("Add", "i one", "next"), node("Gather", "table next", "y", name="subject")]


def branch():
    taken = graph([node("Gather", "table i", "inner", name="subject")])
    other = graph([node("Identity", "table", "inner")])
    return [node("If", "wanted", "y", then_branch=taken, else_branch=other)]


def loop():
    going = models.tensor("going", (), models.BOOL)
    body = graph(
        [node("Gather", "table step", "inner", name="subject"), node("Identity", "going", "on")],
        [models.tensor("step", (), models.INT64), going],
        [models.tensor("on", (), models.BOOL), models.tensor("inner", None)],
    )
    return [node("Loop", "i yes", "y", body=body)]


def function(inner, attributes=()):
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_function("local", "Call", ["a", "b"], ["c"], [inner], opsets, attributes)


def gather_along_reference():
    inner = node("Gather", "a b", "c", name="subject")
    inner.attribute.add(name="axis", type=onnx.AttributeProto.INT, ref_attr_name="along")
    return function(inner, ["along"])


def call(**attributes):
    return lambda: [node("Call", "x i", "y", domain="local", **attributes)]


def embeddings(inputs, good, bad, **given):
    tables = {"words": ramp(5, 4), "places": ramp(3, 4), "kinds": ramp(2, 4), "g": ramp(4)}
    return case(
        "EmbedLayerNormalization",
        inputs,
        np.int32(good),
        bad,
        outputs="y mask",
        constants=tables,
        domain=MICROSOFT,
        **given,
    )


TABLE = {"table": ramp(4, 3)}
CACHES = {"cos": ramp(6, 8), "sin": ramp(6, 8)}
IDS = np.int32([[1, 2]])
X = ramp(3, 4)
DIVIDE = (function(node("Div", "a b", "c", name="subject")),)

CASES = {
    "token ids": case("Gather", "table i", [[0, 3], [-4, 1]], [[0, 3], [4, 1]], constants=TABLE),
    "gather": case("Gather", "x i", [3, -4], [0, -5], x=X, axis=1),
    "gather, scalar": case("Gather", "x i", 2, 3, x=X),
    "gather, int32": case("Gather", "x i", np.int32([3, -1]), [4, 0], x=X, axis=-1),
    "gather, computed": Case(
        "Gather", computed, {"i": np.int64([2, -5])}, [3, 0], TABLE | {"one": 1}, 17
    ),
    "gather, in a branch": Case(
        "Gather", branch, {"i": np.int64([3]), "wanted": np.array(True)}, [4], TABLE, 17
    ),
    "gather, in a loop": Case("Gather", loop, {"i": np.array(4)}, 5, TABLE | {"yes": True}, 17),
    "gather, in a function": Case(
        "Gather",
        call(along=1),
        {"x": X, "i": np.int64([3])},
        [4],
        {},
        17,
        functions=(gather_along_reference(),),
    ),
    "gather elements": case("GatherElements", "x i", [[3], [-4]], [[0], [4]], x=X, axis=1),
    "gather nd": case("GatherND", "x i", [[2, 3], [-3, -4]], [[3, 0], [0, 0]], x=X),
    "gather nd, batched": case(
        "GatherND", "x i", [[3], [0], [-4]], [[0], [0], [4]], x=X, batch_dims=1
    ),
    "scatter": case("Scatter", "x i u", [[3, 0]], [[4, 0]], 9, x=X, u=ramp(1, 2), axis=1),
    "scatter elements": case("ScatterElements", "x i u", [[2, -3]], [[3, 0]], x=X, u=ramp(1, 2)),
    "scatter nd": case("ScatterND", "x i u", [[2, -4]], [[0, 4]], x=X, u=np.float32([9])),
    "div": case("Div", "x i", [2, -3], [1, 0], x=np.int64([7, 8])),
    "div, uint8": case("Div", "x i", np.uint8([2, 3]), [0, 1], x=np.uint8([7, 8])),
    "div, in a function": Case(
        "Div",
        call(),
        {"x": np.int32([7, 8]), "i": np.int32([2, -3])},
        [0, 1],
        {},
        17,
        element=TensorProto.INT32,
        functions=DIVIDE,
    ),
    "mod": case("Mod", "x i", np.int32([2, 3]), [0, 1], x=np.int32([7, -8])),
    "roi align": case(
        "RoiAlign", "x boxes i", [1], [2], x=ramp(2, 1, 4, 4), boxes=np.float32([[0, 0, 2, 2]])
    ),
    "reverse sequence": case(
        "ReverseSequence", "x i", [4, 1, 2], [5, 1, 2], x=X, batch_axis=0, time_axis=1
    ),
    "rotary": case(
        "RotaryEmbedding",
        "x cos sin i",
        [[0, 5]],
        [[0, 6]],
        23,
        constants=CACHES,
        x=ramp(1, 1, 2, 16),
    ),
    "tensor scatter": case(
        "TensorScatter", "x u i", [2], [3], 24, x=ramp(1, 4, 2), u=ramp(1, 2, 2)
    ),
    "attention": case("Attention", "x x x - - - i", [2], [3], 24, x=ramp(1, 1, 2, 8)),
    "embeddings, tokens": embeddings("i - words places - g g", [[0, 4]], [[0, -1]]),
    "embeddings, length": embeddings("i - words places - g g", [[0, 1, 2]], [[0, 1, 2, 3]]),
    "embeddings, segments": embeddings("x i words places kinds g g", [[0, 1]], [[2, 0]], x=IDS),
    "embeddings, positions": embeddings("x - words places - g g - i", [[0, 2]], [[3, 0]], x=IDS),
    **{
        f"microsoft's rotary, {name}": case(
            "RotaryEmbedding",
            "x i cos sin",
            good,
            bad,
            constants=CACHES,
            domain=MICROSOFT,
            x=ramp(1, 2, 16),
        )
        for name, good, bad in (("positions", [[0, 5]], [[-1, 5]]), ("offset", [4], [5]))
    },
    "repeats": case(
        "NGramRepeatBlock", "i x", [[0, 3]], [[0, 4]], x=ramp(1, 4), domain=MICROSOFT, ngram_size=1
    ),
    "grouped attention": case(
        "GroupQueryAttention",
        "x x x - - i total",
        np.int32([1]),
        [2],
        outputs="y keys values",
        constants={"total": np.int32(2)},
        domain=MICROSOFT,
        x=ramp(1, 2, 16),
        num_heads=1,
        kv_num_heads=1,
    ),
}
if not ort.__version__.startswith("1.26."):
    CASES["rotary, in sections"] = case(
        "MRotaryEmbedding",
        "x i cos sin",
        [[[0, 5]]] * 3,
        [[[0, 6]]] * 3,
        constants=CACHES,
        domain=MICROSOFT,
        x=ramp(1, 1, 2, 16),
        mrope_section=[4, 2, 2],
    )

# The guards refuse this bad input too, though the CPU does only in 1.26, and gives zeros in 1.32.
QUANTISED_GATHER = case(
    "GatherBlockQuantized",
    "table i scales",
    [3, 0],
    [4, 0],
    constants={"table": np.arange(64, dtype=np.uint8).reshape(4, 16), "scales": ramp(4, 1)},
    domain=MICROSOFT,
    bits=8,
    block_size=16,
)
