"""What the bodies of Triton's repository calls may have."""

import pytest

from tests.support import models
from tests.support.clients import ok, refused


@pytest.mark.parametrize("body", [b"", b"{}", b'{"parameters": null}', b'{"parameters": []}'])
def test_no_parameters_may_be_written_in_any_of_the_clients_ways(api, body):
    name = api.serve(models.times(2))
    ok(api.post(f"/v2/repository/models/{name}/unload", content=body))
    refused(api.run(name, {"x": [1]}), 404)
    ok(api.post(f"/v2/repository/models/{name}/load", content=body))
    assert ok(api.run(name, {"x": [1]})) == {"y": [2]}


def test_parameters_that_are_no_object_are_refused(api):
    name = api.serve(models.times(2))
    reply = api.post(f"/v2/repository/models/{name}/unload", json={"parameters": [1]})
    refused(reply, 400, "parameters: expected an object")
    ok(api.run(name, {"x": [1]}))
