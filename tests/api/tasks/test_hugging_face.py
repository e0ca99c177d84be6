"""POST /models/NAME, which does whatever the version's task is."""

from tests.support import models
from tests.support.clients import refused


def test_a_version_with_no_task_says_where_tensors_go(api):
    name = api.serve(models.times(2))
    reply = api.post(f"/models/{name}:1", json={"inputs": "a"})
    refused(reply, 400, "neither text nor images", f"tensors at /api/sessions/{name}/1")
    refused(api.post(f"/models/{name}:2", json={"inputs": "a"}), 404, "no served version '2'")
