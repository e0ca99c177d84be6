"""What the CUDA provider would make of a model's graph."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# The provider has a kernel for none of these, nor for anything in the domain ai.onnx.ml.
WITHOUT_KERNEL = {
    *("ConvInteger", "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "MatMulInteger"),
    *("MatMulIntegerToFloat", "QLinearConv", "QLinearMatMul", "StringConcat", "StringNormalizer"),
    "TfIdfVectorizer",
}
# These call cuBLAS or cuDNN, which bring their own code for each architecture.
OF_LIBRARIES = {"MatMul", "Gemm", "Conv"}
LARGEST_SHAPE_CONSTANT = 64


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def assign_nodes(model: onnx.ModelProto) -> tuple[Counter[str], Counter[str]]:
    """Counts the operators that go to the CPU, and those that go to the GPU."""
    on_cpu, on_gpu = Counter[str](), Counter[str]()
    shapes = set[str]()  # Arithmetic on these is kept on the CPU.
    for graph in graphs_in(model.graph):
        constants = {each.name for each in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant":
                constants.update(node.output)
                continue
            is_arithmetic = bool(variables := {*node.input} - constants) and variables <= shapes
            if is_arithmetic or node.op_type == "Shape":
                shapes.update(node.output)
            has_kernel = node.domain != "ai.onnx.ml" and node.op_type not in WITHOUT_KERNEL
            (on_gpu if has_kernel and not is_arithmetic else on_cpu)[node.op_type] += 1
    return on_cpu, on_gpu


def weight_bytes(model: onnx.ModelProto) -> int:
    weights = (each for graph in graphs_in(model.graph) for each in graph.initializer)
    return sum(_bytes(each.data_type, list(each.dims)) for each in weights)


def _bytes(element: int, shape: list[int]) -> int:
    return math.prod(shape) * helper.tensor_dtype_to_np_dtype(element).itemsize if element else 0


def outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns a copy without the weights' values."""
    copy = deepcopy(model)
    for weight in copy.graph.initializer:
        if math.prod(weight.dims) > LARGEST_SHAPE_CONSTANT:
            weight.ClearField("raw_data")
    return onnx.load_from_string(copy.SerializeToString())  # Only this frees them.


def largest_tensor_bytes(outlined: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """Returns about what a run needs of an arena, given the shapes of its inputs."""
    model = deepcopy(outlined)
    for port in model.graph.input:
        for axis, size in zip(
            port.type.tensor_type.shape.dim, shapes.get(port.name, ()), strict=False
        ):
            axis.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = (each.type.tensor_type for each in (*graph.input, *graph.value_info, *graph.output))
    sizes = (_bytes(each.elem_type, [axis.dim_value for axis in each.shape.dim]) for each in types)
    return max(sizes, default=0)


def make_gather_write_zeros(model: onnx.ModelProto) -> bool:
    """Has each Gather from floats give zeros for an index out of range. Says whether any does."""
    main = model.graph
    floats = {each.name for each in main.initializer if each.data_type == TensorProto.FLOAT}
    floats |= {
        each.name for each in main.input if each.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    is_changed = False
    for graph in list(graphs_in(main)):
        for position, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "Gather" and node.input[0] in floats:
                for new in reversed(_point_at_zeros(node)):
                    graph.node.insert(position, new)
                is_changed = True
    return is_changed


def _point_at_zeros(gather: NodeProto) -> list[NodeProto]:
    """Returns the nodes that add a row of zeros to the table, and send bad indices there."""
    nodes: list[NodeProto] = []
    axis = next((each.i for each in gather.attribute if each.name == "axis"), 0)

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{gather.output[0]}/zeros{len(nodes)}"
        nodes.append(
            helper.make_node(operator, inputs, [name], None, None, None, None, **attributes)
        )
        return name

    def constant(value: object) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(value, np.int64)))

    table, index = gather.input[0], add("Cast", gather.input[1], to=TensorProto.INT64)
    size, zero = add("Gather", add("Shape", table), constant(axis)), constant(0)
    index = add("Where", add("Less", index, zero), add("Add", index, size), index)
    is_good = add("And", add("Not", add("Less", index, zero)), add("Less", index, size))
    row = add("Gather", table, constant([0]), axis=axis)
    gather.input[0] = add("Concat", table, add("Sub", row, row), axis=axis)
    gather.input[1] = add("Where", is_good, index, size)
    return nodes
