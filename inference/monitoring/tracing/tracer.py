"""Begins the traces of one worker."""

import logging
import os
from collections.abc import Callable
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
    """It is safe from any thread.

    A front end asks `takes` before it calls `begin`, so other calls pay for no more.
    """

    def __init__(self, sampler: Sampler, destination: Destination, reads_parents: bool) -> None:
        self._send, self.close = destination.send, destination.close
        self._reads_parents = reads_parents
        self.takes: Callable[[str | None], bool] = (
            sampler.takes if reads_parents else lambda traceparent: sampler.takes(None)
        )

    def begin(
        self, protocol: str, request_id: str, traceparent: str | None, tracestate: str | None
    ) -> Trace:
        attributes: Attributes = {"ortsite.protocol": protocol, "ortsite.request_id": request_id}
        parent = traceparent if self._reads_parents else None
        return Trace(attributes, parent, tracestate, self._send)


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
