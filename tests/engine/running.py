"""Calls an engine as the data plane does."""

import time

from inference.engine.ticket import Ticket


def infer(engine, spec, names=("y",), seconds=60, **tensors):
    return engine.infer(spec, tensors, list(names), Ticket(time.monotonic() + seconds))
