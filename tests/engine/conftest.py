import hashlib

import pytest

from inference.engine.engine import Engine
from inference.engine.load_check.checker import LoadChecker
from inference.engine.run_slots import Limits, RunSlots
from inference.engine.spec import ModelSpec
from inference.system.run_folder import RunFolder
from inference.system.worker_table import WorkerTable


@pytest.fixture
def trials(tmp_path):
    return LoadChecker(tmp_path / "trials", seconds=60, memory=2**31)


@pytest.fixture
def make_spec(tmp_path):
    def make_spec(content, gpu=None, **options):
        digest = hashlib.sha256(content).hexdigest()
        (tmp_path / f"{digest}.onnx").write_bytes(content)
        return ModelSpec(digest, tmp_path / f"{digest}.onnx", options, gpu)

    return make_spec


@pytest.fixture
def make_engine(tmp_path, trials):
    def make_engine(cpus=1, budget=2**30, gpu_memory=()):
        return Engine(
            RunSlots(
                Limits(cpus, 1, None, budget, gpu_memory), WorkerTable(RunFolder(tmp_path), 1)
            ),
            trials,
        )

    return make_engine
