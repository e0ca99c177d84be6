"""An OTLP/HTTP receiver on loopback, which reads its requests with OpenTelemetry's own schema."""

import gzip
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

PROTOBUF = "application/x-protobuf"


class Collector(ThreadingHTTPServer):
    """While `is_answering` is cleared, it takes requests and leaves them waiting."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: list[tuple[Message, bytes]] = []
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "no_proxy": "127.0.0.1",
        }

    def batches(self) -> list[ResourceSpans]:
        parsed = [ExportTraceServiceRequest.FromString(body) for _, body in self.requests]
        return [batch for each in parsed for batch in each.resource_spans]

    def spans(self) -> list[Span]:
        scopes = (scope for batch in self.batches() for scope in batch.scope_spans)
        return [span for scope in scopes for span in scope.spans]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Collector

    def handle(self) -> None:
        with suppress(ConnectionError):  # The sender has stopped.
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (self.path, self.headers["Content-Type"]) != ("/v1/traces", PROTOBUF):
            self.send_error(400)
            return
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.requests.append((self.headers, body))
        self.server.is_answering.wait()
        self.send_response(200)
        self.send_header("Content-Type", PROTOBUF)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def collecting() -> Iterator[Collector]:
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.is_answering.set()
            collector.shutdown()
