"""The rules of a gRPC connection, frame by frame and with a clock that the tests move."""

import gzip
import random
import socket
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from unittest import mock

import hpack
import numpy as np
import pytest
from google.protobuf.wrappers_pb2 import Int32Value

from inference.api.grpc import health, metadata, status
from inference.api.grpc.methods import METHODS
from inference.errors import BadRequest, TimedOut
from inference.lifecycle.startup import current_worker
from inference.schema.triton.messages import SERVICE
from inference.system.memory import Holding
from ortsite.worker.grpc import connection, streams
from ortsite.worker.grpc.http2 import STREAM_WINDOW, Decoder
from ortsite.worker.link import CLOSED
from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.grpc_clients import Code, infer_request, messages, outputs_of
from tests.support.grpc_frames import Client, Loop, framed

STREAM, WATCH = "ModelStreamInfer", "/grpc.health.v1.Health/Watch"


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.times(2))


@pytest.fixture(scope="module")
def slow(api):
    """Its cost depends on its values, so it always gets a thread."""
    return api.serve(models.looping())


@pytest.fixture
def connect(site):
    with ExitStack() as stack:
        yield lambda loop: stack.enter_context(closing(Client(loop, site.key)))


@pytest.fixture
def client(connect):
    client = connect(Loop())
    yield client
    client.server.close()
    client.finish()
    assert client.loop.account.held == 0


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on, and does what the worker's sweep would."""
    clock = SimpleNamespace(now=time.monotonic())
    clock.monotonic = lambda: clock.now
    for module in (connection, streams, metadata, health):
        monkeypatch.setattr(module, "time", clock)

    def wait(client, seconds):
        clock.now += seconds
        if client.server.deadline < clock.now:
            client.server.on_deadline()
        client.exchange()
        return clock.now

    return wait


def ones(name, count=1, **fields):
    return framed(infer_request(name, {"x": np.ones(count, np.float32)}, **fields))


def steps(slow, count=1, **fields):
    return framed(infer_request(slow, {"steps": np.array(count)}, **fields))


def streamed(call):
    return call.replies(messages.ModelStreamInferResponse)


def new_key(api, **fields):
    return ok(api.post("/api/keys", json={"name": new_name(), **fields}), 201)


def test_every_method_of_the_service_is_known_and_only_health_needs_no_key(client):
    for method in SERVICE.methods:
        call = client.call(method.name, framed(b""), key=None)
        is_open = method.name in ("ServerLive", "ServerReady")
        assert call.code == (Code.OK if is_open else Code.UNAUTHENTICATED), method.name
    assert len(METHODS) == len(SERVICE.methods) + 2
    assert not client.loop.jobs


def test_a_stranger_is_refused_at_the_head_and_its_bytes_are_not_kept(client, name):
    call = client.call("ModelInfer", ones(name, 2**20), key="wrong")
    assert (call.code, call.reset) == (Code.UNAUTHENTICATED, 0)
    assert len(call.unsent) > 2**22 - 2 * STREAM_WINDOW
    assert (client.loop.account.held, client.loop.jobs) == (0, [])
    assert client.answered("ModelInfer", ones(name)).code == Code.OK


@pytest.mark.parametrize(
    ("data", "headers", "code", "words"),
    [
        (b"", {}, Code.INVALID_ARGUMENT, "before a whole message"),
        (framed(b"abc")[:-1], {}, Code.INVALID_ARGUMENT, "before a whole message"),
        (framed(b"") * 2, {}, Code.INVALID_ARGUMENT, "takes one message"),
        (framed(b"\xff"), {}, Code.INVALID_ARGUMENT, "not a valid ModelInferRequest"),
        (framed(b""), {}, Code.INVALID_ARGUMENT, "needs a model_name"),
        (framed(b"", 1), {}, Code.INVALID_ARGUMENT, "must begin with the byte 0"),
        (framed(b"x", 1), {"grpc_encoding": "gzip"}, Code.INVALID_ARGUMENT, "gzip"),
        (framed(b""), {"grpc_encoding": "snappy"}, Code.UNIMPLEMENTED, "gzip or deflate"),
        (framed(b""), {"grpc_timeout": "soon"}, Code.INVALID_ARGUMENT, "grpc-timeout"),
        (framed(b""), {"content_type": "text/plain"}, Code.UNIMPLEMENTED, "application/grpc"),
        (b"\0\2\0\0\1", {}, Code.RESOURCE_EXHAUSTED, "--request-payload-limit"),
    ],
)
def test_a_malformed_call_is_told_why(client, data, headers, code, words):
    call = client.answered("ModelInfer", data, **headers)
    assert call.code == code
    assert words in call.details


