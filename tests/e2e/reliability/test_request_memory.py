"""Whatever callers send or leave unread, a worker stays within --request-memory-limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from benchmarks.servers import ortsite
from tests.support import hostile, images, models
from tests.support.clients import EXECUTE, Api, Tcp, eventually, ok, refused
from tests.support.hostile import holding, peak_growth, send_at_once
from tests.support.models import build, node, tensor
from tests.support.samples import saved

LIMIT, PAYLOAD = 128 * 2**20, 16 * 2**20
RUNS = 64 * 2**20  # The runtime's arena is apart from the account.
PIECES = 2**24  # These bodies are small enough for the pieces of one to show.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--processes", "1", "--tcp-port", "0", "--run-memory-limit", str(RUNS)]
    flags += ["--request-memory-limit", str(LIMIT), "--request-payload-limit", str(PAYLOAD)]
    with ortsite(tmp_path_factory.mktemp("memory") / "data", *flags) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
def api(server):
    with Api(server.url, server.key) as client:
        yield client


@pytest.fixture(scope="module")
def other_key(api):
    return ok(api.post("/api/keys", json={"name": "other", "scope": "infer"}), 201)["key"]


@pytest.fixture(scope="module")
def counting(api):
    name = api.serve(hostile.counting_model("float"))
    ok(api.run(name, {"x": [1]}))
    return name


def assert_takes_a_large_body(api, name):
    assert ok(api.run(name, {"x": [0.5] * 500_000})) == {"y": 500_000}


def test_bodies_that_inflate(server, api, other_key, counting):
    message = hostile.inflating(f"/api/sessions/{counting}/1", other_key, PAYLOAD - 2**20)
    with peak_growth(*server.workers()) as growth, ThreadPoolExecutor() as pool:
        flood = pool.submit(send_at_once, server.port(), message, 60)
        assert ok(api.run(counting, {"x": [0.5] * 5000})) == {"y": 5000}
        assert flood.result().keys() == {200, 503}
        assert growth() < 1.25 * LIMIT
    assert counting not in str([line for line in failures(api) if 'status="503"' in line])


def failures(api):
    return [line for line in api.get("/metrics").text.splitlines() if not line.endswith(" 0")]


def test_replies_that_are_not_read(server, api, other_key, counting):
    zeros = api.serve(hostile.zeros_model())
    message = hostile.large_reply(zeros, other_key, 10 * 2**20)
    with peak_growth(*server.workers()) as growth, holding(server.port(), [message], 60) as unread:
        statuses = {sock.recv(12) for sock in unread}
        assert statuses == {b"HTTP/1.1 200", b"HTTP/1.1 503"}
        assert_takes_a_large_body(api, counting)
        assert growth() < 1.25 * LIMIT
    eventually(lambda: send_at_once(server.port(), message, 1) == {200: 1})


def test_images_that_decode_to_much(server, api):
    name = images.serve(api, models.mean_colour())
    ok(images.send(api, name, images.RED))
    photo = saved(Image.new("RGBA", (2000, 2000), "#f008"))
    message = hostile.request(f"/api/sessions/{name}/1", server.key, photo)
    with peak_growth(*server.workers()) as growth:
        assert send_at_once(server.port(), message, 12) == {200: 12}
        assert growth() < 1.25 * LIMIT


def test_only_what_has_arrived_counts(server, api, counting):
    kinds = hostile.unfinished_http(f"/api/sessions/{counting}/1", server.key)
    declared = hostile.head(f"/api/sessions/{counting}/1", server.key, f"Content-Length: {PAYLOAD}")
    with holding(server.port(), [kinds["chunks"], declared], 100):
        assert_takes_a_large_body(api, counting)


def test_a_key_s_stalled_bodies_take_only_its_own_share(server, api, other_key, counting):
    nearly = hostile.request(f"/api/sessions/{counting}/1", other_key, bytes(2**22))[:-1]
    with peak_growth(*server.workers()) as growth, holding(server.port(), [nearly], 60) as stalled:
        status, body = hostile.read_reply(stalled[-1])
        assert (status, b"--request-memory-limit" in body) == (503, True)
        assert_takes_a_large_body(api, counting)
        assert growth() < 1.25 * LIMIT


def test_strangers_stalled_frames_make_way_for_a_new_client_and_for_the_login(server, counting):
    nearly = hostile.frame(EXECUTE, bytes(2**22))[:-1]
    with (
        peak_growth(*server.workers()) as growth,
        holding(server.port("tcp"), [nearly], 60),
        Tcp(server.port("tcp"), server.key) as tcp,
        Api(server.url) as visitor,
    ):
        reply = tcp.call(EXECUTE, model=counting, version="1", data={"x": [0.5] * 10**6})
        assert reply == (EXECUTE, {"y": 10**6})
        assert visitor.log_in("admin", server.password)
        assert growth() < 1.25 * LIMIT


@pytest.mark.parametrize("kind", hostile.large_bodies(10))
def test_a_large_json_body_peaks_below_six_times_its_size(server, api, kind):
    body, element, status = hostile.large_bodies(15_000_000)[kind]
    name = api.serve(hostile.counting_model(element))
    ok(api.run(name, {"x": []}))
    with peak_growth(*server.workers()) as growth:
        reply = api.run(name, body)
        assert reply.status_code == status, reply.text
        # A body this small grows in the heap, and may leave a hole of its size there. One of 60 MB
        # is mapped, and `make bench ARGS=--strain` measures that.
        assert growth() < 6 * len(body) + PIECES + len(body)


def test_an_empty_tensor_with_a_huge_axis_gets_the_same_answer_warm_and_cold(api):
    nodes = [node("ReduceSum", "x axes", "y", keepdims=0)]
    name = api.serve(build(nodes, [tensor("x", ["N", "S"])], [tensor("y", ["N"])], axes=[1]))

    def infer(shape, data):
        sent = {"name": "x", "datatype": "FP32", "shape": shape, "data": data}
        return api.post(f"/v2/models/{name}/infer", json={"inputs": [sent]})

    cold = refused(infer([10_000_000, 0], []), 413, "--run-memory-limit")
    for _ in range(200):
        ok(infer([2, 4], [1.5] * 8))
    assert refused(infer([10_000_000, 0], []), 413) == cold


def test_an_ignored_key_does_not_teach_a_model_that_a_large_input_is_quick(api):
    nodes = [node("Einsum", "x x", "square", equation="i,j->ij")]
    for _ in range(40):
        nodes.append(node("MatMul", f"{nodes[-1].output[0]} square", f"power{len(nodes)}"))
    nodes.append(node("ReduceSum", nodes[-1].output[0], "y", keepdims=0))
    model = build(nodes, [tensor("x")], [tensor("y", [])])
    name = api.serve(model, preset=api.preset(request_timeout=0.2))
    for _ in range(200):
        api.run(name, {"x": [0], "padding": "a" * 8000})
    refused(api.run(name, {"x": [0] * 1500}), 504)
