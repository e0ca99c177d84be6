"""Requests that a real worker finds in one turn each get just the reply that they get alone."""

import http.client
import json
import socket
import struct
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks.cases import make_request
from benchmarks.load import as_bytes
from inference.codecs.frames import ERROR, HEADER, FrameType, frame
from tests.support import models
from tests.support.clients import eventually, ok
from tests.support.hostile import peak_growth

CALLERS = 6


class Callers:
    protocol = "http"

    def __init__(self, server, stack, count=CALLERS):
        self.server, self.key = server, server.key
        self.sockets = [
            stack.enter_context(
                socket.create_connection(("127.0.0.1", server.port(self.protocol)), 20)
            )
            for _ in range(count)
        ]

    def message(self, request, at):
        return as_bytes(request, {"Authorization": f"Bearer {self.key}", "X-Request-Id": f"r{at}"})

    def receive(self, sock):
        with http.client.HTTPResponse(sock) as reply:
            reply.begin()
            headers = [pair for pair in reply.getheaders() if pair[0] != "Date"]
            return reply.status, headers, reply.read()

    def alone(self, requests):
        replies = []
        for at, (sock, request) in enumerate(zip(self.sockets, requests, strict=True)):
            sock.sendall(self.message(request, at))
            replies.append(self.receive(sock))
        return replies

    def together(self, requests, meanwhile=lambda: None):
        """The worker is stopped while they are sent, and so finds them all at once."""
        (worker,) = self.server.workers()
        worker.suspend()
        try:
            eventually(lambda: worker.status() == "stopped")
            for at, (sock, request) in enumerate(zip(self.sockets, requests, strict=True)):
                sock.sendall(self.message(request, at))
            meanwhile()
        finally:
            worker.resume()
        return [self.receive(sock) for sock in self.sockets if sock.fileno() >= 0]

    def until_grouped(self, name, requests):
        """Returns a group's replies. On a busy machine, not every answer counts as quick."""
        for _ in range(100):
            self.alone(requests)
            before = merged(self.server, name)
            replies = self.together(requests)
            if merged(self.server, name) == before + CALLERS - 1:
                return replies
        pytest.fail("they were never answered by one run")


class TcpCallers(Callers):
    protocol = "tcp"

    def message(self, request, at):
        return frame(FrameType.EXECUTE, json.dumps(request).encode())

    def receive(self, sock):
        kind, length, _, _ = HEADER.unpack(sock.recv(HEADER.size, socket.MSG_WAITALL))
        return kind, json.loads(sock.recv(length, socket.MSG_WAITALL))


def merged(server, name):
    each = ok(server.api.get(f"/v2/models/{name}/stats"))["model_stats"]
    return sum(one["inference_stats"]["success"]["count"] - one["execution_count"] for one in each)


def rows(protocol, name, version="1"):
    tensors = [{"x": np.float32([[at, 10**at]])} for at in range(CALLERS)]
    return [make_request(protocol, name, version, each) for each in tensors]


@pytest.fixture
def callers(start, tmp_path):
    server = start(
        "--processes", "1", "--tcp-port", "0", "--access-log-file", str(tmp_path / "access.log")
    )
    with ExitStack() as stack:
        yield Callers(server, stack)
    assert "Traceback" not in server.log.read_text()


def test_a_group_s_replies_are_those_of_its_requests_alone(callers, tmp_path):
    name = callers.server.api.serve(models.two_outputs())
    for protocol in ("json", "v2", "binary"):
        requests = rows(protocol, name)
        replies = callers.until_grouped(name, requests)
        lines = (tmp_path / "access.log").read_text().splitlines()
        assert [line.split("id=")[1].split()[0] for line in lines if " POST " in line][
            -CALLERS:
        ] == [f"r{at}" for at in range(CALLERS)]
        assert replies == callers.alone(requests)
        assert len({body for _, _, body in replies}) == CALLERS

    requests = rows("json", name)
    callers.until_grouped(name, requests)
    requests[2] = make_request("json", name, "1", {"x": [[1, "a"]]})
    replies = callers.together(requests)
    assert [status for status, _, _ in replies] == [200, 200, 400, 200, 200, 200]
    assert replies == callers.alone(requests)

    def reset_one():
        callers.sockets[1].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        callers.sockets[1].close()

    requests = rows("json", name)
    expected = callers.until_grouped(name, requests)
    assert callers.together(requests, reset_one) == expected[:1] + expected[2:]


def test_a_moved_alias_and_a_revoked_key_hold_for_the_very_next_group(callers):
    api = callers.server.api
    name = api.serve(models.times(1, ["N", 2]))
    ok(api.upload(name, models.times(2, ["N", 2]), "2"), 201)
    created = ok(api.post("/api/keys", json={"name": "caller", "scope": "infer"}), 201)
    callers.key, requests = created["key"], rows("json", name, "production")
    callers.until_grouped(name, requests)
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))
    answers = [json.loads(body)["y"] for _, _, body in callers.together(requests)]
    assert answers == [[[2 * at, 2 * 10**at]] for at in range(CALLERS)]
    callers.until_grouped(name, requests)
    ok(api.delete(f"/api/keys/{created['prefix']}"), 204)
    assert {status for status, _, _ in callers.together(requests)} == {401}


def test_frames_are_grouped_but_none_borrows_another_s_key_or_model(callers):
    server = callers.server
    name, other = (server.api.serve(models.times(factor)) for factor in (2, 3))
    envelope = {"api_key": server.key, "model": name, "version": "1"}
    frames = [{"data": {"x": [at]}, **envelope} for at in range(CALLERS)]
    doubled = [(FrameType.EXECUTE, {"y": [2 * at]}) for at in range(CALLERS)]
    with ExitStack() as stack:
        tcp = TcpCallers(server, stack)
        assert tcp.until_grouped(name, frames) == doubled
        replies = tcp.together([*frames[:-1], frames[-1] | {"api_key": server.key[::-1]}])
        assert (replies[:-1], replies[-1][0]) == (doubled[:-1], ERROR)
        tcp.until_grouped(name, frames)
        replies = tcp.together([*frames[:-1], frames[-1] | {"model": other}])
        assert replies == [*doubled[:-1], (FrameType.EXECUTE, {"y": [3 * (CALLERS - 1)]})]


def test_large_requests_that_one_turn_finds_are_not_all_held_at_once(callers):
    server, count, size = callers.server, 400, 50_000
    with ExitStack() as stack:
        crowd = Callers(server, stack, count)
        crowd.key = "a stranger's"
        crowd.alone([make_request("json", "any", "1", {"x": ""})] * count)
        with peak_growth(*server.workers()) as growth:
            replies = crowd.together([make_request("json", "any", "1", {"x": "a" * size})] * count)
            assert {status for status, _, _ in replies} == {401}
            assert growth() < count * size / 4
