"""Begins the traces of one worker."""

import logging
import os
from typing import Protocol

from inference.monitoring.tracing import variables
from inference.monitoring.tracing.sampler import Sampler
from inference.monitoring.tracing.spans import Attributes, Trace

logger = logging.getLogger(__name__)


class Destination(Protocol):
    def send(self, trace: Trace) -> None:
        """Any thread may call it, the loop's too, so it never waits."""

    def close(self) -> None:
        """Sends what is left, if that takes no more than a moment."""


class Tracer:
    """It is safe from any thread."""

    def __init__(self, sampler: Sampler, destination: Destination, reads_parents: bool) -> None:
        self._takes, self._send, self.close = sampler.takes, destination.send, destination.close
        self._reads_parents = reads_parents

    def begin(
        self, protocol: str, request_id: str, traceparent: str | None, tracestate: str | None
    ) -> Trace | None:
        """Returns None for a call that is not sampled."""
        if not self._reads_parents:
            traceparent = None
        if not self._takes(traceparent):
            return None
        attributes: Attributes = {"ortsite.protocol": protocol, "ortsite.request_id": request_id}
        return Trace(attributes, traceparent, tracestate, self._send)


def start_tracer() -> Tracer | None:
    """A bad variable only leaves tracing off, as a platform may set them for all its programs."""
    given = os.environ
    if not variables.is_wanted(given):
        return None
    from inference.monitoring.tracing.export import OtlpDestination

    try:
        variables.check_export(given)
        sampler = variables.sampler_from(given)
        destination = OtlpDestination()
    except (ValueError, RuntimeError) as error:  # The SDK raises either for a variable of its own.
        logger.error("Tracing is off. %s", error)
        return None
    if ignored := variables.ignored(given):
        logger.warning("Tracing ignores %s", ", ".join(ignored))
    return Tracer(sampler, destination, variables.reads_parents(given))