def test_a_message_may_not_inflate_past_the_limit(client):
    packed = framed(gzip.compress(bytes(2**25 + 1), 1), 1)
    call = client.answered("ModelInfer", packed, grpc_encoding="gzip")
    assert (call.code, "inflates past" in call.details) == (Code.RESOURCE_EXHAUSTED, True)
    probe = client.call("ServerLive", framed(gzip.compress(bytes(2000)), 1), grpc_encoding="gzip")
    assert probe.code == Code.RESOURCE_EXHAUSTED


def test_a_long_error_is_cut_to_what_clients_take():
    text = dict(status.trailers(BadRequest("\N{SNOWMAN}%\n" * 2000)))[b"grpc-message"]
    assert (text[:15], text[-3:], len(text) < 3100) == (b"%E2%98%83%25%0A", b"...", True)


def test_a_stalled_message_has_no_thread_and_is_given_up_unless_it_moves(wait, client, name):
    data = ones(name, 2**20)
    stalled, moving = (client.call("ModelInfer", data[:100_000], ends=False) for _ in range(2))
    assert 200_000 < client.loop.account.held < 250_000
    wait(client, 20)
    client.send(moving, data[100_000:200_000])
    wait(client, 20)
    assert (stalled.code, moving.code, client.loop.jobs) == (Code.INVALID_ARGUMENT, None, [])
    client.send(moving, data[200_000:], ends=True)
    client.finish()
    (reply,) = moving.replies(messages.ModelInferResponse)
    assert (outputs_of(reply)["y"] == 2).all()


def test_an_unread_reply_is_counted_and_then_dropped(wait, client, name):
    client.is_reading = False
    call = client.answered("ModelInfer", ones(name, 2**20))
    assert client.loop.account.held > 2**22
    wait(client, 31)
    assert (call.code, call.reset, client.loop.account.held) == (None, 8, 0)


def test_a_small_reply_does_not_wait_for_all_of_a_large_one(client, name):
    client.is_reading = False
    large, small = (client.answered("ModelInfer", ones(name, count)) for count in (2**20, 1))
    client.http2.increment_flow_control_window(2**30, large.number)
    client.exchange()
    client.http2.increment_flow_control_window(1000)
    client.exchange()
    assert (large.code, small.code) == (None, Code.OK)


def test_a_connection_outlives_a_full_share(connect, slow):
    client = connect(Loop(memory=2**20))
    running = client.call("ModelInfer", steps(slow))
    idle = [client.call(STREAM, ends=False) for _ in range(65)]
    assert [each.code for each in idle[-2:]] == [None, Code.UNAVAILABLE]
    for part in (bytes.fromhex("004000f00000000000") + bytes(10_000), bytes(6384)):
        client.unsent += part
        client.exchange()
    client.finish()
    assert running.code == Code.OK


def test_an_idle_stream_has_no_thread_and_stays_open(wait, client, name):
    call = client.call(STREAM, ends=False)
    wait(client, 10**5)
    assert (client.loop.jobs, client.loop.account.held) == ([], streams.STREAM_BYTES)
    client.send(call, ones(name), ends=True)
    client.finish()
    assert (call.code, len(streamed(call))) == (Code.OK, 1)
    wait(client, 3701)
    assert (client.is_dismissed, client.has_ended) == (True, True)


def test_strangers_make_way_for_each_other_and_leave_room_for_a_key(connect, name):
    client = connect(Loop(memory=2**20))
    idle = [client.call("ServerLive", ends=False, key=None) for _ in range(100)]
    assert [each.code for each in idle] == [Code.UNAVAILABLE] * 36 + [None] * 64
    assert client.answered("ModelInfer", ones(name, 20_000)).code == Code.OK


