"""A valid request for a model, for a new user to copy."""

import json
import math
import shlex
from typing import Any

from inference.catalogue.served_version import ServedVersion
from inference.schema.signature import Port, Signature
from inference.schema.synthetic_inputs import made_up_shapes
from inference.tasks.table import IMAGE, TEXT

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
    return [1] * port.container.startswith("sequence") + ([] if port.key else shape)


def sample_expression(signature: Signature) -> str:
    """A Python expression for the body, which stays short however large the tensors are."""
    members = []
    for port, shape in _shapes(signature):
        text = "True" if port.element.kind == "boolean" else json.dumps(_single(port))
        for size in reversed(_axes(port, shape)):
            text = f"[{text}]" if size == 1 else f"[{text}] * {size}"
        members.append(f"{json.dumps(port.name, ensure_ascii=not port.name.isprintable())}: {text}")
    return "{" + ", ".join(members) + "}"


def sample_body(signature: Signature, most_values: int = MOST_VALUES_INLINE) -> str | None:
    """The body as JSON, unless it would have more values than that."""
    shapes = _shapes(signature)
    if sum(math.prod(max(size, 1) for size in shape) for _, shape in shapes) > most_values:
        return None
    body = {}
    for port, shape in shapes:
        value = _single(port)
        for size in reversed(_axes(port, shape)):
            value = [value] * size
        body[port.name] = value
    return json.dumps(body)


def curl(url: str, key: str | None) -> str:
    return f"curl {shlex.quote(url)}" + (f' -H "Authorization: Bearer {key}"' if key else "")


def adapted_calls(base: str, served: ServedVersion, key: str | None) -> dict[str, str]:
    """By their titles, for a version that takes text or images."""
    calls = {}
    if served.takes(TEXT):
        body = json.dumps({"model": f"{served.model}:{served.version}", "input": "A sentence."})
        calls["curl, with text"] = f"{curl(f'{base}/v1/embeddings', key)} -d {shlex.quote(body)}"
    if served.takes(IMAGE):
        url = f"{base}/api/sessions/{served.model}/{served.version}"
        url += "?top=5" if served.adapters[IMAGE]["output"] else ""
        calls["curl, with an image"] = f"{curl(url, key)} -F image=@photo.jpg"
    return calls


def curl_rows(url: str, signature: Signature, key: str | None) -> str:
    row = {name: _single(port) for name, port in signature.inputs.items()}
    return f"{curl(url, key)} -d {shlex.quote(json.dumps([row]))}"


def curl_command(url: str, signature: Signature, key: str | None) -> str:
    command = curl(url, key)
    if body := sample_body(signature):
        return f"{command} -d {shlex.quote(body)}"
    program = f"import json; print(json.dumps({sample_expression(signature)}))"
    return f"python3 -c {shlex.quote(program)} | {command} -d @-"


def python_snippet(url: str, signature: Signature, needs_key: bool) -> str:
    headers = f"\n    headers={KEY_HEADER}," * needs_key
    return (
        f"{'import os' * needs_key}\nimport requests\n\nreply = requests.post(\n"
        f"    {json.dumps(url)},{headers}\n"
        f"    json={sample_expression(signature)},\n)\nprint(reply.json())"
    ).lstrip()


def triton_snippet(
    address: str, is_tls: bool, model: str, version: str, signature: Signature, needs_key: bool
) -> str | None:
    """None if the protocol cannot express the model."""
    shapes = _shapes(signature)
    outputs = [name for name, port in signature.outputs.items() if port.fits_v2]
    if not outputs or not all(port.fits_v2 for port, _ in shapes):
        return None
    lines = ["import os"] * needs_key + ["import numpy as np", "import tritonclient.http as triton"]
    lines += [
        "from tritonclient.utils import triton_to_np_dtype",
        "",
        "def tensor(name, shape, datatype, value):",
    ]
    lines += ["    array = np.full(shape, value, triton_to_np_dtype(datatype))"]
    lines += [
        "    return triton.InferInput(name, shape, datatype).set_data_from_numpy(array)",
        "",
        "inputs = [",
    ]
    for port, shape in shapes:
        lines.append(
            f"    tensor({port.name!r}, {shape}, {port.element.v2_name!r}, {_single(port)!r}),"
        )
    lines += ["]", f"outputs = [triton.InferRequestedOutput(name) for name in {outputs!r}]"]
    lines.append(f"client = triton.InferenceServerClient({address!r}{', ssl=True' * is_tls})")
    headers = f", headers={KEY_HEADER}" * needs_key
    lines.append(f"result = client.infer({model!r}, inputs, {version!r}, outputs{headers})")
    return "\n".join([*lines, f"print(result.as_numpy({outputs[0]!r}))"])
