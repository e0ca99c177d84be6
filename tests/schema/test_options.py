import pytest

from inference.errors import BadRequest
from inference.schema.options import clean_request_options, resolve


def options(preset=None, **own):
    return resolve(preset, clean_request_options(own))


@pytest.mark.parametrize("name", ["enable_cuda_graph", "user_compute_stream", "gpu_external_alloc"])
def test_unsafe_provider_options_are_refused(name):
    with pytest.raises(BadRequest, match=f"{name} is not allowed"):
        options(cuda={name: "1"})
