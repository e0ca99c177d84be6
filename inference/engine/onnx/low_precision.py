"""Runs models whose inputs or outputs have a type that NumPy lacks.

`session.run` refuses most of these, and returns the raw bytes of two as if they were uint8. They
travel as OrtValues instead, and outside this module they are ml_dtypes arrays, one value a cell.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime as ort

from inference.engine.onnx.runtime import open_session
from inference.schema.element_types import BY_DTYPE, Array, ElementType
from inference.schema.options import Options
from inference.schema.signature import Port, Signature, Tensors


def run_low_precision(
    session: ort.InferenceSession,
    signature: Signature,
    output_names: Sequence[str],
    tensors: Tensors,
    options: ort.RunOptions,
) -> list[Any]:
    outputs = [signature.outputs[name] for name in output_names]
    raw_outputs = any(port.element.is_low_precision for port in outputs)
    feed = dict(tensors)
    for name, value in tensors.items():
        if raw_outputs or signature.inputs[name].element.is_low_precision:
            feed[name] = _to_ort_value(value, signature.inputs[name])
    if not raw_outputs:
        return list(session.run(output_names, feed, options))
    values = session.run_with_ort_values(output_names, feed, options)
    return [_from_ort_value(value, port) for value, port in zip(values, outputs, strict=True)]


def pack(array: Array) -> Array:
    """Packs in ONNX's layout, where values of under a byte fill each byte from its low bits."""
    bits = BY_DTYPE[array.dtype].bits
    cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if bits >= 8:
        return cells
    groups = np.pad(cells & (2**bits - 1), (0, -cells.size % (8 // bits))).reshape(-1, 8 // bits)
    packed: Array = np.bitwise_or.reduce(groups << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return packed


def unpack(raw: bytes, element: ElementType, shape: Sequence[int]) -> Array:
    cells = np.frombuffer(raw, np.uint8)
    if element.bits < 8:
        shifted = cells[:, None] >> np.arange(0, 8, element.bits, dtype=np.uint8)
        cells = (shifted & (2**element.bits - 1)).reshape(-1)[: math.prod(shape)]
    return cells.view(element.dtype).reshape(shape)


def _to_ort_value(value: Any, port: Port) -> ort.OrtValue:
    if port.container == "sequence" or port.element.kind == "string":
        return _constant(value, port)
    built = ort.OrtValue.ortvalue_from_shape_and_type(value.shape, port.element.onnx_code)
    if value.size:
        packed = pack(value)
        assert packed.nbytes == built.tensor_size_in_bytes()
        ctypes.memmove(built.data_ptr(), packed.ctypes.data, packed.nbytes)
    return built


def _from_ort_value(value: ort.OrtValue, port: Port) -> Any:
    if not value.has_value():
        return None
    if port.container != "tensor":
        return _passthrough(value.data_type(), port).run(None, {"value": value})[0]
    if not port.element.is_low_precision:
        return value.numpy().copy()  # numpy() is a view that does not outlive the OrtValue.
    shape = value.shape()
    size = value.tensor_size_in_bytes()
    return unpack(ctypes.string_at(value.data_ptr(), size) if size else b"", port.element, shape)


def _constant(value: Any, port: Port) -> ort.OrtValue:
    """Python cannot make an OrtValue of strings or a sequence, but a model can return one."""
    from onnx import helper, numpy_helper  # Only here, as it adds 15 MiB to a worker.

    from inference.engine.onnx.small_models import make_model

    arrays = value if port.container == "sequence" else [value]
    parts = [numpy_helper.from_array(array, f"part{index}") for index, array in enumerate(arrays)]
    names = [part.name for part in parts]
    if port.container == "tensor":
        node = helper.make_node("Identity", names, ["value"])
    elif names:
        node = helper.make_node("SequenceConstruct", names, ["value"])
    else:
        node = helper.make_node("SequenceEmpty", [], ["value"], dtype=port.element.onnx_code)
    model = make_model([node], [], [helper.make_empty_tensor_value_info("value")], parts)
    session = open_session(model.SerializeToString(), Options(), None, 1)
    built = session.run_with_ort_values(["value"], {})[0]
    built.source_session = session  # The value may point into the session's own memory.
    return built


@cache
def _passthrough(runtime_type: str, port: Port) -> ort.InferenceSession:
    """Python cannot read a sequence or map from an OrtValue, but `run` converts its outputs."""
    from onnx import helper

    from inference.engine.onnx.small_models import make_model

    kind = helper.make_tensor_type_proto(port.element.onnx_code, None)
    if port.key:
        kind = helper.make_map_type_proto(port.key.onnx_code, kind)
    if runtime_type.startswith("seq"):
        kind = helper.make_sequence_type_proto(kind)
    value = helper.make_value_info("value", kind)
    return open_session(make_model([], [value], [value]).SerializeToString(), Options(), None, 1)
