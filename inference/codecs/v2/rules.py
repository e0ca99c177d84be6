"""The rules of the Open Inference Protocol that hold in any encoding of it."""

import math
from collections.abc import Container, Mapping, Sequence

from inference.codecs.json.values import HIGHEST_RANK
from inference.codecs.shapes import check_shape, check_together
from inference.errors import BadRequest, WrongInputs, blaming
from inference.schema.option_kinds import refusal
from inference.schema.signature import Port, Signature, Tensors
from inference.wording import quote, quote_all, suggestion

# An empty tensor costs its sender nothing, whatever its other axes say.
LARGEST_EMPTY_SHAPE = 2**27
SEQUENCE_PARAMETERS = ("sequence_id", "sequence_start", "sequence_end")
INSTEAD_OF = {
    "shared memory": "use binary tensors",
    "trace settings": "start the server with OTEL_EXPORTER_OTLP_ENDPOINT",
    "log settings": "start the server with --log-level",
}


def unsupported(feature: str) -> BadRequest:
    """Takes a key of INSTEAD_OF. Triton too gives a 400 for what it was built without."""
    verb = "are" if feature.endswith("s") else "is"
    return BadRequest(f"{feature} {verb} not supported; {INSTEAD_OF[feature]}")


def find_port(name: object, ports: Mapping[str, Port], side: str, seen: Container[str]) -> Port:
    """`side` is "input" or "output". `seen` has the names that the request has given so far."""
    if type(name) is not str:
        raise refusal(f"the name of an {side}", "a string", name)
    if name not in ports:
        kind = WrongInputs if side == "input" and not seen else BadRequest
        raise kind(f"the model has no {side} {quote(name)}; {suggestion(name, ports)}")
    if name in seen:
        raise BadRequest(f"{side} {quote(name)} is given more than once")
    return ports[name]


def find_input(name: object, datatype: object, signature: Signature, seen: Container[str]) -> Port:
    port = expressible_input(find_port(name, signature.inputs, "input", seen))
    if datatype != port.element.v2_name:
        raise refusal(f"{port.label}, datatype", repr(port.element.v2_name), datatype)
    return port


def count(value: object, where: str) -> int:
    if type(value) is not int or not 0 <= value < 2**64:
        raise refusal(where, "an integer from 0 up", value)
    return value


def check_no_shared_memory(parameters: Container[str], where: str) -> None:
    if "shared_memory_region" in parameters:
        with blaming(where):
            raise unsupported("shared memory")


def inexpressible_output(port: Port, signature: Signature) -> BadRequest:
    others = [each.name for each in signature.outputs.values() if each.fits_v2]
    instead = f"Name the others in `outputs` ({quote_all(others)}), or use" if others else "Use"
    return BadRequest(
        f"output {quote(port.name)} is {port.describe()}, which this protocol cannot express. "
        f"{instead} /api/sessions"
    )


def expressible_input(port: Port) -> Port:
    if not port.fits_v2:
        raise BadRequest(
            f"{port.label} is {port.describe()}, which this protocol cannot express. "
            "Use /api/sessions"
        )
    return port


def check_input_shape(shape: Sequence[int], port: Port, where: str) -> None:
    if len(shape) > HIGHEST_RANK:
        raise BadRequest(f"{where}: expected at most {HIGHEST_RANK} axes, got {len(shape)}")
    for size in shape:
        if type(size) is not int or size < 0:
            raise refusal(where, "sizes that are integers from 0 up", size)
    if 0 in shape and math.prod(filter(None, shape)) > LARGEST_EMPTY_SHAPE:
        raise BadRequest(
            f"{where}: the other sizes of an empty tensor may multiply to at most "
            f"{LARGEST_EMPTY_SHAPE}"
        )
    if port.sizes != () or math.prod(shape) != 1:  # Triton's users send [1] or [1,1] for a scalar.
        check_shape(shape, port)


def check_inputs(tensors: Tensors, signature: Signature) -> None:
    if len(tensors) < len(signature.required_inputs):
        for name in signature.required_inputs:
            expressible_input(signature.inputs[name])
    check_together(tensors, signature, ())


def check_unused(
    parameters: Mapping[str, object], unused: Sequence[str], tensors: Tensors, signature: Signature
) -> None:
    """Refuses what has no effect here, and would be expected to change the answer."""
    for name in SEQUENCE_PARAMETERS:
        if parameters.get(name) not in (None, 0, ""):
            raise BadRequest(
                f"parameters.{name}: sequences are not supported, as no state is kept between "
                "requests. Send the state as an input"
            )
    for name in unused:
        if name in signature.inputs and name not in tensors:
            raise BadRequest(f"{quote(name)} is an input of the model; send it in `inputs`")
