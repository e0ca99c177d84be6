"""Runs one case over each protocol."""

from tests.conformance.cases import check, is_narrow
from tests.support.clients import ok
from tests.support.protocols import call

PROTOCOLS = {
    "rest": "Sessions API",
    "v2": "v2 JSON",
    "binary": "v2 binary",
    "raw": "gRPC raw",
    "typed": "gRPC typed",
}
PASSED = "passed"


def why_inexpressible(case, protocol):
    """Decided from the case and the protocol's own limits, never from what the server says."""
    if protocol == "rest":
        return ""
    values = (*case.inputs.values(), *case.outputs.values())
    if any(isinstance(value, list) for value in values):
        return "a sequence"
    if any(is_narrow(value) and value.dtype.name != "bfloat16" for value in values):
        return "an 8-, 4- or 2-bit type"
    sent = {value.dtype.name for value in case.inputs.values() if value is not None}
    if protocol == "typed" and sent & {"float16", "bfloat16"}:
        return "a 16-bit float"
    graph = case.model.graph
    if any(
        port.type.optional_type.elem_type.HasField("sequence_type")
        for port in (*graph.input, *graph.output)
    ):
        return "a sequence"
    return ""


def run_case(api, grpc, case):
    """For each protocol: PASSED, "cannot express ...", or "FAILED: ..."."""
    name = case.name[-120:]
    upload = api.upload(name, case.model.SerializeToString(), preset="cpu")
    outcomes = {}
    for protocol in PROTOCOLS:
        if reason := why_inexpressible(case, protocol):
            outcomes[protocol] = f"cannot express {reason}"
            continue
        inputs = {
            key: value
            for key, value in case.inputs.items()
            if protocol == "rest" or value is not None
        }
        try:
            ok(upload, 201)
            if protocol in ("raw", "typed"):
                check(case, grpc.infer(name, inputs, is_typed=protocol == "typed"))
            else:
                check(case, call(protocol, api, None, name, inputs))
            outcomes[protocol] = PASSED
        except Exception as error:
            outcomes[protocol] = f"FAILED: {case.name}: {error!r:.400}"
    api.delete(f"/api/sessions/{name}/1")
    return outcomes
