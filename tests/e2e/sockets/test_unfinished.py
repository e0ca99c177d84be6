"""Requests that never end, and callers that leave, hold nothing that others need."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from benchmarks.servers import ORTSITE, free_port, has_ended, nginx, ortsite
from tests.support import hostile, models, needs
from tests.support.clients import CREATE, EXECUTE, LIST, Api, Tcp, eventually, new_name, ok, refused
from tests.support.hostile import connect, holding, read_reply
from tests.support.injection import injecting
from tests.support.watching import doubles


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.times(2))


def path_of(name):
    return f"/api/sessions/{name}/1"


def threads(server):
    return max(worker.num_threads() for worker in server.workers())


def assert_all_is_well(url, key, name):
    with Api(url, key).fresh() as api:
        assert ok(api.run(name, {"x": [1] * 50_000}))["y"][-1] == 2
        assert api.get("/admin/login/").status_code == 200
        assert api.get("/api/models").status_code == 200


@pytest.mark.parametrize("has_key", [False, True], ids=["keyless", "with a key"])
def test_all_is_well_beside_unfinished_requests_of_every_kind(server, name, certificate, has_key):
    beginnings = hostile.unfinished_http(path_of(name), server.key if has_key else None).values()
    with ExitStack() as stack:
        for held in (
            holding(server.port(), beginnings, 30 * len(beginnings)),
            holding(server.port("https"), beginnings, 5 * len(beginnings), certificate[1]),
            holding(server.port("https"), hostile.unfinished_tls().values(), 90),
            holding(server.port("tcp"), hostile.unfinished_tcp().values(), 120),
        ):
            stack.enter_context(held)
        assert_all_is_well(server.url, server.key, name)


def test_no_kind_of_unfinished_request_starts_more_threads_than_its_refusal_needs(start):
    server = start("--processes", "1", "--tcp-port", "0")
    path = path_of(server.api.serve(models.times(2)))
    kinds = [(server.port("tcp"), each) for each in hostile.unfinished_tcp().values()]
    for key in (None, server.key):
        kinds += [(server.port(), each) for each in hostile.unfinished_http(path, key).values()]
    before = threads(server)
    with ExitStack() as stack:
        for port, beginning in kinds * 20:
            stack.enter_context(holding(port, [beginning], 1))
            if b"login" in beginning or b"unfinished" in beginning:
                server.api.get("/admin/login/")  # This gives a thread the time to refuse it.
        assert threads(server) < before + 18
    assert not list((server.data / "uploads").glob("*"))


def test_through_nginx_too_and_a_stranger_s_body_is_not_stored(server, name):
    needs.program("nginx")
    beginnings = hostile.unfinished_http(path_of(name)).values()
    with nginx(server.port()) as proxy:
        port = int(proxy.url.rpartition(":")[2])
        with holding(port, beginnings, 30 * len(beginnings)):
            assert_all_is_well(proxy.url, server.key, name)
        for length in ("Content-Length: 100000000", "Transfer-Encoding: chunked"):
            with connect(port) as sock:
                sock.sendall(hostile.head(path_of(name), "wrong", length) + b"fffff\r\n{")
                status, body = read_reply(sock)
                assert (status, json.loads(body)["error_type"]) == (401, "unauthorized_error")
        with Api(proxy.url, server.key) as api:
            assert ok(api.post(path_of(name), content=iter([b'{"x":', b"[4]}"]))) == {"y": [8]}


def test_one_key_s_stalled_uploads_leave_threads_for_the_others(start):
    server = start("--processes", "1")
    name = server.api.serve(models.times(2))
    key = ok(server.api.post("/api/keys", json={"name": "slow", "scope": "upload"}), 201)["key"]
    with holding(server.port(), [hostile.stalled_upload("slow", key)], 530) as sockets:
        status, body = read_reply(sockets[-1])
        assert (status, b"share of the threads" in body) == (503, True)
        assert_all_is_well(server.url, server.key, name)
    eventually(lambda: not list((server.data / "uploads").glob("*")), 60)


def test_at_the_connection_limit_the_greediest_caller_makes_way(tmp_path):
    limited = ["prlimit", "--nofile=400:400", *ORTSITE]
    flags = ("--processes", "1", "--tcp-port", "0")
    with (
        ortsite(tmp_path / "data", *flags, command=limited) as server,
        Api(server.url, server.key) as api,
        Tcp(server.port("tcp"), server.key) as oldest,
    ):
        name = api.serve(models.times(2))
        assert oldest.call(LIST)[0] == LIST
        with holding(server.port(), [b"POST / HT"], 900) as sockets:
            assert_all_is_well(server.url, server.key, name)
            assert oldest.call(LIST)[0] == LIST
            assert b"too many connections" in read_reply(sockets[0])[1]


IMPATIENT = """
from ortsite.worker import connection, http, receiver, sender
connection.STALL_SECONDS = receiver.STALL_SECONDS = sender.STALL_SECONDS = 5
http.Http.first_seconds = 5
"""


@pytest.mark.long
def test_what_trickles_or_stops_is_cut_off_and_what_is_only_slow_is_not(
    start, certificate, tmp_path
):
    flags = ("--http-port", "0", "--tcp-port", "0", *certificate[0])
    server = start(*flags, environment=injecting(tmp_path / "site", IMPATIENT))
    api = server.api
    path, zeros = path_of(api.serve(models.times(2))), api.serve(hostile.zeros_model())
    kinds = hostile.unfinished_http(path, server.key)
    expected = {"half a head": 408, "a login": 408, "a large body": 400, "chunks": 400}
    model = models.dense(150)[0]
    upload = f"/api/models/{new_name()}/versions/1"

    create = json.dumps({"api_key": server.key, "model": new_name(), "version": "1"}).encode()
    frames = [*list(hostile.unfinished_tcp().values())[:3], hostile.frame(CREATE, create, 2)]

    def slowly():
        # This outlasts two periods, since an unread reply fills the sockets' buffers in its first.
        for at in range(0, len(model), len(model) // 34):
            time.sleep(0.45)
            yield model[at : at + len(model) // 34]

    with (
        holding(server.port(), [kinds[kind] for kind in expected], len(expected)) as sockets,
        holding(server.port(), [hostile.stalled_upload(new_name(), server.key)], 1) as stalled,
        holding(server.port("https"), [b"", hostile.tls_hello()[:40]], 2) as silent,
        holding(server.port(), [hostile.large_reply(zeros, server.key, 2**25)], 2) as readers,
        holding(server.port("tcp"), frames, len(frames)) as framed,
        Tcp(server.port("tcp"), server.key) as idle,
        ThreadPoolExecutor() as pool,
    ):
        with hostile.trickling(sockets + stalled, seconds=2):
            uploaded, read = pool.submit(api.put, upload, content=slowly()), 0
            while not uploaded.done():
                read += len(readers[0].recv(2**16))
                time.sleep(0.2)
        ok(uploaded.result(), 201)
        assert [read_reply(sock)[0] for sock in sockets + stalled] == [*expected.values(), 400]
        assert [sock.recv(1) for sock in silent] == [b"", b""]
        assert all(b"stopped arriving" in sock.makefile("rb").read() for sock in framed)
        assert idle.call(LIST)[0] == LIST
        while read < 2**25:
            read += len(block := readers[0].recv(2**20))
            assert block
        with pytest.raises(ConnectionResetError):
            read_reply(readers[1])


@pytest.mark.parametrize(
    ("message", "status", "words"),
    [
        (b"GET /health HTTP/1.1\r\n\r\n", 400, "Host"),
        (b"GET /admin/login/ HTTP/1.1\r\n\r\n", 400, "Host"),
        (b"GET /health HTTP/1.0\r\n\r\n", 200, "OK"),
        (b"\r\nGET /health HTTP/1.1\r\nHost: x\r\n\r\n", 200, "OK"),
        (b"GET /health HTTP/1.1\nHost: x\n\n", 400, "bad_request_error"),
        (b"\x16\x03\x01", 400, "bad_request_error"),
        (b"GET /" + b"a" * 5000 + b" HTTP/1.1\r\nHost: x\r\n\r\n", 414, "bad_request_error"),
        (b"GET / HTTP/1.1\r\n" + b"X: y\r\n" * 12_000, 431, "head is over"),
        (hostile.head("/api/sessions", None, "Expect: a miracle"), 417, "bad_request_error"),
        (hostile.head("/health", None, "Transfer-Encoding: rot13"), 501, "bad_request_error"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_odd_heads(server, message, status, words):
    with connect(server.port()) as sock:
        sock.sendall(message)
        got, body = read_reply(sock)
    assert (got, words in body.decode()) == (status, True), body


def test_a_body_is_invited_only_if_it_is_wanted(server, name):
    expecting = "Expect: 100-continue", "Content-Length: 100000"
    with connect(server.port()) as sock:
        sock.sendall(hostile.head(path_of(name), "wrong", *expecting))
        assert sock.makefile("rb").read().startswith(b"HTTP/1.1 401")
    model = models.dense(200)[0]
    expecting = "Expect: 100-continue", f"Content-Length: {len(model)}"
    with connect(server.port()) as sock:
        upload = f"/api/models/{new_name()}/versions/1"
        sock.sendall(hostile.head(upload, server.key, *expecting, method="PUT"))
        assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(model)
        assert read_reply(sock)[0] == 201


def test_a_restart_works_after_the_master_is_killed_during_a_stalled_upload(tmp_path):
    flags = ("--http-port", str(free_port()), "--processes", "1")
    with ortsite(tmp_path / "data", *flags) as first, Api(first.url, first.key) as api:
        name, (orphan,) = api.serve(models.times(2)), first.workers()
        with holding(first.port(), [hostile.stalled_upload("slow", first.key)], 1):
            eventually(lambda: list((tmp_path / "data" / "uploads").glob("*")))
            first.process.kill()
            try:
                with ortsite(tmp_path / "data", *flags) as again, Api(again.url, first.key) as api:
                    assert doubles(api, name)
                eventually(lambda: has_ended(orphan), 15)
            finally:
                with suppress(psutil.Error):
                    orphan.kill()


@pytest.fixture(scope="module")
def lone(tmp_path_factory, certificate):
    """It has one CPU, and so one run at a time."""
    flags = ("--processes", "1", "--http-port", "0", "--tcp-port", "0")
    data = tmp_path_factory.mktemp("lone") / "data"
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *ORTSITE]
    with (
        ortsite(data, *flags, *certificate[0], command=pinned) as server,
        Api(server.url, server.key) as api,
    ):
        server.api = api
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("way", ["http", "https", "tcp", "nginx"])
def test_callers_that_queue_and_leave_are_dropped_and_one_that_half_closes_is_not(
    lone, certificate, way
):
    api, name = lone.api, lone.api.serve(models.looping())
    ok(api.run(name, {"steps": 2000}))  # Behind a brief run, the next is let through early.
    body = json.dumps({"steps": 1}).encode()
    message = hostile.request(path_of(name), lone.key, body)
    if way == "tcp":
        fields = {"api_key": lone.key, "model": name, "version": "1", "data": {"steps": 1}}
        message = hostile.frame(EXECUTE, json.dumps(fields).encode())
    endless = {
        "inputs": [{"name": "steps", "datatype": "INT64", "shape": [], "data": [10**9]}],
        "parameters": {"timeout": 3 * 10**6},
    }
    tls = certificate[1] if way == "https" else None
    with ExitStack() as stack:
        port = lone.port("http" if way == "nginx" else way)
        if way == "nginx":
            needs.program("nginx")
            port = int(stack.enter_context(nginx(port)).url.rpartition(":")[2])
        pool = stack.enter_context(ThreadPoolExecutor())
        (worker,) = lone.workers()
        before = sum(worker.cpu_times()[:2])
        blocker = pool.submit(api.post, f"/v2/models/{name}/infer", json=endless)
        eventually(lambda: sum(worker.cpu_times()[:2]) > before + 0.2)
        with holding(port, [message], 40, tls):
            time.sleep(0.3)
        (patient,) = stack.enter_context(holding(port, [message], 1, tls))
        if way != "nginx":  # nginx takes that for leaving.
            socket.socket.shutdown(patient, socket.SHUT_WR)  # SSLSocket's own would end the TLS.
        refused(blocker.result(), 504)
        if way == "tcp":
            assert patient.makefile("rb").read() == hostile.frame(EXECUTE, b'{"y":128.0}')
        else:
            assert read_reply(patient) == (200, b'{"y":128.0}')
    assert ok(api.get(path_of(name)))["execution_count"] == 2