def test_a_key_s_unfinished_messages_stop_at_its_share_of_the_memory(connect, site, name):
    client = connect(Loop(memory=2**22))
    calls = [client.call("ModelInfer", ones(name, 200_000)[:-1], ends=False) for _ in range(4)]
    assert [each.code for each in calls] == [None, None, Code.UNAVAILABLE, Code.UNAVAILABLE]
    assert "--request-memory-limit" in calls[-1].details
    other = site.new_key("infer")
    assert client.answered("ModelInfer", ones(name, 50_000), key=other).code == Code.OK


def test_a_caller_with_no_thread_left_is_told_to_retry(client, slow):
    client.loop.threads = 0
    call = client.call("ModelInfer", steps(slow))
    assert (call.code, call.headers["grpc-retry-pushback-ms"]) == (Code.UNAVAILABLE, "1000")


def test_a_stream_runs_requests_at_once_and_replies_in_order(client, slow):
    sent = [steps(slow, id="0"), ones("absent", id="1"), steps(slow, id="2")]
    call = client.call(STREAM, b"".join(sent))
    client.loop.run_job(1)
    client.exchange()
    assert not call.received
    client.finish()
    replies = streamed(call)
    assert [each.infer_response.id for each in replies] == ["0", "1", "2"]
    assert ["unknown model" in each.error_message for each in replies] == [False, True, False]
    assert replies[0].infer_response.parameters["triton_final_response"].bool_param
    assert call.code == Code.OK

    strict = client.answered(STREAM, b"".join(sent), triton_grpc_error="true")
    assert (strict.code, len(streamed(strict))) == (Code.NOT_FOUND, 1)


def test_a_stream_that_is_far_ahead_is_made_to_wait(client, slow):
    call = client.call(STREAM, steps(slow, id="-" * 20_000) * 200)
    assert len(client.loop.jobs) == streams.MOST_UNDER_WAY
    assert len(call.unsent) > 200 * 20_000 - streams.MOST_UNDER_WAY * 20_100 - STREAM_WINDOW
    client.finish()
    assert (call.code, len(streamed(call))) == (Code.OK, 200)


def test_messages_may_be_cut_anywhere(client, name):
    chance, counts = random.Random(0), [0, 1, 16_370, 16_384, 3, 70_000, 1_100_000, 2]
    rest, call = b"".join(ones(name, count) for count in counts), client.call(STREAM, ends=False)
    while rest:
        size = chance.choice([1, 3, 5, 1000, 65_536, 300_000])
        client.send(call, rest[:size], ends=len(rest) <= size)
        rest = rest[size:]
    client.finish()
    assert [outputs_of(each.infer_response)["y"].sum() / 2 for each in streamed(call)] == counts


def test_a_stream_ends_when_its_key_is_revoked_and_counts_each_request(api, client, name):
    made = new_key(api, requests_per_minute=2)
    call = client.answered(STREAM, ones(name) * 3, ends=False, key=made["key"])
    assert ["a minute" in each.error_message for each in streamed(call)] == [False, False, True]
    limited = client.call("ModelInfer", ends=False, key=made["key"])
    assert (limited.code, "retry-after" in limited.headers) == (Code.RESOURCE_EXHAUSTED, True)
    api.delete(f"/api/keys/{made['prefix']}").raise_for_status()
    assert client.send(call, ones(name)).code == Code.UNAUTHENTICATED


def test_a_call_that_is_cancelled_or_overdue_is_not_run(api, wait, client, slow):
    def runs():
        return ok(api.get(f"/api/sessions/{slow}/1"))["execution_count"]

    before, cancelled = runs(), client.call("ModelInfer", steps(slow))
    client.http2.reset_stream(cancelled.number)
    overdue = client.call("ModelInfer", steps(slow), grpc_timeout="2S")
    wait(client, 3)
    assert overdue.code == Code.DEADLINE_EXCEEDED
    client.finish()
    assert runs() == before


def test_a_deadline_reaches_the_engine(wait, client, slow):
    engine = current_worker().engine
    with mock.patch.object(engine, "infer", wraps=engine.infer) as infer:
        client.answered("ModelInfer", steps(slow), grpc_timeout="20S")
    assert infer.call_args.args[-1].deadline <= time.monotonic() + 20
    call = client.answered("ModelInfer", steps(slow), grpc_timeout="1n")
    assert call.code == Code.DEADLINE_EXCEEDED


