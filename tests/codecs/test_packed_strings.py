"""Many short strings reach the runtime packed, which nothing that a caller sees may show."""

import numpy as np
import pytest

from benchmarks.cases import HEADER_LENGTH, check_answer, make_request
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.engine.merging import join
from inference.schema.packed_strings import PackedStrings
from tests.codecs.decoding import signature
from tests.support import models
from tests.support.clients import ok

STRING, BFLOAT16 = 8, 16
WORDS = np.array([["", "žluť 😀", f"b'{number}'"] for number in range(200)], object)
ECHO = models.identity(STRING, ("N", 3))


def test_packed_strings_are_joined_with_others_as_text():
    packed = SessionsExchange(signature("string"), dumps({"x": WORDS})).tensors
    assert type(packed["x"]) is PackedStrings
    joined = join([{"x": WORDS[:1]}, packed, packed])["x"]
    assert joined.tolist() == np.concatenate([WORDS[:1], WORDS, WORDS]).tolist()


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("protocol", ["json", "v2", "binary"])
def test_the_model_gets_the_strings_that_were_sent(api, protocol, isolate):
    name = api.serve(ECHO, preset=api.preset(isolate=isolate))
    request = make_request(protocol, name, "1", {"x": WORDS})
    reply = api.post(request.path, content=request.body, headers=request.headers)
    check_answer(protocol, reply.content, int(reply.headers.get(HEADER_LENGTH, 0)), {"y": WORDS})


def test_so_does_a_model_that_is_run_on_raw_buffers(api):
    model = models.build(
        [models.node("Identity", "x", "y"), models.node("Identity", "a", "b")],
        [models.tensor("x", ("N", 3), STRING), models.tensor("a", [1], BFLOAT16)],
        [models.tensor("y", ("N", 3), STRING), models.tensor("b", [1], BFLOAT16)],
    )
    answer = ok(api.run(api.serve(model), {"x": WORDS.tolist(), "a": [2]}))
    assert answer == {"y": WORDS.tolist(), "b": [2]}


def test_an_example_may_have_so_many_strings(api):
    name, words = api.serve(ECHO), WORDS.tolist()
    url = f"/api/models/{name}/examples/words"
    ok(api.put(url, json={"inputs": {"x": words}, "outputs": {"y": words}}), 201)
    assert ok(api.get(url))["inputs"] == {"x": words}
    ok(api.upload(name, models.identity(STRING, ("M", 3)), "2"), 201)
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))
