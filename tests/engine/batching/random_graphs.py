"""Small random graphs that run on a merged batch, with no regard to whether they mix its rows.

A graph grows by moves. Each move adds a few nodes to a value, choosing axes and sizes blindly, and
is undone if the runtime then rejects the graph. Lengths are small, so that an axis often has the
batch's length by chance.
"""

import random
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from inference.engine.batching.ordering import needed_nodes
from inference.engine.batching.proof import describe_outputs
from inference.engine.merging import join
from tests.engine.batching.running import load

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
END = 2**63 - 1


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.pick = self.random.choice
        self.opset = self.pick([11, 12, 13, 17, 18, 21])
        self.nodes, self.constants, self.count = [], [], 0
        self.inputs = []
        rows = self.pick([(1, 1), (1, 2), (2, 1), (1, 2, 1), (3, 1, 2)])
        scales = self.random.sample([1 / 64, 1, 4096], len(rows))
        self.requests = [{} for _ in rows]
        for name in ("x", "z")[: self.pick([1, 1, 2])]:
            lengths = [self.pick([1, 2, 3, 4]) for _ in range(self.pick([0, 1, 1, 1, 2, 2, 3]))]
            declared = [self.pick([length, length, f"S{length}", None]) for length in lengths]
            self.inputs.append(helper.make_tensor_value_info(name, FLOAT, ["N", *declared]))
            for request, count, scale in zip(self.requests, rows, scales, strict=True):
                request[name] = self.values([count, *lengths]) * np.float32(scale)
        self.arrays = join(self.requests)
        self.last = "x"
        # Blind moves soon spoil a graph, so some graphs keep only those that the proof follows.
        self.is_guided = self.random.random() < 0.5

    def grow(self, moves):
        for _ in range(self.random.randint(1, 6)):
            for _ in range(10):
                if self.attempt(self.pick(moves)):
                    break
        if self.random.random() < 0.7:
            self.attempt(rows_first)
        return self

    def attempt(self, move):
        nodes, constants = list(self.nodes), list(self.constants)
        try:
            result = move(self, self.last)
            if self.is_guided:
                describe_outputs(self.model(result), Path())
            (array,) = load(self.model(result), "disable")(join(self.requests))
            if array.dtype == np.float32 and 0 < array.size < 2000 and array.ndim < 6:
                self.arrays[result], self.last = array, result
                return True
        except Exception:
            pass  # The move does not fit this value.
        self.nodes, self.constants = nodes, constants
        return False

    def model(self, output=None):
        outputs = [helper.make_empty_tensor_value_info(output or self.last)]
        # Moves build more alternatives than they use, and the runtime would run those too.
        nodes, used = needed_nodes(self.nodes, [], [output or self.last])
        constants = [each for each in self.constants if each.name in used]
        graph = helper.make_graph(nodes, "random", self.inputs, outputs, constants)
        opsets = [("", self.opset), (ML, 1), (MICROSOFT, 1)]
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*each) for each in opsets], ir_version=10
        )

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def __call__(self, operator, *inputs, outputs=1, **attributes):
        """Adds a node. An input is a value's name, or else a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.constants[-1].name

    def with_axes(self, operator, x, axes, since=13, **attributes):
        if not axes:
            return self(operator, x, **attributes)
        if self.opset < since:
            return self(operator, x, axes=axes, **attributes)
        return self(operator, x, axes, **attributes)

    def subgraph(self, inputs, fill):
        """`inputs` are element types. `fill` takes their names, adds nodes and returns outputs."""
        outer, self.nodes = self.nodes, []
        names = [self.name() for _ in inputs]
        outputs = [helper.make_empty_tensor_value_info(self("Identity", y)) for y in fill(*names)]
        declared = [
            helper.make_tensor_value_info(name, element, None if element == FLOAT else [])
            for name, element in zip(names, inputs, strict=True)
        ]
        inner, _ = needed_nodes(self.nodes, [], [each.name for each in outputs])
        self.nodes = outer
        return helper.make_graph(inner, self.name(), declared, outputs)

    def values(self, shape):
        # Whole numbers keep sums exact, so that rounding does not break a tie.
        return np.asarray(self.numbers.integers(-9, 10, shape), np.float32)

    def shape(self, x):
        return list(self.arrays[x].shape)

    def axis(self, x, extra=0):
        rank = len(self.shape(x)) + extra
        return self.random.randrange(-rank, rank)

    def axes(self, x):
        rank = len(self.shape(x))
        return self.random.sample(range(rank), min(rank, self.pick([0, 1, 1, 1, 2])))

    def earlier(self):
        return self.pick(list(self.arrays))

    def operand(self, x):
        """An earlier value, or a constant that broadcasts against `x` in the merged run."""
        if self.random.random() < 0.5:
            return self.earlier()
        shape = [self.pick([1, length]) for length in self.shape(x)]
        return self.values(shape[self.random.randint(0, len(shape)) :])

    def length(self, x, axis):
        """A vector that holds the length of one axis, read from the tensor as it runs."""
        if self.opset >= 15 and self.random.random() < 0.3:
            return self("Shape", x, start=axis, **({} if axis == -1 else {"end": axis + 1}))
        return self("Gather", self("Shape", x), [axis])

    def computed(self):
        """A vector that holds one integer, computed from some value's shape."""
        x = self.earlier()
        size = self.length(x, self.axis(x))
        for _ in range(self.pick([0, 0, 1, 2])):
            y = self.earlier()
            other = self.pick([[1], [2], [-1], [3], self.length(y, self.axis(y))])
            operator = self.pick(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Where"])
            if operator == "Where":
                test = self(self.pick(["Equal", "Less", "Greater"]), size, other)
                size = self("Where", test, [self.pick([1, 2])], size)
            else:
                size = self(operator, size, other)
        return size

    def size(self, *fixed):
        return self.computed() if self.random.random() < 0.3 else [self.pick(fixed)]

    def scalar(self, vector):
        return self.with_axes("Squeeze", vector, [0])

    def to_float(self, x):
        return self("Cast", x, to=FLOAT)


def rows_first(g, x):
    """Brings an axis that may be the batch axis to the front, so that more graphs are accepted."""
    rows, shape = len(g.arrays["x"]), g.shape(x)
    axis = g.pick([axis for axis, length in enumerate(shape) if length % rows == 0])
    order = [axis, *(each for each in range(len(shape)) if each != axis)]
    x = g("Transpose", x, perm=order)
    if shape[axis] == rows:
        return x
    return g("Reshape", x, g("Concat", g.length("x", 0), [-1], axis=0))


def unary(g, x):
    return g(g.pick(["Relu", "Neg", "Abs", "Identity", "Dropout", "Sign"]), x)


def binary(g, x):
    operands = g.random.sample([x, g.operand(x)], 2)
    return g(g.pick(["Add", "Sub", "Mul", "Max", "Sum", "PRelu"]), *operands)


def threshold(g, x):
    return g("Where", g("Greater", g.operand(x), np.float32(50.5)), g.operand(x), x)


def reduction(g, x):
    operator = g.pick(["ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1"])
    since = 13 if operator == "ReduceSum" else 18
    attributes = {"keepdims": g.pick([0, 1])}
    if g.opset >= since:
        attributes["noop_with_empty_axes"] = g.pick([0, 1])
    reduced = g.with_axes(operator, x, g.axes(x), since, **attributes)
    return g.pick([reduced, g("Sub", x, reduced)]) if attributes["keepdims"] else reduced


def along_an_axis(g, x):
    operator = g.pick(["Softmax", "Hardmax", "LpNormalization", "ArgMax"])
    return g.to_float(g(operator, x, **g.pick([{}, {"axis": g.axis(x)}])))


def normalisation(g, x):
    shape, axis = g.shape(x), g.axis(x)
    if g.random.random() < 0.5:
        return g("LayerNormalization", x, g.values(shape[axis:]), axis=axis)
    ones = np.ones(shape[1], np.float32)
    if g.random.random() < 0.5:
        return g("InstanceNormalization", x, ones, ones)
    return g("BatchNormalization", x, ones, ones, ones, ones)


def running_sum(g, x):
    return g("CumSum", x, g.axis(x), reverse=g.pick([0, 1]))


def top_k(g, x):
    return g.to_float(g.pick(g("TopK", x, g.size(1, 2), axis=g.axis(x), outputs=2)))


def triangle(g, x):
    return g("Trilu", x, g.scalar(g.size(0, 1)))


def transpose(g, x):
    rank = len(g.shape(x))
    return g("Transpose", x, **g.pick([{}, {"perm": g.random.sample(range(rank), rank)}]))


def flatten(g, x):
    return g("Flatten", x, axis=g.axis(x))


def squeeze(g, x):
    return g.with_axes("Squeeze", x, g.axes(x))


def unsqueeze(g, x):
    return g.with_axes("Unsqueeze", x, [g.axis(x, extra=1)])


def reshape(g, x):
    def entry():
        return g.pick([[0], [1], [2], [g.pick(g.shape(x))], g.length(x, g.axis(x)), g.computed()])

    entries = [entry() for _ in range(g.pick([0, 1, 1, 2, 3]))]
    entries.insert(g.random.randint(0, len(entries)), [-1])
    return g("Reshape", x, g("Concat", *entries, axis=0))


def reshape_like(g, x):
    alike = [name for name, array in g.arrays.items() if array.size == g.arrays[x].size]
    return g("Reshape", x, g("Shape", g.pick(alike)))


def expand(g, x):
    shape = g("Concat", *(g.size(1, 1, 2, -1) for _ in range(g.pick([1, 2, 3]))), axis=0)
    one = numpy_helper.from_array(np.int64([1]))
    ones = g("ConstantOfShape", g("Shape", shape), value=one)
    return g("Expand", x, g("Where", g("Equal", shape, g("Mul", ones, -1)), ones, shape))


def filled_like(g, x):
    filled = g(*g.pick([["ConstantOfShape"], ["Expand", g.operand(x)]]), g("Shape", g.earlier()))
    return g("Add", x, filled)


def tile(g, x):
    repeats = [[1] for _ in g.shape(x)]
    repeats[g.axis(x)] = g.size(2, 3)
    return g("Tile", x, g("Concat", *repeats, axis=0))


def take_slice(g, x):
    ends = g.size(END, END, 1, 2, -1, -END)
    return g("Slice", x, g.size(0, 0, 1, -1, -2, -9), ends, [g.axis(x)], [g.pick([1, 1, 2, -1])])


def concat(g, x):
    return g("Concat", *g.random.sample([x, g.pick([x, g.operand(x)])], 2), axis=g.axis(x))


def split(g, x):
    count = {"num_outputs": 2} if g.opset >= 18 else {}
    return g.pick(g("Split", x, axis=g.axis(x), outputs=2, **count))


def through_a_sequence(g, x):
    parts = g("SplitToSequence", x, axis=g.axis(x), keepdims=g.pick([0, 1]))
    if g.random.random() < 0.5:
        return g("SequenceAt", parts, g.pick([0, -1]))
    return g("ConcatFromSequence", parts, axis=g.axis(x), new_axis=g.pick([0, 1]))


def pad(g, x):
    rank, axis = len(g.shape(x)), g.axis(x) % len(g.shape(x))
    pads = [[0]] * 2 * rank
    pads[axis], pads[axis + rank] = g.pick([([1], [-1]), ([0], g.size(1, 2))])
    return g("Pad", x, g("Concat", *pads, axis=0), mode=g.pick(["constant", "edge"]))


def _indices(g, x):
    """Zeros and ones that depend on a value."""
    return g("Cast", g("Greater", x, np.float32(0.001)), to=INT64)


def _positions(g, x):
    return g("Range", g.pick([0, 0, 0, 1]), g.scalar(g.length(x, g.axis(x))), 1)


def gather(g, x):
    indices = g.pick([0, [0, -1], [[0]], _indices(g, g.earlier()), _positions(g, x)])
    return g("Gather", x, indices, axis=g.axis(x))


def look_up(g, x):
    return g("Gather", g.values([2, 2]), _indices(g, x), axis=g.pick([0, 1]))


def by_elements(g, x):
    data, indices = g.pick([x, g.operand(x)]), _indices(g, g.pick([x, g.operand(x)]))
    if g.random.random() < 0.5:
        return g("GatherElements", data, indices, axis=g.axis(x))
    return g("ScatterElements", data, indices, g("Neg", x), axis=g.axis(x))


def by_coordinates(g, x):
    indices = g.pick([[[0]], [[0, 0]], _indices(g, g.earlier())])
    if g.opset >= 12 and g.random.random() < 0.4:
        return g("GatherND", x, indices, batch_dims=1)
    read = g("GatherND", x, indices)
    return g.pick([read, g("ScatterND", x, indices, g("Neg", read))])


def index_as_torch_does(g, x):
    """x[arange(rows), columns], with the mistakes that would make it read another row."""
    rows = g.with_axes("Unsqueeze", g("Range", 0, g.scalar(g.length(x, 0)), 1), [1])
    columns = g("Add", _positions(g, x), g.pick([0, 0, 0, -1, 1]))
    if g.random.random() < 0.5:
        indices = g("Add", g("Mul", rows, g.length(x, g.pick([1, 1, -1, 0]))), columns)
        return g("Gather", g("Flatten", x, axis=2), indices)
    shape = g("Shape", g("Add", rows, columns))
    pair = [g.with_axes("Unsqueeze", g("Expand", each, shape), [-1]) for each in (rows, columns)]
    indices = g("Concat", *g.pick([pair, pair, pair[::-1], pair[:1] * 2]), axis=-1)
    read = g("GatherND", x, indices)
    return g.pick([read, g("ScatterND", x, indices, g("Neg", read))])


def one_hot(g, x):
    return g("OneHot", _indices(g, x), g.size(2, 3), np.float32([0, 1]), axis=g.axis(x, extra=1))


def add_a_size(g, x):
    return g("Add", x, g.to_float(g.pick([g.computed(), g("Size", x), _positions(g, x)])))


def matmul(g, x):
    shape = g.shape(x)
    return g.pick(
        [
            lambda: g("MatMul", x, g.values([shape[-1], *g.pick([[], [2], [3]])])),
            lambda: g("MatMul", g.values([2, shape[-2:][0]]), x),
            lambda: g("MatMul", x, g.pick([g.earlier(), transpose(g, x)])),
        ]
    )()


def gemm(g, x):
    flags = {"transA": g.pick([0, 1]), "transB": g.pick([0, 1])}
    other = g.pick([g.earlier(), g.values([g.pick(g.shape(x))] * 2)])
    return g("Gemm", *g.random.sample([x, other], 2), g.operand(x), **flags)


def einsum(g, x):
    y = g.earlier()
    terms = ["".join(g.random.sample("abcd", len(g.shape(each)))) for each in (x, y)]
    # ONNX Runtime 1.26 crashes on ellipses of different lengths.
    if g.random.random() < 0.3 and len(terms[0]) == len(terms[1]):
        terms = [f"...{term[-1]}" for term in terms]
    letters = sorted(set("".join(terms)) - {"."})
    output = "..." * ("." in terms[0]) + "".join(
        g.random.sample(letters, len(letters))[g.pick([0, 1]) :]
    )
    return g("Einsum", x, y, equation=",".join(terms) + g.pick(["", f"->{output}", f"->{output}"]))


def window(g, x):
    _, channels, *lengths = g.shape(x)
    kernel = [g.pick([1, 2, 3]) for _ in lengths]
    attributes = {"kernel_shape": kernel, "strides": [g.pick([1, 2]) for _ in lengths]}
    pads = [g.random.randrange(length) for length in kernel * 2]
    attributes |= g.pick([{}, {"pads": pads}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "VALID"}])
    operator = g.pick(["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if "Conv" in operator:
        return g(
            operator, x, g.pick([x, *[g.values([channels, channels, *kernel])] * 4]), **attributes
        )
    outputs = g.pick([1, 2]) if operator == "MaxPool" else 1
    pooled = g(operator, x, ceil_mode=g.pick([0, 1]), outputs=outputs, **attributes)
    return pooled if outputs == 1 else g.to_float(g.pick(pooled))


def resize(g, x):
    modes = ["half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"]
    attributes = {
        "mode": g.pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": g.pick(modes),
        "nearest_mode": g.pick(["floor", "ceil", "round_prefer_ceil"]),
    }
    scales = np.ones(len(g.shape(x)), np.float32)
    scales[g.axis(x)] = g.pick([2, 2, 1.25, 0.5])
    nothing = np.float32([])
    if g.random.random() < 0.5:
        return g("Resize", x, nothing, scales, **attributes)
    sizes = g("Mul", g("Shape", x), np.ceil(scales).astype(np.int64))
    return g("Resize", x, nothing, nothing, sizes, **attributes)


def quantise(g, x):
    axis = g.axis(x)
    if g.random.random() < 0.2:
        return g("DequantizeLinear", *g("DynamicQuantizeLinear", x, outputs=3))
    scale = g.pick([np.float32(2), np.arange(1, g.shape(x)[axis] + 1, dtype=np.float32)])
    parameters = scale, np.full_like(scale, 128, np.uint8)
    return g(
        "DequantizeLinear", g("QuantizeLinear", x, *parameters, axis=axis), *parameters, axis=axis
    )


def recurrent(g, x):
    steps, batch, width = g.shape(x)
    if g.random.random() < 0.5:
        x, steps, batch = g("Transpose", x, perm=[1, 0, 2]), batch, steps
    operator, gates = g.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    weights = g.values([1, gates * 2, width]) / 16, g.values([1, gates * 2, 2]) / 16
    by_row = _indices(g, g("Gather", g("Gather", x, 0), 0, axis=1))
    lengths = g.pick(["", g("Cast", g("Mul", by_row, steps), to=6), np.ones(batch, np.int32)])
    direction = g.pick(["forward", "reverse"])
    x = g("Sin", x)
    return g.pick(
        g(operator, x, *weights, "", lengths, hidden_size=2, direction=direction, outputs=2)
    )


def classical(g, x):
    width = g.shape(x)[-1]
    numbers = [float(each) for each in g.values([width])]
    operator, inputs, attributes = g.pick(
        [
            ("Scaler", [], {"offset": numbers, "scale": numbers}),
            ("Normalizer", [], {"norm": "L1"}),
            ("LinearRegressor", [], {"coefficients": numbers * 2, "targets": 2}),
            ("FeatureVectorizer", [], {"inputdimensions": [width]}),
            ("ArrayFeatureExtractor", [g.pick([[0], _indices(g, g.earlier())])], {}),
        ]
    )
    return g(operator, x, *inputs, domain=ML, **attributes)


def class_labels(g, x):
    return g("ArrayFeatureExtractor", g.values(g.pick([[2], [2, 2]])), _indices(g, x), domain=ML)


def fused(g, x):
    width = g.shape(x)[-1]
    if g.random.random() < 0.5:
        ones = np.ones(width, np.float32)
        return g("SkipLayerNormalization", x, g.operand(x), ones, ones, domain=MICROSOFT)
    weights = g.values([width, 3 * width]) / 16, g.values([3 * width])
    mask = g.pick(["", g("Cast", _indices(g, g("Gather", x, 0, axis=g.pick([2, 2, 0]))), to=6)])
    return g("Attention", g("Tanh", x), *weights, mask, num_heads=1, domain=MICROSOFT)


def _inner_move(g, x, like):
    """A move within a subgraph, on a value that has the shape of `like` at first."""
    g.arrays[x] = g.arrays[like]
    try:
        return g.pick([unary, binary, along_an_axis, running_sum, transpose, add_a_size])(g, x)
    finally:
        if x != like:
            del g.arrays[x]


def branch(g, x):
    total = g.with_axes("ReduceSum", x, [], keepdims=0)
    condition = g.pick(
        [g("Greater", total, np.float32(50)), *[g("Greater", g.computed(), [1])] * 3]
    )
    then, otherwise = (g.subgraph([], lambda: [_inner_move(g, x, x)]) for _ in range(2))
    return g("If", condition, then_branch=then, else_branch=otherwise)


def loop(g, x):
    def body(_, goes_on, state):
        return [goes_on, _inner_move(g, state, x), state]

    graph = g.subgraph([INT64, TensorProto.BOOL, FLOAT], body)
    return g.pick(g("Loop", g.scalar(g.size(0, 1, 2, 3)), True, x, body=graph, outputs=2))


def scan(g, x):
    def body(state, piece):
        return [g("Add", state, piece), g.pick([state, piece, g("Mul", piece, g.earlier())])]

    axis = g.axis(x)
    axes = {"scan_input_axes": [axis], "scan_output_axes": [g.axis(x)]}
    start, graph = g("Gather", x, 0, axis=axis), g.subgraph([FLOAT, FLOAT], body)
    return g.pick(g("Scan", start, x, body=graph, num_scan_inputs=1, outputs=2, **axes))


MOVES = [
    *(
        unary,
        binary,
        binary,
        threshold,
        reduction,
        along_an_axis,
        normalisation,
        running_sum,
        top_k,
    ),
    *(triangle, transpose, transpose, flatten, squeeze, unsqueeze, reshape, reshape, reshape),
    *(reshape_like, reshape_like, expand, filled_like, tile, take_slice, concat, split),
    *(through_a_sequence, pad, gather, look_up, by_elements, by_coordinates, index_as_torch_does),
    *(one_hot, add_a_size, matmul, gemm, einsum, window, resize, quantise, recurrent, classical),
    *(class_labels, fused, branch, loop, scan),
    # These fit few shapes, so they are tried more often.
    *(recurrent, recurrent, window, window, gemm, fused, by_elements),
]
