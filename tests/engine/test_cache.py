"""Which models are loaded, and which make room for another."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inference.engine.cache import ModelCache
from inference.engine.onnx.backend import OnnxLoader
from tests.engine.running import infer
from tests.support import models
from tests.support.clients import eventually


def test_a_model_is_built_once_however_many_want_it(make_slots, make_spec, checker):
    slots, spec = make_slots(), make_spec(models.times(2))
    cache = ModelCache(slots, checker, OnnxLoader(slots), lambda spec: None, lambda *event: None)
    with ThreadPoolExecutor(8) as pool:
        loaded = set(pool.map(lambda _: cache.get(spec, time.monotonic() + 60), range(8)))
    assert len(loaded) == 1


def test_the_least_recently_used_model_makes_room(make_engine, make_spec, checker):
    specs = [make_spec(models.dense(seed=seed)[0]) for seed in range(3)]
    costs = [checker.report(spec).memory_per_worker(1) for spec in specs]
    engine = make_engine(budget=sum(costs) - 1)
    for at in (0, 1, 0, 2):
        infer(engine, specs[at], x=np.ones((1, 600), np.float32))
    assert engine.warm_keys() == {specs[0].key, specs[2].key}


def test_a_model_that_is_in_use_finishes_before_its_room_is_taken(
    make_slots, make_engine, make_spec, checker
):
    slots = make_slots(cpus=2, budget=1)
    engine, slow, other = (
        make_engine(slots),
        make_spec(models.looping()),
        make_spec(models.times(2)),
    )
    checker.report(other)  # The slow run might otherwise end while this is being checked.
    infer(engine, slow, steps=np.array(1))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(infer, engine, slow, steps=np.array(10_000))
        eventually(slots.running)
        assert infer(engine, other, x=np.float32([1]))[0] == [2]
        assert not slots.running()
    assert running.result()[0] == [128]


@pytest.mark.slow
def test_what_a_preset_keeps_warm_and_what_an_alias_names_are_evicted_last(
    make_engine, make_spec, checker
):
    specs = [make_spec(models.dense(seed=seed)[0], keep_warm=seed == 0) for seed in range(5)]
    costs = [checker.report(spec).memory_per_worker(1) for spec in specs]
    engine = make_engine(budget=3 * max(costs))
    engine.favour({specs[1].key})
    for spec in specs:
        infer(engine, spec, x=np.ones((1, 600), np.float32))
    assert (
        {specs[0].key, specs[1].key, specs[4].key}
        <= engine.warm_keys()
        < {spec.key for spec in specs}
    )


def test_a_tokenizer_counts_towards_the_budget_and_goes_with_its_model(
    make_engine, make_spec, checker, tmp_path, monkeypatch
):
    specs, size = [make_spec(models.times(factor)) for factor in (2, 3)], 2**20
    costs = [checker.report(spec).memory_per_worker(1) for spec in specs]
    engine, path = make_engine(budget=sum(costs) + size), tmp_path / "tokenizer.json"
    path.write_bytes(bytes(size))
    for spec in specs:
        infer(engine, spec, x=np.float32([1]))
    # What other tests' threads free meanwhile would blur a real measurement.
    readings = iter([100 * size, 120 * size])
    monkeypatch.setattr("inference.engine.loaded_model.private_memory", lambda: next(readings))
    for _ in range(2):
        engine.companion(specs[1], path, lambda path: "a tokenizer", time.monotonic() + 60)
    assert engine.memory_used() == costs[1] + 20 * size
    assert engine.warm_keys() == {specs[1].key}
    engine.retain(())
    assert engine.memory_used() == 0
