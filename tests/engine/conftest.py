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


@pytest.fixture(scope="session")
def checker(tmp_path_factory):
    """Each check starts a child process, so the tests share the results through `report`."""
    return LoadChecker(tmp_path_factory.mktemp("checks"), seconds=60, memory=2**31)


@pytest.fixture
def make_spec(tmp_path):
    def make_spec(content, gpu=None, **options):
        digest = hashlib.sha256(content).hexdigest()
        (tmp_path / f"{digest}.onnx").write_bytes(content)
        return ModelSpec(digest, tmp_path / f"{digest}.onnx", Options(**options), gpu)

    return make_spec


@pytest.fixture
def make_slots(tmp_path):
    folder = RunFolder(tmp_path)
    folder.root.mkdir(exist_ok=True)
    table = WorkerTable(folder, 1)

    def make_slots(cpus=1, budget=2**30, **limits):
        return RunSlots(Limits(cpus, 1, None, budget, **limits), table)

    return make_slots


@pytest.fixture
def make_engine(make_slots, checker):
    def make_engine(slots=None, **limits):
        slots = slots or make_slots(**limits)
        return Engine(slots, checker, OnnxLoader(slots))

    return make_engine
