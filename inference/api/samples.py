"""A valid request for a model, for a new user to copy."""

import json
import math
import shlex
from typing import Any

from inference.catalogue.served_version import ServedVersion
from inference.codecs.columns import Table
from inference.schema.signature import Port, Signature
from inference.schema.synthetic_inputs import made_up_shapes

SAMPLE_VALUES = {"float": 1.0, "integer": 1, "boolean": True, "string": "text"}
MOST_VALUES_INLINE = 200
KEY_HEADER = '{"Authorization": "Bearer " + os.environ["KEY"]}'


def _shapes(signature: Signature) -> list[tuple[Port, list[int]]]:
    takes_images = any(len(port.shape or ()) > 3 for port in signature.inputs.values())
    return list(made_up_shapes(signature, rows=1, size=64 if takes_images else 4))


def _single(port: Port) -> Any:
    value = SAMPLE_VALUES[port.element.kind]
    return {"1": value} if port.key else value


def _axes(port: Port, shape: list[int]) -> list[int]:
    outer = [1] if port.container.startswith("sequence") else []
    return outer if port.key else outer + shape


def sample_expression(signature: Signature) -> str:
    """Returns a Python expression for the body, which stays short however large the tensors are."""
    members = []
    for port, shape in _shapes(signature):
        text = "True" if port.element.kind == "boolean" else json.dumps(_single(port))
        for size in reversed(_axes(port, shape)):
            text = f"[{text}]" if size == 1 else f"[{text}] * {size}"
        members.append(f"{json.dumps(port.name, ensure_ascii=not port.name.isprintable())}: {text}")
    return "{" + ", ".join(members) + "}"


def sample_body(signature: Signature, most_values: int = MOST_VALUES_INLINE) -> str | None:
    """Returns the body as JSON, unless it would have more values than that."""
    shapes = _shapes(signature)
    if sum(math.prod(max(size, 1) for size in shape) for _, shape in shapes) > most_values:
        return None
    body = {}
    for name, value, axes in sample_recipe(signature):
        for size in reversed(axes):
            value = [value] * size
        body[name] = value
    return json.dumps(body)


def sample_recipe(signature: Signature) -> list[tuple[str, Any, list[int]]]:
    """Returns each input's name, the one value that fills it, and its sizes."""
    return [(port.name, _single(port), _axes(port, shape)) for port, shape in _shapes(signature)]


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


def curl_rows(url: str, table: Table, key: str | None, wrapper: str = "") -> str:
    rows = [{name: _single(port) for name, port in table.columns.items()}]
    return f"{curl(url, key)} -d {shlex.quote(json.dumps({wrapper: rows} if wrapper else rows))}"


def curl_command(url: str, signature: Signature, key: str | None) -> str:
    command = curl(url, key)
    if body := sample_body(signature):
        return f"{command} -d {shlex.quote(body)}"
    program = f"import json; print(json.dumps({sample_expression(signature)}))"
    return f"python3 -c {shlex.quote(program)} | {command} -d @-"


def python_snippet(url: str, signature: Signature, needs_key: bool) -> str:
    lines = ["import os"] if needs_key else []
    lines += ["import requests", "", "reply = requests.post(", f"    {json.dumps(url)},"]
    if needs_key:
        lines.append(f"    headers={KEY_HEADER},")
    lines += [f"    json={sample_expression(signature)},", ")", "print(reply.json())"]
    return "\n".join(lines)


def triton_snippet(
    address: str, is_tls: bool, model: str, version: str, signature: Signature, needs_key: bool
) -> str | None:
    """Returns None if the protocol cannot express the model."""
    shapes = _shapes(signature)
    outputs = [name for name, port in signature.outputs.items() if port.fits_v2]
    if not outputs or not all(port.fits_v2 for port, _ in shapes):
        return None
    inputs = [
        f"    tensor({port.name!r}, {shape}, {port.element.v2_name!r}, {_single(port)!r}),"
        for port, shape in shapes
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
