"""A test that takes `host` runs on a simulated GPU, and again on a real one if there is any.

They need no Postgres, browser or network, as a machine with a GPU may well have none.
"""

import pytest

from inference.engine.devices import find_cuda
from tests.gpu.hosts import RealHost, SimulatedHost
from tests.support import needs


@pytest.fixture(scope="module", params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def host(request, tmp_path_factory):
    if request.param == "simulated":
        return SimulatedHost(tmp_path_factory.mktemp("gpus"))
    if not find_cuda().gpus:
        needs.lacking("gpu", f"no usable GPU: {find_cuda().problem}")
    return RealHost(find_cuda().gpus[0])
