import socket
import struct
import time

import pytest

from tests.support import models
from tests.support.clients import CREATE, DESTROY, EXECUTE, GET, LIST, Api, new_name, ok


def test_a_session_s_life_is_shared_with_http_and_https(server, api, tcp, certificate):
    content, weights = models.dense()
    session = {"model": new_name(), "version": "1"}
    task, created = tcp.call(CREATE, content, **session, option={"session_options": {"logid": "x"}})
    assert (task, created["option"]) == (CREATE, {"cuda": False, "session_options": {"logid": "x"}})
    assert tcp.call(CREATE, content, **session)[1]["error_type"] == "conflict_error"

    data = {"x": [[1] + [0] * 599]}
    task, reply = tcp.call(EXECUTE, **session, data=data)
    assert reply["y"][0] == pytest.approx(weights[0])
    with Api(server.urls["https"], server.key, verify=certificate[1]) as secure:
        assert (
            ok(secure.run(session["model"], data)) == ok(api.run(session["model"], data)) == reply
        )
        assert "Secure" in secure.get("/admin/login/").headers["Set-Cookie"]
    assert tcp.call(GET, **session)[1]["execution_count"] == 3
    assert session["model"] in [each["model"] for each in tcp.call(LIST)[1]]
    assert tcp.call(DESTROY, **session) == (DESTROY, True)
    assert tcp.call(GET, **session)[1]["error_type"] == "not_found_error"

    tcp.call(CREATE, models.times(3), **session)
    assert tcp.call(EXECUTE, **session, data={"x": [1]})[1] == {"y": [3]}


def test_frames_may_be_split_or_pipelined(api, tcp):
    name = api.serve(models.times(2))
    frames = [
        tcp.frame(EXECUTE, model=name, version="1", data={"x": [n] * (30_000 if n == 40 else 1)})
        for n in range(60)
    ]
    for byte in frames[0]:
        tcp.socket.sendall(bytes([byte]))
        time.sleep(0.001)
    tcp.socket.sendall(b"".join(frames[1:]))
    assert [tcp.receive()[1]["y"][0] for _ in frames] == [2 * n for n in range(60)]


def test_an_error_leaves_the_connection_open(api, tcp):
    name = api.serve(models.times(2))
    tcp.socket.sendall(struct.pack(">hqqq", EXECUTE, 1, 1, 0) + b"{")
    errors = [
        tcp.receive(),
        tcp.call(99),
        tcp.call(EXECUTE, model=name),
        tcp.call(EXECUTE, model=name, version=1),
        tcp.call(EXECUTE, model=name, version="1"),
        tcp.call(DESTROY, model="a\0", version="1"),
        tcp.call(CREATE, b"not a model" * 100_000, model=new_name(), version="1"),
    ]
    assert {(task, error["error_type"]) for task, error in errors} == {(-1, "bad_request_error")}
    assert tcp.call(EXECUTE, model=name, version="1", data={"x": [1]}) == (EXECUTE, {"y": [2]})


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ((EXECUTE, 5, 3, 0), "bad header"),
        ((EXECUTE, -1, -1, 0), "bad header"),
        ((EXECUTE, 5, 2, 3), "only create"),
        ((EXECUTE, 2**40, 2**40, 0), "--request-payload-limit"),
        ((CREATE, 2**62, 0, 2**62), "--model-upload-limit"),
    ],
)
def test_a_header_that_lies_gets_an_error_and_is_closed(tcp, header, words):
    tcp.socket.sendall(struct.pack(">hqqq", *header))
    task, error = tcp.receive()
    assert (task, words in error["error"]) == (-1, True)
    assert tcp.reader.read() == b""


@pytest.mark.parametrize("cut", [10, 30, -5])
def test_a_frame_that_is_cut_short_gets_an_error_and_leaves_nothing(server, api, tcp, cut):
    name = new_name()
    tcp.socket.sendall(tcp.frame(CREATE, models.times(2), model=name, version="1")[:cut])
    tcp.socket.shutdown(socket.SHUT_WR)
    assert "shorter than its header said" in tcp.receive()[1]["error"]
    assert api.get(f"/api/models/{name}").status_code == 404
    assert not list((server.data / "uploads").glob("*"))
