"""Our worker passes the same HTTP tests as gunicorn's stock one, on the same application."""

import http.client
import json
import socket
import struct
import sys
import time
from contextlib import ExitStack

import pytest

from benchmarks.servers import (
    clean_environment,
    free_port,
    running,
    wait_for_port,
)
from tests.support import models
from tests.support.clients import ok, refused


class Client:
    def __init__(self, sock):
        self.socket = sock
        self.send = sock.sendall
        self._reader = sock.makefile("rb")

    def receive(self, has_body=True):
        status = int(self._reader.readline().split()[1])
        headers = http.client.parse_headers(self._reader)
        return status, self._reader.read(int(headers.get("Content-Length", 0)) * has_body)

    def is_closed(self):
        return self._reader.read() == b""

    def close(self):
        self._reader.close()
        self.socket.close()


@pytest.fixture(scope="module")
def name(api):
    name = api.serve(models.times(2))
    with api.fresh() as fresh:  # until every worker has learnt that it is quick
        for _ in range(30):
            ok(fresh.run(name, {"x": [1] * 20}))
    return name


@pytest.fixture(scope="module")
def stock_port(server):
    port, log = free_port(), server.data.with_name("stock.log")
    command = [
        sys.executable,
        "-m",
        "gunicorn",
        "ortsite.wsgi",
        "--threads",
        "8",
        "--keep-alive",
        "60",
    ]
    command += ["--bind", f"127.0.0.1:{port}", "--no-control-socket", "--preload"]
    variables = clean_environment({**server.database, "ONNX_SERVER_DATA_DIR": str(server.data)})
    with running(command, log, variables) as process:
        wait_for_port(port, process, log)
        yield port


@pytest.fixture(params=["ours", "ours, TLS", "stock"])
def connect(request, server, certificate):
    is_tls = request.param.endswith("TLS")
    port = (
        request.getfixturevalue("stock_port")
        if request.param == "stock"
        else server.port("https" if is_tls else "http")
    )
    with ExitStack() as stack:

        def connect():
            sock = socket.create_connection(("127.0.0.1", port), timeout=30)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = Client(
                certificate[1].wrap_socket(sock, server_hostname="127.0.0.1") if is_tls else sock
            )
            stack.callback(client.close)
            return client

        yield connect


@pytest.fixture
def message(server, name):
    def message(x=(1,), *extra, version="1.1", length=True):
        body = json.dumps({"x": x}).encode()
        lines = [
            f"POST /api/sessions/{name}/1 HTTP/{version}",
            "Host: localhost",
            f"Authorization: Bearer {server.key}",
        ]
        lines += [f"Content-Length: {len(body)}"] * length + list(extra)
        return "\r\n".join([*lines, "", ""]).encode() + body

    return message


def doubled(*x):
    return 200, json.dumps({"y": [2.0 * each for each in x]}, separators=(",", ":")).encode()


@pytest.mark.long
def test_a_request_split_at_any_byte(connect, message):
    client, whole = connect(), message([3])
    for cut in range(1, len(whole)):
        client.send(whole[:cut])
        time.sleep(0.001)
        client.send(whole[cut:])
        assert client.receive() == doubled(3)


def test_pipelined_requests_of_all_kinds_are_answered_in_order(connect, message):
    body = b'{"x": [7]}'
    chunked = message([7], "Transfer-Encoding: chunked", length=False).replace(
        body, b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    )
    unread = message([1] * 100).replace(b"Bearer ", b"Bearer wrong")
    client = connect()
    client.send(
        b"".join(
            [
                *(message([n]) for n in range(80)),
                chunked,
                unread,
                message([1] * 30_000),
                message([9]),
            ]
        )
    )
    assert [client.receive() for _ in range(81)] == [*map(doubled, range(80)), doubled(7)]
    assert client.receive()[0] == 401
    assert [client.receive(), client.receive()] == [doubled(*[1] * 30_000), doubled(9)]


def test_a_slow_reader_gets_every_byte_and_holds_no_one_up(connect, message):
    slow, count = connect(), 1500
    slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    slow.send(message([1] * 2_000_000))
    other = connect()
    for _ in range(count):
        other.send(message([4]))
        assert other.receive() == doubled(4)
    assert slow.receive() == doubled(*[1] * 2_000_000)


def test_expect_continue(connect, message):
    client = connect()
    head, gap, body = message([5], "Expect: 100-continue").partition(b"\r\n\r\n")
    client.send(head + gap)
    assert client.receive() == (100, b"")
    client.send(body)
    assert client.receive() == doubled(5)


@pytest.mark.parametrize(
    "header",
    [
        "Content-Length: 3",
        "Transfer-Encoding: chunked",
        "Content-Length : 10",
        "Host: other",
        "X: a\r\n b",
        "X: \0",
    ],
)
def test_an_ambiguous_head_is_refused_and_the_connection_closed(connect, message, header):
    client = connect()
    client.send(message([1], header) + message([2]))
    assert client.receive()[0] == 400
    assert client.is_closed()


@pytest.mark.parametrize(("extra", "version"), [(["Connection: close"], "1.1"), ([], "1.0")])
def test_a_client_that_wants_no_keep_alive(connect, message, extra, version):
    client = connect()
    client.send(message([1], *extra, version=version))
    assert client.receive() == doubled(1)
    assert client.is_closed()


def test_head_has_no_body(connect):
    client = connect()
    client.send(
        b"HEAD /health HTTP/1.1\r\nHost: x\r\n\r\nGET /health?probe HTTP/1.1\r\nHost: x\r\n\r\n"
    )
    assert [client.receive(has_body=False), client.receive()] == [(200, b""), (200, b"OK")]


def test_clients_that_hang_up_harm_no_worker(server, connect, message):
    workers = server.workers()
    for cut in (5, -3, None) * 10:
        client = connect()
        client.send(message([1])[:cut])
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    client = connect()
    client.send(message([1]))
    assert client.receive() == doubled(1)
    assert server.workers() == workers


def test_errors_before_the_application_are_json_too(server, api, message):
    with socket.create_connection(("127.0.0.1", server.port())) as sock:
        sock.sendall(message([1], "Transfer-Encoding: chunked", length=False) + b"\r\n")
        assert json.loads(Client(sock).receive()[1])["error_type"] == "bad_request_error"
    with socket.create_connection(("127.0.0.1", server.port())) as sock:
        sock.sendall(b"nonsense\r\n\r\n")
        assert json.loads(Client(sock).receive()[1])["error_type"] == "bad_request_error"
    refused(api.get("/nowhere"), 404, "/nowhere")
    assert refused(api.put("/api/sessions"), 405) == "this route takes GET, POST, HEAD, not 'PUT'"


def test_a_change_is_held_to_its_conditions(api):
    path = f"/api/presets/{api.preset()}"
    seen = {"If-Match": api.get(path).headers["ETag"]}
    ok(api.patch(path, json={"description": "first"}, headers=seen))
    refused(api.patch(path, json={"description": "second"}, headers=seen), 412, "has changed")
    refused(api.put(path, json={}, headers={"If-None-Match": "*"}), 412, "exists already")
    assert ok(api.get(path))["description"] == "first"
