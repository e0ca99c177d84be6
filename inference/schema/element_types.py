"""The one table of element types. Decoding, encoding, metadata and the tests derive from it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Kind = Literal["float", "integer", "boolean", "string"]


@dataclass(eq=False, slots=True)
class ElementType:
    name: str  # in the sessions API
    runtime_name: str  # in ONNX Runtime's "tensor(...)"
    onnx_code: int
    v2_name: str | None  # None where the Open Inference Protocol has no such datatype
    kind: Kind
    scalar_type: Any
    dtype: np.dtype[Any] = field(init=False)
    # NumPy lacks these types, and so ONNX Runtime takes and gives them only as raw buffers.
    is_low_precision: bool = field(init=False)
    bits: int = field(init=False, default=8)
    lowest: Any = field(init=False, default=0)
    highest: Any = field(init=False, default=1)

    def __post_init__(self) -> None:
        self.dtype = np.dtype(self.scalar_type)
        self.is_low_precision = self.scalar_type.__module__ == "ml_dtypes"
        if self.kind == "float":
            floats = ml_dtypes.finfo(self.dtype)
            self.bits, self.lowest, self.highest = floats.bits, float(floats.min), float(floats.max)
        elif self.kind == "integer":
            whole = ml_dtypes.iinfo(self.dtype)
            self.bits, self.lowest, self.highest = whole.bits, int(whole.min), int(whole.max)


ELEMENT_TYPES = (
    ElementType("float32", "float", 1, "FP32", "float", np.float32),
    ElementType("float64", "double", 11, "FP64", "float", np.float64),
    ElementType("float16", "float16", 10, "FP16", "float", np.float16),
    ElementType("bfloat16", "bfloat16", 16, "BF16", "float", ml_dtypes.bfloat16),
    ElementType("float8e4m3fn", "float8e4m3fn", 17, None, "float", ml_dtypes.float8_e4m3fn),
    ElementType("float8e4m3fnuz", "float8e4m3fnuz", 18, None, "float", ml_dtypes.float8_e4m3fnuz),
    ElementType("float8e5m2", "float8e5m2", 19, None, "float", ml_dtypes.float8_e5m2),
    ElementType("float8e5m2fnuz", "float8e5m2fnuz", 20, None, "float", ml_dtypes.float8_e5m2fnuz),
    ElementType("float8e8m0", "float8e8m0", 24, None, "float", ml_dtypes.float8_e8m0fnu),
    ElementType("float4e2m1", "float4e2m1", 23, None, "float", ml_dtypes.float4_e2m1fn),
    ElementType("int2", "int2", 26, None, "integer", ml_dtypes.int2),
    ElementType("int4", "int4", 22, None, "integer", ml_dtypes.int4),
    ElementType("int8", "int8", 3, "INT8", "integer", np.int8),
    ElementType("int16", "int16", 5, "INT16", "integer", np.int16),
    ElementType("int32", "int32", 6, "INT32", "integer", np.int32),
    ElementType("int64", "int64", 7, "INT64", "integer", np.int64),
    ElementType("uint2", "uint2", 25, None, "integer", ml_dtypes.uint2),
    ElementType("uint4", "uint4", 21, None, "integer", ml_dtypes.uint4),
    ElementType("uint8", "uint8", 2, "UINT8", "integer", np.uint8),
    ElementType("uint16", "uint16", 4, "UINT16", "integer", np.uint16),
    ElementType("uint32", "uint32", 12, "UINT32", "integer", np.uint32),
    ElementType("uint64", "uint64", 13, "UINT64", "integer", np.uint64),
    ElementType("boolean", "bool", 9, "BOOL", "boolean", np.bool_),
    ElementType("string", "string", 8, "BYTES", "string", np.object_),
)

# ONNX has these, and ONNX Runtime cannot load a model that takes or gives one.
UNSUPPORTED = {14: "complex64", 15: "complex128", 27: "float6e2m3", 28: "float6e3m2"}

BY_NAME = {element.name: element for element in ELEMENT_TYPES}
BY_RUNTIME_NAME = {element.runtime_name: element for element in ELEMENT_TYPES}
BY_DTYPE = {element.dtype: element for element in ELEMENT_TYPES}
