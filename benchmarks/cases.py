"""The requests that are timed, and their bodies in each protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from benchmarks.models import COLUMNS, IMAGE, patients
from inference.codecs.json.writer import dumps
from inference.codecs.v2.binary import read_tensor, write_tensor
from inference.schema.element_types import BY_DTYPE, Array

Tensors = dict[str, Array]
HEADER_LENGTH = "Inference-Header-Content-Length"


@dataclass(frozen=True)
class Case:
    model: str
    make_tensors: Callable[[], Tensors]
    is_heavy: bool = False  # The model is the cost, so it is also timed with one connection.
    has_v2: bool = True


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def _normal(*shape: int) -> Tensors:
    return {"input": _random().standard_normal(shape, np.float32)}


def _patients(count: int) -> Tensors:
    return {"input": _random().choice(patients()[0], count)}


def _sentences(count: int, length: int) -> Tensors:
    first, last = 101, 102  # [CLS] and [SEP]
    tokens = _random().integers(1000, 30_000, (count, length))
    tokens[:, [0, -1]] = first, last
    return {"input_ids": tokens, "attention_mask": tokens**0, "token_type_ids": tokens * 0}


def _words() -> Tensors:
    numbers = _random().integers(0, 10**6, (1000, 10))
    return {"input": np.char.add("žluť ", numbers.astype(str)).astype(object)}


CASES = {
    "tiny": Case("tiny", lambda: _normal(1, 4)),
    "tabular1": Case("tabular", lambda: _patients(1)),
    "tabular1000": Case("tabular", lambda: _patients(1000), is_heavy=True),
    "echo": Case("echo", lambda: _normal(1, *IMAGE)),
    "minilm1x16": Case("minilm", lambda: _sentences(1, 16)),
    "minilm8x128": Case("minilm", lambda: _sentences(8, 128), is_heavy=True),
    "resnet18": Case("resnet18", lambda: _normal(1, *IMAGE), is_heavy=True),
}
# These have the shapes of ResNet-18 and MiniLM, and need no download.
GPU_CASES = {
    "convnet": Case("convnet", lambda: _normal(1, *IMAGE)),
    "encoder8x128": Case("encoder", lambda: {"input_ids": _sentences(8, 128)["input_ids"]}),
    "encoder1x16": Case("encoder", lambda: {"input_ids": _sentences(1, 16)["input_ids"]}),
}
WIDE_CASES = {
    "strings": Case("strings", _words),
    "int64": Case("int64", lambda: {"input": _random().integers(0, 10**9, (100, 500))}),
    "bool": Case("bool", lambda: {"input": _random().random((100, 500)) < 0.5}),
    "float16": Case("float16", lambda: {"input": _normal(100, 500)["input"].astype(np.float16)}),
    "zipmap1": Case("zipmap", lambda: _patients(1), has_v2=False),
    "zipmap1000": Case("zipmap", lambda: _patients(1000), has_v2=False),
    "columns200": Case(
        "columns",
        lambda: {f"column{at}": row for at, row in enumerate(_normal(COLUMNS, 1, 1)["input"])},
    ),
    "body50MB": Case("mean", lambda: _normal(1, 3, 1280, 1280)),
}


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


def make_request(protocol: str, model: str, version: str, tensors: Tensors) -> Request:
    """`protocol` is json (the sessions API), v2 or binary."""
    if protocol == "json":
        return Request(f"/api/sessions/{model}/{version}", dumps(tensors))
    path = f"/v2/models/{model}/versions/{version}/infer"
    inputs: list[dict[str, Any]] = [
        {"name": name, "datatype": BY_DTYPE[array.dtype].v2_name, "shape": array.shape}
        for name, array in tensors.items()
    ]
    if protocol == "v2":
        for entry, array in zip(inputs, tensors.values(), strict=True):
            entry["data"] = array.ravel()
        return Request(path, dumps({"inputs": inputs}))
    buffers = [write_tensor(array) for array in tensors.values()]
    for entry, buffer in zip(inputs, buffers, strict=True):
        entry["parameters"] = {"binary_data_size": len(buffer)}
    header = dumps({"inputs": inputs, "parameters": {"binary_data_output": True}})
    return Request(path, b"".join([header, *buffers]), {HEADER_LENGTH: str(len(header))})


def check_answer(protocol: str, body: bytes, header_length: int, expected: dict[str, Any]) -> None:
    """Fails unless a reply holds what the bare runtime gives."""
    reply = orjson.loads(body[: header_length or None])
    tail = memoryview(body)[header_length:]
    for at, (name, wanted) in enumerate(expected.items()):
        got = reply[name] if protocol == "json" else reply["outputs"][at].get("data")
        if got is None:
            size = reply["outputs"][at]["parameters"]["binary_data_size"]
            got, tail = (
                read_tensor(tail[:size], BY_DTYPE[wanted.dtype], wanted.shape, name),
                tail[size:],
            )
        if isinstance(wanted, list):  # of a ZipMap
            got, wanted = ([[*row.values()] for row in rows] for rows in (got, wanted))
        wanted = np.asarray(wanted)
        got = np.asarray(got, wanted.dtype).reshape(wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)
