import pytest

from inference.serving import inline
from tests.serving.fakes import Worker


@pytest.fixture
def worker(tmp_path, monkeypatch):
    # Every answer counts as a quick one, so that a busy machine does not change a test's path.
    monkeypatch.setattr(inline, "INLINE_NS", 10**12)
    return Worker(tmp_path)