def test_the_watchdog_answers_for_a_thread_that_is_stuck(client, slow):
    call = client.call("ModelInfer", steps(slow))
    client.loop.last_lent.abandon(TimedOut("it is stuck"))
    client.exchange()
    assert (call.code, call.details) == (Code.DEADLINE_EXCEEDED, "it is stuck")
    client.finish()
    assert not call.received


def test_stopping_finishes_calls_and_then_ends_streams(wait, client, slow):
    running, idle = client.call("ModelInfer", steps(slow)), client.call(STREAM, ends=False)
    busy, watch = client.call(STREAM, steps(slow), ends=False), client.call(WATCH, framed(b""))
    began = wait(client, 0)

    def after(seconds):
        wait(client, seconds)
        client.server.wind_down(began, False)
        wait(client, 0)

    after(0)
    assert (client.is_dismissed, watch.code, idle.code) == (True, Code.UNAVAILABLE, None)
    on_its_way = client.call("ModelInfer", steps(slow))
    after(3)
    assert (idle.code, busy.code) == (Code.UNAVAILABLE, None)
    client.send(busy, steps(slow))
    after(8)
    client.send(busy, steps(slow))
    client.finish()
    assert (running.code, on_its_way.code) == (Code.OK, Code.OK)
    assert (busy.code, len(streamed(busy))) == (Code.UNAVAILABLE, 2)
    after(3)
    assert client.has_ended


def test_a_watch_hears_of_each_change(wait, client, monkeypatch):
    reasons = ["loading"]
    monkeypatch.setattr(current_worker().health, "why_not_ready", lambda: reasons[-1])
    call = client.call(WATCH, framed(b""), key=None)
    for reason in ("loading", "", "", "retiring"):
        reasons.append(reason)
        wait(client, 2)
    assert [each.value for each in call.replies(Int32Value)] == [2, 1, 2]


def test_a_client_that_pings_and_never_listens_is_no_longer_read(client, monkeypatch):
    monkeypatch.setattr(connection, "MOST_UNSENT", 2**15)
    client.server.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    ping, sent = bytes.fromhex("000008060000000000") + bytes(8), 0
    while client.server._events & 1 or client.loop.steps:
        if client.loop.steps:
            client.loop.steps.pop()[1]()
        else:
            sent += client.sock.send(ping * 1000)
            client.server.on_event()
        assert sent < 2**22
    assert 2 * connection.MOST_UNSENT <= client.loop.account.held < 4 * connection.MOST_UNSENT


@pytest.mark.parametrize(
    "frames",
    [
        bytes.fromhex("ffffff000000000001") + bytes(100_000),
        bytes.fromhex("004000010000000001")
        + (bytes(2**14) + bytes.fromhex("004000090000000001")) * 8,
        bytes.fromhex("000001010400000001ff"),
    ],
    ids=["a frame of 16 MiB", "a head with no end", "a malformed head"],
)
def test_frames_that_break_the_rules_end_the_connection(client, frames):
    client.unsent += frames
    client.exchange()
    assert (client.is_dismissed, client.has_ended, client.loop.account.held) == (True, True, 0)


def test_an_http_client_is_told_which_port_this_is(site):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    loop = Loop()
    server = connection.GrpcConnection(loop, theirs, "", Holding(loop.account), 1)
    with ours:
        ours.sendall(b"POST /v2/models/a/infer HTTP/1.1\r\n\r\n")
        server.on_event()
        assert b"--http-port" in ours.recv(1000)
    server.on_event()
    assert server.state == CLOSED


def test_a_remembered_head_is_never_taken_for_another():
    """A block that adds to the table shifts what the same bytes mean the next time."""
    chance, encoder, decoder = random.Random(0), hpack.Encoder(), Decoder()
    encoder.header_table_size = 120
    for _ in range(3000):
        keys = [
            (b"authorization", b"%d" % chance.randrange(4)) for _ in range(chance.randint(1, 2))
        ]
        assert decoder.decode(encoder.encode(keys), raw=True) == keys
