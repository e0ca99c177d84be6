"""Describes a model's constants, reading only the small ones that may be axes, shapes or scales."""

from dataclasses import replace
from pathlib import Path

from onnx import SparseTensorProto, TensorProto, numpy_helper

from inference.engine.batching.sizes import size
from inference.engine.batching.values import HIGHEST_RANK, Tensor, from_items, small_shape

INTEGERS = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)


def describe(constant: TensorProto | SparseTensorProto, folder: Path) -> Tensor:
    tensor = Tensor(tuple(map(size, constant.dims)))
    shape = small_shape(tensor.shape)
    if shape is None or isinstance(constant, SparseTensorProto):
        return tensor
    if constant.data_type in INTEGERS:
        return from_items(map(int, _read(constant, folder)), shape)
    if constant.data_type == TensorProto.FLOAT and len(shape) == 1 and shape[0] <= HIGHEST_RANK:
        return replace(tensor, floats=tuple(_read(constant, folder)))
    return tensor


def _read(constant: TensorProto, folder: Path) -> list[float]:
    # Reading external data writes it into the message, and the model's own must stay as it is.
    copy = TensorProto()
    copy.CopyFrom(constant)
    return list(numpy_helper.to_array(copy, str(folder)).ravel().tolist())
