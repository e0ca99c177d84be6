"""Hands finished traces to OpenTelemetry's SDK, whose thread sends them over OTLP/HTTP.

It makes finished spans directly. The SDK's tracer takes ten times as long to make the same ones.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags, TraceState

from inference import VERSION
from inference.monitoring.tracing.sampler import ids_in
from inference.monitoring.tracing.spans import Attributes, Span, Trace
from inference.system.pacing import paced

CLOSING_SECONDS = 2
SAMPLED = TraceFlags(TraceFlags.SAMPLED)
STATUSES = {False: Status(StatusCode.UNSET), True: Status(StatusCode.ERROR)}

# It warns of each malformed header, and quotes it, so any stranger could write to the log.
logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header for the collector that it cannot read, and that is often a secret."""
    record.msg, record.args = "Tracing leaves out a header for the collector: write name=value", ()
    return True


logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)


class OtlpDestination:
    """Owns a bounded queue of spans, which drops the oldest when the collector falls behind."""

    def __init__(self) -> None:
        ours: Attributes = {
            "service.name": "ortsite",
            "service.version": VERSION,
            "host.name": socket.gethostname(),
            "process.pid": os.getpid(),
        }
        # Resource.create would put ours over the operator's.
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._resource = _OneResource(resource.attributes, resource.schema_url)
        self._scope = _OneScope("ortsite", VERSION)
        self._ids = RandomIdGenerator()
        self._processor = BatchSpanProcessor(_PacedExporter())

    def send(self, trace: Trace) -> None:
        ids, caller = self._ids, _caller_of(trace)
        trace_id = caller.trace_id if caller else ids.generate_trace_id()
        state = caller.trace_state if caller else None
        to_epoch = time.time_ns() - time.perf_counter_ns()
        contexts: dict[Span | None, SpanContext | None] = {None: caller}
        for span in (trace, *trace.spans):
            contexts[span] = SpanContext(trace_id, ids.generate_span_id(), False, SAMPLED, state)
            finished = _FinishedSpan(
                span.name,
                contexts[span],
                contexts[span.parent],
                self._resource,
                span.attributes,
                kind=SpanKind.SERVER if span is trace else SpanKind.INTERNAL,
                status=STATUSES[span.is_failed],
                start_time=span.start + to_epoch,
                end_time=(span.end or trace.end) + to_epoch,  # A step may outlast the deadline.
                instrumentation_scope=self._scope,
            )
            self._processor.on_end(finished)

    def close(self) -> None:
        """The SDK would wait half a minute for a collector that does not answer."""
        closing = threading.Thread(target=self._processor.shutdown, daemon=True)
        closing.start()
        closing.join(CLOSING_SECONDS)


def _caller_of(trace: Trace) -> SpanContext | None:
    """The SDK's propagator would take longer over this than the rest of `send` does."""
    if not (ids := ids_in(trace.traceparent)):
        return None
    state = TraceState.from_header([trace.tracestate]) if trace.tracestate else None
    return SpanContext(*ids, True, SAMPLED, state)


class _FinishedSpan(ReadableSpan):
    """The encoder asks each span for these, and the SDK's would work them out each time."""

    events = links = ()
    dropped_attributes = dropped_events = dropped_links = 0


class _OneResource(Resource):
    """The encoder hashes each span's resource, for which the SDK's writes itself out as JSON."""

    __hash__ = object.__hash__


class _OneScope(InstrumentationScope):
    __hash__ = object.__hash__


class _PacedSpans(list[ReadableSpan]):
    def __iter__(self) -> Iterator[ReadableSpan]:
        return paced(super().__iter__())


class _PacedExporter(OTLPSpanExporter):
    """Encoding a batch at one go would keep the GIL from the worker's loop for milliseconds."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export(_PacedSpans(spans))
