"""The timings of a sampled call, in nanoseconds on time.perf_counter's clock.

Of an error they keep only its status and its type, as a message may quote the caller.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter_ns

from inference.catalogue.served_version import ServedVersion
from inference.errors import ServerError

# A large file takes thousands of runs, whose spans would push other calls' out of the queue.
MOST_SPANS = 256

type Attributes = dict[str, str | int]


@dataclass(slots=True, eq=False)
class Span:
    """Several threads may add to one at once, as a pipeline's steps do."""

    name: str
    start: int
    end: int = 0
    attributes: Attributes = field(default_factory=dict)
    parent: Span | None = None
    is_failed: bool = False
    spans: list[Span] = field(default_factory=list)  # the call's others, each after its parent

    def add(self, name: str, start: int, end: int, attributes: Attributes | None = None) -> Span:
        span = Span(name, start, end, attributes or {}, self, False, self.spans)
        if len(self.spans) < MOST_SPANS:
            self.spans.append(span)
        return span

    def add_run(self, start: int, end: int, batch: int) -> None:
        """Only the request that leads a merged run is told its size."""
        self.add("run", start, end, {"ortsite.batch_size": batch} if batch else None)

    @contextmanager
    def step(self, number: int, served: ServedVersion) -> Iterator[Span]:
        span = self.add(f"step {served.model}", perf_counter_ns(), 0, {"ortsite.step": number})
        span.describe(served)
        try:
            yield span
        except ServerError as error:
            span.note(error)
            raise
        finally:
            span.end = perf_counter_ns()

    def describe(self, served: ServedVersion) -> None:
        self.attributes["ortsite.model"] = served.model
        self.attributes["ortsite.version"] = served.label

    def note(self, error: ServerError) -> None:
        """By OpenTelemetry's conventions, a caller's mistake is no error of a server's span."""
        self.attributes["ortsite.status"] = error.status
        self.attributes["error.type"] = error.error_type
        self.is_failed = error.status >= 500


class Trace(Span):
    """The span of a whole call. A front end begins it, and the data plane ends it."""

    __slots__ = ("_decoding_from", "_send", "_was_queued", "traceparent", "tracestate")

    def __init__(
        self,
        attributes: Attributes,
        traceparent: str | None,
        tracestate: str | None,
        send: Callable[[Trace], None],
    ) -> None:
        super().__init__("infer", perf_counter_ns(), 0, attributes)
        self.traceparent, self.tracestate, self._send = traceparent, tracestate, send
        self._decoding_from, self._was_queued = 0, False

    def decoded(self, start: int, is_queued: bool) -> None:
        """Decoding lasts until the first run, and so includes tokenising."""
        self._decoding_from, self._was_queued = max(start, self.start), is_queued

    def answered(self, served: ServedVersion, ran: int, end: int, rows: int) -> None:
        self.attributes["ortsite.status"] = 200
        self.attributes["ortsite.rows"] = rows
        self._finish(served, end, ran)

    def failed(self, served: ServedVersion | None, error: ServerError) -> None:
        self.note(error)
        self._finish(served, perf_counter_ns(), None)

    def _finish(self, served: ServedVersion | None, end: int, ran: int | None) -> None:
        """The name that a caller asks for is its own text, so only a served one is recorded."""
        self.end, spans = end, self.spans
        if served:
            self.name = f"infer {served.model}"
            self.describe(served)
        if len(spans) >= MOST_SPANS:
            self.attributes["ortsite.spans_cut"] = True
        if began := self._decoding_from:
            until = spans[0].start if spans else ran or end
            if self._was_queued:
                spans.append(Span("receive", self.start, began, parent=self))
            spans.append(Span("decode", began, until, parent=self))
        if ran:
            spans.append(Span("encode", ran, end, parent=self))
        self._send(self)
        spans.clear()  # They refer to each other, and would wait for a collection.
