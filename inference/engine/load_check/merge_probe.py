"""Checks a loaded model that the batching proof has passed. Runs in a child process.

The proof reads the graph alone. These checks see what the session's options and the runtime's own
rewrites have made of it.
"""

import onnx

from inference.engine.merging import join, split
from inference.engine.onnx.runner import Runner
from inference.engine.spec import ModelSpec
from inference.schema.signature import Signature
from inference.schema.synthetic_inputs import ROUNDING, make_inputs, same
from inference.wording import quote

PROBE_ROWS = (1, 3, 2)


def why_unbatchable(
    model: onnx.ModelProto, spec: ModelSpec, signature: Signature, runner: Runner, size: int
) -> str:
    """Returns why this model must be served unmerged after all, or "" if nothing says so."""
    if model.functions and spec.options.extensions:
        return "an extension's operator may replace one of its functions"
    return _in_signature(signature) or _in_answers(signature, runner, size)


def _in_signature(signature: Signature) -> str:
    """An option such as `free_dimension_overrides` can fix an axis that the file leaves dynamic."""
    for port in (*signature.inputs.values(), *signature.outputs.values()):
        if port.required and port.container == "tensor" and port.shape and not port.has_batch_axis:
            return f"{quote(port.name)} ({port.describe()}) has no dynamic first axis to merge on"
    return ""


def _in_answers(signature: Signature, runner: Runner, size: int) -> str:
    requests = [make_inputs(signature, rows, size, seed) for seed, rows in enumerate(PROBE_ROWS)]
    alone = [runner.run(request, signature.output_names) for request in requests]
    merged = split(runner.run(join(requests), signature.output_names), PROBE_ROWS)
    if merged is None or not same(alone, merged, ROUNDING):
        return "on made-up inputs, merged requests got other answers than they did alone"
    return ""
