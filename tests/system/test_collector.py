import gc
from unittest import mock

import pytest

from inference.system import collector


@pytest.mark.parametrize(
    ("versions", "generation", "slow", "freezes"),
    [(499, 2, -1, 0), (1000, 2, -1, 2), (1000, 1, -1, 0), (1000, 2, 60, 0)],
)
def test_only_slow_full_collections_beside_many_versions_freeze(
    monkeypatch, versions, generation, slow, freezes
):
    monkeypatch.setattr(collector, "SLOW_SECONDS", slow)
    monkeypatch.setattr(gc, "freeze", freeze := mock.Mock())
    freezer = collector.Freezer()
    freezer.note_versions(versions)
    for phase in ("start", "stop") * 5:
        freezer.watch(phase, {"generation": generation})
    assert freeze.call_count == freezes
