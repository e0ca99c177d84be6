import os
import subprocess
import sys

import pytest

from inference.engine.devices import Cuda, Gpu, choose_gpu, describe_device, find_cuda
from inference.engine.onnx.runtime import cuda_provider_options
from inference.errors import BadRequest, LoadFailed
from inference.schema.options import clean_request_options, resolve
from inference.system import resources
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
    assert "no usable GPU" in describe_device(options({}), NONE)
    assert describe_device(options(cuda=1), TWO) == "cuda:1 (B)"


def test_tf32_is_off_unless_it_is_asked_for():
    assert cuda_provider_options(options(cuda=True), 0) == {"use_tf32": "0", "device_id": "0"}
    assert cuda_provider_options(options(cuda={"use_tf32": True}), 1)["use_tf32"] == "1"


@pytest.mark.parametrize("name", ["enable_cuda_graph", "user_compute_stream", "gpu_external_alloc"])
def test_unsafe_provider_options_are_refused(name):
    with pytest.raises(BadRequest, match=f"{name} is not allowed"):
        options(cuda={name: "1"})


@pytest.mark.skipif(bool(find_cuda().gpus), reason="this machine has a GPU")
def test_the_runtime_s_silent_fallback_to_the_cpu_is_caught(trials, make_spec):
    with pytest.raises(LoadFailed, match="CUDA"):
        trials.run(make_spec(models.times(2), gpu=0))


def test_cpus_follow_the_affinity():
    code = "from inference.system.resources import usable_cpus; print(usable_cpus())"
    one = str(min(os.sched_getaffinity(0)))
    assert subprocess.check_output(["taskset", "-c", one, sys.executable, "-c", code]) == b"1\n"


def test_limits_follow_the_control_group_and_its_parents(tmp_path, monkeypatch):
    files = {
        "self": b"0::/pod/app\n",
        "pod/cpu.max": b"50000 100000",
        "pod/app/cpu.max": b"max 100000",
    }
    models.write(tmp_path, {**files, "pod/app/memory.max": b"123456789\n"})
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "self")
    assert (resources.usable_cpus(), resources.usable_memory()) == (1, 123456789)
