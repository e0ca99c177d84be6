"""A real server's spans, as an OTLP receiver on loopback gets them."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from benchmarks.collector import collecting
from benchmarks.load import as_bytes
from benchmarks.servers import clean_environment, ortsite
from tests.e2e.workers.test_groups import CALLERS, Callers, rows
from tests.support import models, pipelines
from tests.support.clients import Api, eventually, ok, refused
from tests.support.grpc_clients import Code, Grpc, failing, infer_request
from tests.support.tracing import attributes, children, outline, traceparent

QUEUED = "receive, decode, queue, run, encode"
INLINE = "decode, run, encode"


@pytest.fixture(scope="module")
def server(tmp_path_factory, new_database):
    """It traces only the calls whose callers ask for that."""
    variables = {
        "OTEL_TRACES_SAMPLER": "parentbased_always_off",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
        "OTEL_SERVICE_NAME": "scoring",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=staging",
    }
    flags = "--processes", "1", "--grpc-port", "0", "--request-timeout", "3600"
    with ExitStack() as stack:
        collector = stack.enter_context(collecting())
        environment = new_database() | variables | collector.variables
        data = tmp_path_factory.mktemp("tracing") / "data"
        running = stack.enter_context(ortsite(data, *flags, environment=environment))
        running.collector = collector
        running.api = stack.enter_context(Api(running.url, running.key))
        yield running
        assert "Traceback" not in running.log.read_text()


def post(server, name, body, parent, **headers):
    headers = {"traceparent": parent, **headers}
    return server.api.post(f"/api/sessions/{name}/1", json=body, headers=headers)


def received(server, parent, count=1):
    """Waits for a whole trace. Gives the spans right under the caller's, and then all spans."""
    _, trace_id, span_id, _ = map(bytes.fromhex, parent.split("-"))

    def under(span_id):
        return children(server.collector.spans(), span_id)

    eventually(lambda: len(under(span_id)) >= count)
    # Spans are sent in order, so once a later call's has come, so have all of these.
    later = traceparent()
    post(server, "absent", {}, later)
    eventually(lambda: under(bytes.fromhex(later.split("-")[2])))
    roots = under(span_id)
    assert [(root.trace_id, root.kind) for root in roots] == [
        (trace_id, Span.SPAN_KIND_SERVER)
    ] * count
    return roots, server.collector.spans()


def stages(server, parent):
    (root,), spans = received(server, parent)
    return outline(spans, root)


def until_inline(server, call):
    """On a busy machine, not every answer counts as quick."""

    def is_inline():
        for _ in range(20):
            call(traceparent("00"))
        call(parent := traceparent())
        return stages(server, parent) == INLINE

    eventually(is_inline, 60)


def test_a_call_over_http_joins_its_caller_s_trace(server):
    name, parent, before = server.api.serve(models.times(2)), traceparent(), time.time_ns()
    headers = {"tracestate": "a=1,b=2", "X-Request-Id": "order-7"}
    assert ok(post(server, name, {"x": [1, 2]}, parent, **headers)) == {"y": [2, 4]}
    (root,), spans = received(server, parent)
    assert (root.name, root.trace_state) == (f"infer {name}", "a=1,b=2")
    assert outline(spans, root) == QUEUED
    assert before < root.start_time_unix_nano < root.end_time_unix_nano < time.time_ns()
    assert attributes(root) == {
        "ortsite.protocol": "http",
        "ortsite.request_id": "order-7",
        "ortsite.model": name,
        "ortsite.version": "1",
        "ortsite.status": 200,
        "ortsite.rows": 2,
    }
    until_inline(server, lambda parent: ok(post(server, name, {"x": [1, 2]}, parent)))


def test_the_standard_variables_apply(server):
    post(server, "absent", {}, parent := traceparent())
    received(server, parent)
    assert server.collector.requests[-1][0]["x-tenant"] == "blue"
    resource = attributes(server.collector.batches()[-1].resource)
    assert resource["service.name"] == "scoring"
    assert resource["deployment.environment.name"] == "staging"


def test_a_call_over_grpc_and_each_request_of_a_stream_join_it_too(server):
    name, inputs = server.api.serve(models.times(2)), {"x": np.float32([1])}
    with Grpc(server.port("grpc"), server.key) as grpc:

        def call(parent, given=grpc.metadata):
            grpc.infer(name, inputs, metadata=[*given, ("traceparent", parent)])

        call(parent := traceparent())
        assert stages(server, parent) == QUEUED
        until_inline(server, call)

        with failing(Code.UNAUTHENTICATED):
            call(parent := traceparent(), [])
        assert attributes(received(server, parent)[0][0])["ortsite.status"] == 401

        requests = [infer_request(name, inputs, model_version="1")] * 3
        metadata = [*grpc.metadata, ("traceparent", parent := traceparent())]
        assert len(list(grpc.stub.ModelStreamInfer(iter(requests), metadata=metadata))) == 3
        roots, _ = received(server, parent, 3)
        assert {attributes(root)["ortsite.protocol"] for root in roots} == {"grpc"}


class TracingCallers(Callers):
    """Each request has a trace of its own, and every other one is sampled."""

    def message(self, request, at):
        self.parents[at] = traceparent(f"0{at % 2}")
        headers = {"X-Request-Id": f"r{at}", "traceparent": self.parents[at]}
        return as_bytes(request, {"Authorization": f"Bearer {self.key}", **headers})


