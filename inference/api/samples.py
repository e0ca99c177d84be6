"""A valid request for a model, for a new user to copy."""

import json
import math
import shlex
from typing import Any, NamedTuple

from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Target
from inference.schema.categories import Categories
from inference.schema.signature import Port, Signature
from inference.schema.synthetic_inputs import made_up_shapes

SAMPLE_VALUES = {"float": 1.0, "integer": 1, "boolean": True, "string": "text"}
MOST_VALUES_INLINE = 200
KEY_HEADER = '{"Authorization": "Bearer " + os.environ["KEY"]}'


class SampleInput(NamedTuple):
    port: Port
    shape: list[int]
    value: Any  # fills the tensor; a list is one row of it

    @property
    def axes(self) -> list[int]:
        """Returns the lengths of the JSON arrays that repeat the value, from the outside in."""
        outer = [1] if self.port.container.startswith("sequence") else []
        if self.port.key:
            return outer
        return outer + (self.shape[:-1] if isinstance(self.value, list) else self.shape)

    @property
    def size(self) -> int:
        return math.prod(max(size, 1) for size in self.shape)


def sample_inputs(target: Target, signature: Signature | None = None) -> list[SampleInput]:
    """`signature` is for a protocol that sees the model's inputs in other shapes."""
    signature = signature or target.signature
    # A convolution over an image or a sound needs more than a few steps along each axis.
    may_convolve = any(len(port.shape or ()) > 2 for port in signature.inputs.values())
    inputs = []
    for port, shape in made_up_shapes(signature, rows=1, size=64 if may_convolve else 4):
        if target.table and port.name in target.table.layout and (port.sizes or ())[1:] == (-1,):
            shape[1] = len(target.table.layout[port.name])  # The names settle a free width.
        row = [_cell(port, each) for each in target.categories.get(port.name, [None])]
        inputs.append(SampleInput(port, shape, row if 1 < len(row) == shape[-1] else row[0]))
    return inputs


def _cell(port: Port, categories: Categories | None) -> Any:
    value = categories.values[0] if categories else SAMPLE_VALUES[port.element.kind]
    return {"1": value} if port.key else value


def sample_expression(target: Target) -> str:
    """Returns a Python expression for the body, which stays short however large the tensors are."""
    members = []
    for each in sample_inputs(target):
        text = repr(each.value)
        for size in reversed(each.axes):
            text = f"[{text}]" if size == 1 else f"[{text}] * {size}"
        name = each.port.name
        members.append(f"{json.dumps(name, ensure_ascii=not name.isprintable())}: {text}")
    return "{" + ", ".join(members) + "}"


def sample_body(target: Target, most_values: int = MOST_VALUES_INLINE) -> str | None:
    """Returns the body as JSON, unless it would have more values than that."""
    inputs = sample_inputs(target)
    if sum(each.size for each in inputs) > most_values:
        return None
    body = {}
    for each in inputs:
        value = each.value
        for size in reversed(each.axes):
            value = [value] * size
        body[each.port.name] = value
    return json.dumps(body)


def curl(url: str, key: str | None) -> str:
    return f"curl {shlex.quote(url)}" + (f' -H "Authorization: Bearer {key}"' if key else "")


def task_calls(base: str, served: ServedVersion, key: str | None) -> dict[str, str]:
    """Returns a command for each task that the version has, by its title."""
    commands = {}
    for task in served.tasks:
        call = task.sample_call(served.target)
        body = f"-F {call.file}" if call.file else f"-d {shlex.quote(json.dumps(call.json))}"
        commands[f"curl, {call.title}"] = f"{curl(base + call.path, key)} {body}"
    return commands


def curl_rows(url: str, target: Target, key: str | None, wrapper: str = "") -> str:
    columns, known = target.require_table().columns, target.column_categories
    rows = [{name: _cell(port, known.get(name)) for name, port in columns.items()}]
    return f"{curl(url, key)} -d {shlex.quote(json.dumps({wrapper: rows} if wrapper else rows))}"


def curl_command(url: str, target: Target, key: str | None) -> str:
    command = curl(url, key)
    if body := sample_body(target):
        return f"{command} -d {shlex.quote(body)}"
    program = f"import json; print(json.dumps({sample_expression(target)}))"
    return f"python3 -c {shlex.quote(program)} | {command} -d @-"


def python_snippet(url: str, target: Target, needs_key: bool) -> str:
    lines = ["import os"] if needs_key else []
    lines += ["import requests", "", "reply = requests.post(", f"    {json.dumps(url)},"]
    if needs_key:
        lines.append(f"    headers={KEY_HEADER},")
    lines += [f"    json={sample_expression(target)},", ")", "print(reply.json())"]
    return "\n".join(lines)


def triton_snippet(address: str, is_tls: bool, target: Target, needs_key: bool) -> str | None:
    """Returns None if the protocol cannot express the model."""
    signature, model, version = target.view.signature, target.model, target.version
    samples = sample_inputs(target, signature)
    outputs = [name for name, port in signature.outputs.items() if port.fits_v2]
    if not outputs or not all(each.port.fits_v2 for each in samples):
        return None
    inputs = [
        f"    tensor({port.name!r}, {shape}, {port.element.v2_name!r}, {value!r}),"
        for port, shape, value in samples
    ]
    tls = ", ssl=True" if is_tls else ""
    headers = f", headers={KEY_HEADER}" if needs_key else ""
    lines = [
        *(["import os"] if needs_key else []),
        "import numpy as np",
        "import tritonclient.http as triton",
        "from tritonclient.utils import triton_to_np_dtype",
        "",
        "def tensor(name, shape, datatype, value):",
        "    array = np.full(shape, value, triton_to_np_dtype(datatype))",
        "    return triton.InferInput(name, shape, datatype).set_data_from_numpy(array)",
        "",
        "inputs = [",
        *inputs,
        "]",
        f"outputs = [triton.InferRequestedOutput(name) for name in {outputs!r}]",
        f"client = triton.InferenceServerClient({address!r}{tls})",
        f"result = client.infer({model!r}, inputs, {version!r}, outputs{headers})",
        f"print(result.as_numpy({outputs[0]!r}))",
    ]
    return "\n".join(lines)
