"""Runs the samples of a Triton config's `model_warmup`, before a loaded model takes requests."""

import math
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from inference.engine.spec import ModelSpec
from inference.errors import BadRequest, LoadFailed, ServerError
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature, Tensors
from inference.schema.triton.messages import config_of, enum_name
from inference.schema.triton.view import TritonView, data_type_of
from inference.wording import quote, suggestion

FOLDER = "warmup"
LENGTH = struct.Struct("<I")


def data_files(config: Any) -> list[str]:
    """Returns the files that the samples read, relative to the config's folder."""
    inputs = (each for sample in config.model_warmup for each in sample.inputs.values())
    return sorted({f"{FOLDER}/{each.input_data_file}" for each in inputs if each.input_data_file})


def has_warmup(spec: ModelSpec) -> bool:
    return "model_warmup" in spec.triton_config


def warm_up(
    spec: ModelSpec, signature: Signature, run: Callable[[Tensors, Sequence[str]], object]
) -> None:
    """As in Triton, a sample that fails makes the load fail, and one of no rows is skipped."""
    if not has_warmup(spec):
        return
    root = next(each for each in spec.path.parents if (each / "config.pbtxt").is_file())
    for sample in config_of(spec.triton_config).model_warmup:
        if not sample.batch_size:
            continue
        try:
            view = TritonView.of(signature, spec.triton_config)
            tensors = view.for_model(_inputs(sample, view, root / FOLDER))
            for _ in range(sample.count or 1):
                run(tensors, signature.output_names)
        except (ServerError, MemoryError, ValueError) as error:
            raise LoadFailed(f"model_warmup, sample {quote(sample.name)}: {error}") from None


def _inputs(sample: Any, view: TritonView, folder: Path) -> dict[str, Array]:
    ports, tensors = view.signature.inputs, {}
    if sample.batch_size > max(view.max_batch_size, 1):
        raise BadRequest(f"its batch_size is over max_batch_size, which is {view.max_batch_size}")
    if missing := view.signature.required_inputs - set(sample.inputs):
        raise BadRequest(f"it lacks the input {quote(min(missing))}")
    for name, stated in sample.inputs.items():
        if name not in ports:
            raise BadRequest(f"the model has no input {quote(name)}; {suggestion(name, ports)}")
        row = _row(stated, ports[name], folder)
        if view.max_batch_size:
            row = np.repeat(row[np.newaxis], sample.batch_size, axis=0)
        tensors[name] = row.reshape(()) if ports[name].sizes == () else row
    return tensors


def _row(stated: Any, port: Port, folder: Path) -> Array:
    shape, element = tuple(stated.dims), port.element
    if enum_name(stated, "data_type") != data_type_of(port):
        raise BadRequest(f"{port.label} must have the data_type {data_type_of(port)}")
    if min(shape, default=0) < 0:
        raise BadRequest(f"{port.label} needs a size for each axis")
    if stated.input_data_file:
        raw = (folder / stated.input_data_file).read_bytes()
        return _from_file(raw, port, math.prod(shape)).reshape(shape)
    if element.kind == "string":
        return np.full(shape, "", object)
    if not stated.random_data:
        return np.zeros(shape, element.dtype)
    # Random bytes would be NaN, or indices out of range, and so show little.
    values = np.random.default_rng(0).random(shape, np.float32)
    return np.asarray(values if element.kind == "float" else values.round(), element.dtype)


def _from_file(raw: bytes, port: Port, count: int) -> Array:
    """The file is raw values, each string after its length. Anything beyond them is left."""
    too_short = BadRequest(f"{port.label}: its input_data_file has fewer than {count} values")
    if port.element.kind != "string":
        if len(raw) < count * port.element.dtype.itemsize:
            raise too_short
        return np.frombuffer(raw, port.element.dtype, count)
    strings, end = [], 0
    for _ in range(count):
        start = end + LENGTH.size
        if start > len(raw) or (end := start + LENGTH.unpack_from(raw, end)[0]) > len(raw):
            raise too_short
        strings.append(raw[start:end].decode())
    return np.array(strings, object)
