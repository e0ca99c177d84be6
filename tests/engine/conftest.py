import hashlib

import pytest

from inference.engine.engine import Engine
from inference.engine.limits import Limits
from inference.engine.load_check.checker import LoadChecker
from inference.engine.onnx.backend import OnnxLoader
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.schema.options import Options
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
        return ModelSpec(digest, tmp_path / f"{digest}.onnx", Options(**options), gpu)

    return make_spec


@pytest.fixture
def make_engine(tmp_path, trials):
    def make_engine(cpus=1, budget=2**30, gpu_memory=()):
        table = WorkerTable(RunFolder(tmp_path), 1)
        slots = RunSlots(Limits(cpus, 1, None, budget, gpu_memory), table)
        return Engine(slots, trials, OnnxLoader(slots))

    return make_engine
