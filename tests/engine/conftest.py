import hashlib

import pytest

from inference.engine.board import Board
from inference.engine.core import Engine
from inference.engine.host import Host, Limits
from inference.engine.spec import ModelSpec
from inference.engine.trials import Trials


@pytest.fixture
def trials(tmp_path):
    return Trials(tmp_path / "trials", seconds=60, memory=2**31)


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
        return Engine(Host(Limits(cpus, 1, None, budget, gpu_memory), Board(tmp_path, 1)), trials)

    return make_engine
