import time

import pytest

from inference.engine import run_slots

GIB = 2**30


@pytest.mark.parametrize(
    ("machine", "used", "is_out"),
    [(10, 9, False), (10, 9.6, True), (100, 12, False), (100, 14, True), (8, 8, False)],
)
def test_a_run_is_out_of_memory_before_the_kernel_would_kill(
    make_slots, make_spec, monkeypatch, machine, used, is_out
):
    monkeypatch.setattr(run_slots, "usable_memory", lambda: machine * GIB)
    monkeypatch.setattr(run_slots, "private_memory", lambda: used * GIB)
    slots = make_slots(budget=6 * GIB, run_memory=3 * GIB)
    slots.begin_run(make_spec(b""), time.monotonic() + 60, lambda: None)
    assert slots.is_out_of_memory() is is_out
