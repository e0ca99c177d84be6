import pytest

from inference.engine.devices import find_cuda
from tests.support import models
from tests.support.clients import new_name, refused


@pytest.fixture
def name(server):
    """A model that is in the folder, and not yet served."""
    name = new_name()
    models.write(server.models / name, {"1/model.onnx": models.times(2, ["N", "S"])})
    return name


@pytest.mark.skipif(bool(find_cuda().gpus), reason="this machine has a GPU")
def test_cuda_without_a_gpu_fails_with_the_reason(server, api, name):
    reason = find_cuda().problem
    refused(api.create(name, cuda=True), 400, reason)
    refused(api.upload(name, models.times(2), "2", preset="cuda"), 400, reason)
    report = server.command("doctor").stdout
    assert "cpu: works" in report
    assert f"cuda: not usable: {reason}" in report
