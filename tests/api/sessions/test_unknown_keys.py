import numpy as np

from tests.support import models
from tests.support.clients import CREATE, EXECUTE, new_name, ok, refused
from tests.support.models import build, node, tensor


def test_a_misspelt_optional_input_is_refused(api, tcp):
    inputs = [tensor("x"), tensor("temperature", [])]
    name = api.serve(
        build([node("Mul", "x temperature", "y")], inputs, [tensor("y")], temperature=np.float32(1))
    )
    body, hint = {"x": [3], "temprature": 5}, "did you mean the input 'temperature'"
    refused(api.run(name, body), 400, hint)
    example = {"version": "1", "inputs": body}
    refused(api.put(f"/api/models/{name}/examples/typo", json=example), 400, hint)
    for frame in ({"data": body}, {"data": {"x": [3]}, "temperature": 5}):
        assert hint in tcp.call(EXECUTE, model=name, version="1", **frame)[1]["error"]
    assert ok(api.run(name, body | {"temperature": 2})) == {"y": [6]}
    assert ok(api.run(name, {"x": [3]})) == {"y": [3]}


def test_a_create_with_a_misspelt_key_is_refused(tcp):
    _, reply = tcp.call(CREATE, models.times(2), model=new_name(), version="1", options={"cuda": 0})
    assert "did you mean 'option'" in reply["error"]