def test_requests_of_different_traces_are_still_a_group_and_each_joins_its_own(server):
    name = server.api.serve(models.two_outputs())
    with ExitStack() as stack:
        callers = TracingCallers(server, stack)
        callers.parents = {}
        callers.until_grouped(name, rows("json", name))
    for at in range(1, CALLERS, 2):
        (root,), spans = received(server, callers.parents[at])
        assert (outline(spans, root), attributes(root)["ortsite.request_id"]) == (INLINE, f"r{at}")
        assert attributes(children(spans, root.span_id)[1]) == {"ortsite.batch_size": CALLERS}
    traced = {span.trace_id.hex() for span in spans}
    assert not traced & {callers.parents[at].split("-")[1] for at in range(0, CALLERS, 2)}


def test_each_step_of_a_pipeline_has_a_span_with_its_own_runs_or_steps(server):
    api, parent = server.api, traceparent()
    slow, join = api.serve(pipelines.unsteady(3)), api.serve(pipelines.subtracting())
    inner = pipelines.made(api, pipelines.chain(slow, slow))
    name = pipelines.made(api, pipelines.diamond(inner, slow, join))
    assert ok(post(server, name, {"x": [1]}, parent)) == {"y": [6]}
    alone = f"step {slow}(queue, run)"
    nested = f"step {inner}({alone}, {alone})"
    assert stages(server, parent) in [
        f"receive, decode, {first}, {second}, step {join}(queue, run), encode"
        for first, second in ((alone, nested), (nested, alone))
    ]


def test_no_span_and_no_log_has_a_caller_s_values_or_key(server):
    nodes = [models.node("Gather", "table at", "y")]
    inputs = [models.tensor("at", element=models.INT64)]
    lookup = models.build(nodes, inputs, [models.tensor("y")], table=np.float32([1, 2]))
    name = server.api.serve(lookup)
    definition = {"model": name, "version": "1", "inputs": {"at": "at"}, "outputs": {"y": "y"}}
    pipeline = pipelines.made(server.api, pipelines.definition(definition, inputs="at"))
    for model, body, status, quoted in [
        (name, {"at": ["PRIVATE"]}, 400, "PRIVATE"),
        (name, {"at": [918273645546]}, 400, "918273645546"),
        (pipeline, {"at": [918273645546]}, 400, "918273645546"),
        ("PRIVATE", {}, 404, "PRIVATE"),
    ]:
        parent = traceparent()
        refused(post(server, model, body, parent, tracestate="PRIVATE"), status, quoted)
        (root,), _ = received(server, parent)
        assert (attributes(root)["ortsite.status"], root.status) == (status, Status())
    refused(post(server, name, {}, parent := traceparent(), Authorization="Bearer PRIVATE"), 401)
    received(server, parent)
    sent = b"".join(body for _, body in server.collector.requests)
    for secret in ("PRIVATE", "918273645546", server.key[:12]):
        assert secret.encode() not in sent
    assert "PRIVATE" not in server.log.read_text()


def test_a_collector_that_never_answers_holds_up_no_call_and_no_reload(server):
    """Here the exporter and gunicorn would each wait for an hour."""
    name, collector = server.api.serve(models.times(2)), server.collector
    (old,), count = server.workers(), len(collector.requests)
    collector.is_answering.clear()
    try:
        post(server, name, {"x": [1]}, traceparent())
        eventually(lambda: len(collector.requests) > count)
        for at in range(50):
            assert ok(post(server, name, {"x": [at]}, traceparent())) == {"y": [2 * at]}
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: old not in server.workers(), 25)  # The SDK alone would wait for 30.
        assert ok(server.api.fresh().run(name, {"x": [1]})) == {"y": [2]}
    finally:
        collector.is_answering.set()


def test_with_no_parent_a_call_begins_a_trace_and_a_stop_sends_what_is_left(start):
    with collecting() as collector:
        variables = collector.variables | {"OTEL_BSP_SCHEDULE_DELAY": "3600000"}
        server = start("--processes", "1", environment=variables)
        refused(server.api.run("absent", {}), 404)
        refused(post(server, "absent", {}, "not a traceparent"), 404)
        server.process.terminate()
        assert server.process.wait(60) == 0
        spans = collector.spans()
    assert [(span.name, span.parent_span_id) for span in spans] == [("infer", b"")] * 2
    assert spans[0].trace_id != spans[1].trace_id
    assert attributes(collector.batches()[0].resource)["service.name"] == "ortsite"


@pytest.mark.long
def test_an_absent_collector_harms_no_call_and_no_stop(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "OTEL_BSP_MAX_QUEUE_SIZE": "10",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "5",
            "no_proxy": "127.0.0.1",
        }
        server = start("--processes", "1", environment=variables)
        name = server.api.serve(models.times(2))
        for at in range(500):
            assert ok(server.api.run(name, {"x": [at]})) == {"y": [2 * at]}
        server.process.terminate()
        assert server.process.wait(25) == 0
    log = server.log.read_text()
    assert 0 < log.count("Queue full") < 20
    assert "Traceback" not in log


def test_while_it_is_off_nothing_of_opentelemetry_is_imported(tmp_path):
    script = (
        "import sys, ortsite.wsgi, ortsite.worker.http, ortsite.worker.grpc.connection\n"
        "from inference.monitoring.tracing.tracer import start_tracer\n"
        "sys.exit(bool(start_tracer()) or 'opentelemetry' in sys.modules)"
    )
    variables = clean_environment({"ONNX_SERVER_DATA_DIR": str(tmp_path)})
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)
