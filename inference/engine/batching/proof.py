"""Judges a whole model: what its inputs promise, and whether its outputs are one part a row."""

from collections import defaultdict
from pathlib import Path

from onnx import GraphProto, ModelProto, TensorShapeProto

from inference.engine.batching.errors import NodeUnproved, Unproved
from inference.engine.batching.graphs import Interpreter, Scope
from inference.engine.batching.naming import name_node, name_value
from inference.engine.batching.nodes import as_plain
from inference.engine.batching.sizes import ROWS, Size, size, unknown
from inference.engine.batching.values import Tensor, Value
from inference.schema.signature import PLACEHOLDER_AXES


def why_unproved(model: ModelProto, folder: Path) -> str:
    """Returns why the model's requests may not be merged, or "" if it is proved that they may.

    What is proved: if a merged run succeeds, each row of each output is what the same row of the
    inputs gives alone. It holds for the requests that `merging.rows_and_kind` lets be merged.
    `folder` has the model's external data. This never raises.
    """
    try:
        outputs = describe_outputs(model, folder)
        for declared, value in zip(model.graph.output, outputs, strict=True):
            _check_output(model.graph, declared.name, value)
    except Unproved as error:
        return str(error)
    except Exception as error:
        # The file is not trusted, and whatever the proof trips over is merely not proved.
        return f"its graph could not be followed ({type(error).__name__})"
    return ""


def describe_outputs(model: ModelProto, folder: Path) -> list[Value]:
    return Interpreter(model, folder).run(model.graph, _describe_inputs(model.graph), Scope())


def _describe_inputs(graph: GraphProto) -> dict[str, Tensor]:
    # A request that overrides an initializer is not merged, so here those are constants.
    defaults = {each.name for each in graph.initializer}
    defaults.update(each.values.name for each in graph.sparse_initializer)
    required = {
        each.name: each.type.tensor_type.shape.dim
        for each in graph.input
        if each.name not in defaults
    }
    if not required:
        raise Unproved("it has no required input")
    for name, axes in required.items():
        if not axes or _is_fixed(axes[0]):
            raise Unproved(f"input {name_value(name)} has no dynamic first axis to merge on")

    batch_names = {axes[0].dim_param for axes in required.values()} - PLACEHOLDER_AXES
    named: dict[str, Size] = defaultdict(lambda: unknown(least=1))
    inputs = {}
    for name, axes in required.items():
        shape = [ROWS]
        for axis in axes[1:]:
            if axis.dim_param in batch_names:
                raise Unproved(f"input {name_value(name)} has the batch axis as a later axis too")
            if _is_fixed(axis):
                shape.append(size(axis.dim_value))
            elif axis.dim_param in PLACEHOLDER_AXES:
                shape.append(unknown(least=1))
            else:
                shape.append(named[axis.dim_param])
        inputs[name] = Tensor(tuple(shape), axis=0)
    return inputs


def _is_fixed(axis: TensorShapeProto.Dimension) -> bool:
    return axis.HasField("dim_value") and axis.dim_value >= 0


def _check_output(graph: GraphProto, name: str, value: Value) -> None:
    try:
        tensor = as_plain(value)
        if tensor.axis != 0 or tensor.shape[0] != ROWS:
            raise NodeUnproved("does not give one entry for each row along its first axis")
    except NodeUnproved as error:
        output = f"output {name_value(name)}"
        makers = [f"{name_node(node)}, for {output}," for node in graph.node if name in node.output]
        raise Unproved(f"{makers[0] if makers else output} {error}") from None
