import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import tritonclient.http as triton

from tests.support import models, text
from tests.support.clients import ERROR, EXECUTE, Api, Tcp, eventually, new_name, ok, refused


def new_key(api, **limits):
    return ok(api.post("/api/keys", json={"name": new_name(), **limits}), 201)["key"]


def test_a_rate_holds_exactly_over_the_workers(server, api):
    name = api.serve(models.times(2))
    with (
        Api(server.url, new_key(api, requests_per_minute=25)) as caller,
        caller.fresh() as fresh,
        ThreadPoolExecutor(8) as pool,
    ):
        statuses = Counter(pool.map(lambda _: fresh.run(name, {"x": [1]}).status_code, range(80)))
    assert statuses == {200: 25, 429: 55}
    ok(api.run(name, {"x": [1]}))


def test_each_protocol_s_own_client_is_told_how_long_to_wait(server, api):
    name, embedder = api.serve(models.times(2)), text.words(api, models.sentence_files())
    key = new_key(api, requests_per_minute=1)
    with Tcp(server.port("tcp"), key) as tcp:
        call = {"model": name, "version": "1", "data": {"x": [1]}}
        assert tcp.call(EXECUTE, **call) == (EXECUTE, {"y": [2]})
        kind, error = tcp.call(EXECUTE, **call)
    assert (kind, error["error_type"]) == (ERROR, "rate_limit_error")
    assert 1 <= error["retry_after"] <= 60

    x = triton.InferInput("x", [2**20], "FP32").set_data_from_numpy(np.ones(2**20, np.float32))
    with (
        triton.InferenceServerClient(f"127.0.0.1:{server.port()}") as client,
        pytest.raises(triton.InferenceServerException, match=r"try again in \d+ second") as caught,
    ):
        client.infer(name, [x], "1", headers={"Authorization": f"Bearer {key}"})
    assert caught.value.status() == "429"

    with (
        openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0) as client,
        pytest.raises(openai.RateLimitError, match="1 request a minute") as caught,
    ):
        client.embeddings.create(model=f"{embedder}:1", input="a")
    assert caught.value.type == "rate_limit_error"
    assert 1 <= int(caught.value.response.headers["Retry-After"]) <= error["retry_after"]


def start_upload(server, key, path):
    """Returns a connection on which a request has begun, and whose body never ends."""
    sock = socket.create_connection(("127.0.0.1", server.port()), timeout=20)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
    sock.sendall(f"{head}Content-Length: 1000000\r\n\r\n{{".encode())
    return sock


def test_a_key_at_its_limit_is_refused_before_its_body_has_come(server, api):
    name, key = api.serve(models.times(2)), new_key(api, requests_per_minute=1)
    with Api(server.url, key) as caller:
        ok(caller.run(name, {"x": [1]}))
    for path in (
        f"/api/sessions/{name}/1",
        f"/v2/models/{name}/versions/1/infer",
        "/v1/embeddings",
    ):
        with start_upload(server, key, path) as sock:
            assert sock.recv(12) == b"HTTP/1.1 429", path


def test_callers_who_leave_in_mid_upload_leak_no_place(server, api):
    name, key = api.serve(models.times(2)), new_key(api, max_concurrent=1)
    for _ in range(4):
        start_upload(server, key, f"/api/sessions/{name}/1").close()
    with Api(server.url, key) as caller:
        eventually(lambda: caller.run(name, {"x": [1]}).status_code == 200)


def test_calls_at_once_hold_over_the_workers_and_a_kill_frees_them(start):
    server = start()
    quick, slow = server.api.serve(models.times(2)), server.api.serve(models.looping())
    with (
        Api(server.url, new_key(server.api, max_concurrent=2)) as caller,
        caller.fresh() as fresh,
        ThreadPoolExecutor(2) as pool,
    ):

        def hold_a_place():
            while fresh.run(slow, {"steps": 10**9}).status_code == 429:
                pass

        def status():
            return fresh.run(quick, {"x": [1]}).status_code

        held = [pool.submit(hold_a_place) for _ in range(2)]
        eventually(lambda: status() == 429)
        for _ in range(10):
            reply = fresh.run(quick, {"x": [1]})
            refused(reply, 429, "2 calls at once")
            assert reply.headers["Retry-After"] == "1"
        for worker in server.workers():
            worker.kill()
        assert all(each.exception(60) for each in held)
        eventually(lambda: status() == 200, 60)


def test_the_command_sets_changes_and_removes_limits(server, api):
    name, model = new_name(), api.serve(models.times(2))
    made = server.command("key", name, "--requests-per-minute", "1", "--max-concurrent", "3")
    key = made.stdout.strip()
    with Api(server.url, key) as caller:
        assert [caller.run(model, {"x": [1]}).status_code for _ in range(2)] == [200, 429]
        done = server.command("key", name, "--update", "--requests-per-minute", "none")
        assert (
            "scope infer; models all; requests a minute unlimited; calls at once 3" in done.stdout
        )
        ok(caller.run(model, {"x": [1]}))
    ok(api.post("/api/keys", json={"name": name}), 201)
    words = ("--update", "--max-concurrent", "5")
    assert key[:12] in server.command("key", name, *words, status=1).stderr
    server.command("key", key[:12], *words)
    assert ok(api.get(f"/api/keys/{key[:12]}"))["max_concurrent"] == 5
    assert "from 1 up" in server.command("key", "k", "--max-concurrent", "0", status=2).stderr
