"""A caller's SDK and a real server both send to MLflow's OTLP receiver, which shows one trace."""

import httpx
import numpy as np
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import inject
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from benchmarks.mlflow_server import tracking_server
from tests.support import models, needs, pipelines
from tests.support.clients import eventually, ok
from tests.support.grpc_clients import Grpc

pytestmark = pytest.mark.real

EXPERIMENT = "x-mlflow-experiment-id"


def tree(spans, parent_id=None):
    own = (span for span in spans if span.get("parent_span_id") == parent_id)
    ordered = sorted(own, key=lambda span: int(span["start_time_unix_nano"]))
    return [(span["name"], tree(spans, span["span_id"])) for span in ordered]


def leaves(*names):
    return [(name, []) for name in names]


def test_calls_over_http_and_grpc_appear_in_their_caller_s_trace(start, tmp_path):
    needs.mlflow()
    with tracking_server(tmp_path) as url:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"{EXPERIMENT}=0",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "no_proxy": "127.0.0.1",
        }
        server = start("--grpc-port", "0", environment=variables)
        alone, step = (server.api.serve(models.times(factor)) for factor in (2, 3))
        pipeline = pipelines.made(server.api, pipelines.chain(step, step))

        caller, headers = TracerProvider(shutdown_on_exit=False), {}
        exporter = OTLPSpanExporter(f"{url}/v1/traces", headers={EXPERIMENT: "0"}, timeout=60)
        caller.add_span_processor(SimpleSpanProcessor(exporter))
        with (
            caller.get_tracer("shop").start_as_current_span("checkout") as checkout,
            Grpc(server.port("grpc"), server.key) as grpc,
        ):
            inject(headers)
            reply = server.api.post(f"/api/sessions/{pipeline}/1", json={"x": [1]}, headers=headers)
            assert ok(reply) == {"y": [9]}
            grpc.infer(alone, {"x": np.float32([1])}, metadata=[*grpc.metadata, *headers.items()])

        def stored():
            asked = {"trace_id": f"tr-{checkout.context.trace_id:032x}", "allow_partial": "true"}
            reply = httpx.get(f"{url}/api/3.0/mlflow/traces/get", params=asked, timeout=60)
            return ok(reply)["trace"]["spans"]

        eventually(lambda: len(stored()) >= 17, 60)
        shown = tree(stored())

    before, run, after = leaves("receive", "decode"), leaves("queue", "run"), leaves("encode")
    calls = [
        (f"infer {pipeline}", [*before, *[(f"step {step}", run)] * 2, *after]),
        (f"infer {alone}", [*before, *run, *after]),
    ]
    assert shown == [("checkout", calls)]
