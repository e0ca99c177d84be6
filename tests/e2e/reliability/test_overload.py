import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import models
from tests.support.clients import Api, eventually, ok, refused, traffic
from tests.support.watching import doubles

pytestmark = pytest.mark.long


def test_overload_gets_a_503_at_once_and_the_rest_still_answers(start):
    server = start("--queue-limit", "2")
    slow, other = server.api.serve(models.looping()), server.api.serve(models.times(2))
    with ThreadPoolExecutor(30) as pool:
        replies = [pool.submit(server.api.run, slow, {"steps": 15_000}) for _ in range(30)]
        eventually(lambda: sum(each.done() for each in replies) >= 24)
        with server.api.fresh() as api:
            assert doubles(api, other)
            assert {api.get(path).status_code for path in ("/health", "/admin/login/")} == {200}
        assert not all(each.done() for each in replies)
    replies = [each.result() for each in replies]
    assert [ok(each) for each in replies if each.is_success][:3] == [{"y": 128}] * 3
    for reply in (each for each in replies if not each.is_success):
        refused(reply, 503, "overloaded", "--queue-limit")
        assert reply.headers["Retry-After"]


def test_the_queue_is_bounded_in_bytes_too(start):
    server = start("--request-memory-limit", "17MiB", "--processes", "1")
    slow, padded = (
        server.api.serve(models.looping()),
        json.dumps({"steps": 15_000}).ljust(2**21 - 1),
    )
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(lambda _: server.api.run(slow, padded), range(10)))
    refused(max(replies, key=lambda reply: reply.status_code), 503, "fill the memory")
    assert sum(reply.is_success for reply in replies) >= 4


def test_one_key_s_flood_does_not_get_another_key_refused(start):
    server = start("--queue-limit", "4", "--processes", "1")
    name = server.api.serve(models.looping())
    key = ok(server.api.post("/api/keys", json={"name": "flood", "scope": "infer"}), 201)["key"]
    with (
        Api(server.url, key) as flooder,
        traffic(flooder, lambda api: api.run(name, {"steps": 1000}).status_code, 16) as statuses,
    ):
        eventually(lambda: 503 in statuses)
        assert [ok(server.api.run(name, {"steps": 1})) for _ in range(20)] == [{"y": 128}] * 20
