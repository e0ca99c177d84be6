import pytest

from inference.engine.cuda.node_placement import is_mostly_on_cpu
from inference.engine.devices import Cuda, Gpu, choose_gpu, find_cuda, find_placement
from inference.engine.onnx.runtime import cuda_provider_options
from inference.engine.report import LoadReport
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


@pytest.mark.parametrize(
    ("on_cpu", "on_gpu", "expected"),
    [
        ({"TreeEnsembleClassifier": 1}, {"Cast": 2, "Mul": 1}, True),
        ({"LinearClassifier": 1, "Normalizer": 1}, {}, True),
        ({"MatMulInteger": 36, "DynamicQuantizeLinear": 24}, {"MatMul": 12, "Add": 80}, True),
        ({"StringNormalizer": 1}, {}, True),
        ({"Gather": 90, "Concat": 40, "Unsqueeze": 70}, {"MatMul": 48}, False),
        ({"LinearClassifier": 1}, {"Conv": 20}, False),
        ({"Scaler": 1}, {"Mul": 1}, False),
    ],
)
def test_a_model_is_mostly_on_the_cpu_if_its_heavy_nodes_are(on_cpu, on_gpu, expected):
    assert is_mostly_on_cpu(on_cpu, on_gpu) == expected


@pytest.mark.parametrize(
    ("chosen", "is_mostly", "expected"),
    [
        (options({}), True, "cpu (on the GPU, the runtime would leave 'Scaler' to the CPU)"),
        (options(cuda=1), True, "cuda:1 (B; 1 of 4 nodes run on the CPU: 'Scaler')"),
        (
            options({}),
            False,
            "cuda (the workers spread over 2 GPUs; 1 of 4 nodes run on the CPU: 'Scaler')",
        ),
        (options(cuda=2), False, "none: GPU 2 was asked for, but the highest is 1"),
    ],
)
def test_a_placement_says_where_the_nodes_went(chosen, is_mostly, expected):
    nodes = {"gpu_nodes": 3, "cpu_operators": {"Scaler": 1}, "is_mostly_on_cpu": is_mostly}
    assert find_placement(chosen, TWO, LoadReport({}, {}, 0, **nodes)).description == expected


def test_tf32_is_off_unless_it_is_asked_for():
    assert cuda_provider_options(options(cuda=True), 0) == {"use_tf32": "0", "device_id": "0"}
    assert cuda_provider_options(options(cuda={"use_tf32": True}), 1)["use_tf32"] == "1"


@pytest.mark.skipif(bool(find_cuda().gpus), reason="this machine has a GPU")
def test_the_runtime_s_silent_fallback_to_the_cpu_is_caught(checker, make_spec):
    with pytest.raises(DeviceUnreachable, match="CUDA"):
        checker.run(make_spec(models.times(2), gpu=0))
