import pytest

from inference.engine.devices import Cuda, Gpu, choose_gpu, find_cuda, find_placement
from inference.engine.onnx.runtime import cuda_provider_options
from inference.errors import DeviceUnreachable, LoadFailed
from inference.schema.options import clean_request_options, resolve
from tests.support import models

TWO = Cuda((Gpu("A", 2**33), Gpu("B", 2**33)))
NONE = Cuda(problem="no driver")


def options(preset=None, **own):
    return resolve(preset, clean_request_options(own))


@pytest.mark.parametrize(
    ("chosen", "cuda", "expected"),
    [
        (options({}), TWO, [0, 1, 0]),
        (options({}), NONE, [None] * 3),
        (options(), TWO, [None] * 3),
        (options({}, cuda=False), TWO, [None] * 3),
        (options(cuda=True), TWO, [0] * 3),
        (options({"device": "cpu"}, cuda=1), TWO, [1] * 3),
        (options({"device": "cuda"}), TWO, [0, 1, 0]),
    ],
)
def test_each_worker_s_device(chosen, cuda, expected):
    assert [choose_gpu(chosen, cuda, worker) for worker in range(3)] == expected


@pytest.mark.parametrize(
    ("asked", "cuda", "reason"), [(True, NONE, "no driver"), (2, TWO, "the highest is 1")]
)
def test_a_gpu_that_is_not_there_is_an_error(asked, cuda, reason):
    with pytest.raises(LoadFailed, match=reason):
        choose_gpu(options(cuda=asked), cuda, 0)


def test_auto_says_what_it_picked():
    assert "no usable GPU" in find_placement(options({}), NONE).description
    assert find_placement(options(cuda=1), TWO).description == "cuda:1 (B)"


def test_tf32_is_off_unless_it_is_asked_for():
    assert cuda_provider_options(options(cuda=True), 0) == {"use_tf32": "0", "device_id": "0"}
    assert cuda_provider_options(options(cuda={"use_tf32": True}), 1)["use_tf32"] == "1"


@pytest.mark.skipif(bool(find_cuda().gpus), reason="this machine has a GPU")
def test_the_runtime_s_silent_fallback_to_the_cpu_is_caught(checker, make_spec):
    with pytest.raises(DeviceUnreachable, match="CUDA"):
        checker.run(make_spec(models.times(2), gpu=0))
