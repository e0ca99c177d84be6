"""Runs models in bare ONNX Runtime, to see whether what the proof says of them is true."""

from pathlib import Path

import numpy as np
import onnx

from inference.engine.batching.proof import why_unproved
from inference.engine.merging import join, split
from inference.engine.onnx.runtime import open_session, run_options
from inference.schema.options import Options
from inference.schema.synthetic_inputs import same


def reason(model):
    if isinstance(model, bytes):
        model = onnx.load_from_string(model)
    return why_unproved(model, Path())


def load(model, optimisation="all"):
    """Returns a function from a request to the model's outputs."""
    content = model if isinstance(model, bytes) else model.SerializeToString()
    options = {"graph_optimization_level": optimisation, "log_severity_level": 4}
    session = open_session(content, Options(session_options=options), None, 1)
    return lambda request: session.run(None, request, run_options())


def row_counts(requests):
    return [len(next(iter(request.values()))) for request in requests]


def gives_solo_answers(run, requests):
    merged = split(run(join(requests)), row_counts(requests))
    return merged is not None and same([run(request) for request in requests], merged, 1e-3)


def keeps_nan_to_itself(run, requests):
    """Whether others' answers survive a NaN in the first request, which even a 0 weight spreads."""
    spoiled = {
        name: np.full_like(value, np.nan) if value.dtype.kind == "f" else value
        for name, value in requests[0].items()
    }
    before = split(run(join(requests)), row_counts(requests))
    try:
        after = split(run(join([spoiled, *requests[1:]])), row_counts(requests))
    except Exception:
        return True  # The server then runs each request alone.
    return same(before[1:], after[1:], 1e-3)
