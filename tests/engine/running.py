"""Calls an engine as the data plane does."""

import time


def infer(engine, spec, names=("y",), seconds=60, **tensors):
    return engine.infer(spec, tensors, list(names), time.monotonic() + seconds)
