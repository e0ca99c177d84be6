import datetime
import decimal
import random

import numpy as np
import psutil
import pyarrow as pa
import pytest

from inference.codecs.table_files import bodies, formats
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest, TooLarge
from inference.system import memory
from tests.support.table_files import arrow, parquet

LIMIT = 2**20


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    yield
    bodies.fork_server.stop()


def read(body, element="float32", keep=(), limit=LIMIT):
    form = formats.by_start(body) or formats.PARQUET
    return bodies.read_body(body, form, Wanted({"x": element}, keep), limit)[0]


@pytest.mark.parametrize(
    ("cells", "element", "values"),
    [
        (pa.array([1.5, None]), "float32", [1.5, np.nan]),
        (pa.array([1, None], pa.int8()), "bfloat16", [1, np.nan]),
        (pa.array([2.0, -3.0]), "int4", [2, -3]),
        (pa.array([True, False]), "float64", [1, 0]),
        (pa.array([decimal.Decimal("1.234")]), "float64", [1.234]),
        (pa.array(["1,5", None]), "float64", [1.5, np.nan]),
        (pa.array([2**64 - 1], pa.uint64()), "uint64", [2**64 - 1]),
        (pa.array(["b", "a", "b"]).dictionary_encode(), "string", ["b", "a", "b"]),
        (pa.array(["ž"], pa.string_view()), "string", ["ž"]),
    ],
)
def test_a_column_gets_the_models_type(cells, element, values):
    found = read(arrow({"X": cells}), element).columns["x"]
    assert found.dtype.name == element.replace("string", "object")
    np.testing.assert_equal(found.tolist(), values)


@pytest.mark.parametrize(
    ("cells", "element", "words"),
    [
        ([1.0, 1.5], "int64", "row 1, column 'x': expected an integer"),
        ([1, None], "int64", "row 1, column 'x': .* got an empty cell"),
        ([0, 256], "uint8", "row 1, column 'x': expected an integer from 0 to 255"),
        ([1e39], "float32", "a number that float32 can hold"),
        (["a", None], "string", "row 1, column 'x': expected text"),
        ([7], "string", "expected text in each cell, got the type 'int64'"),
        ([datetime.date(2020, 1, 1)], "float32", "got the type 'date32"),
    ],
)
def test_a_value_is_never_changed_to_fit(cells, element, words):
    with pytest.raises(BadRequest, match=words):
        read(parquet({"x": cells}), element)


def test_a_file_with_no_rows_says_so():
    with pytest.raises(BadRequest, match="no rows"):
        read(parquet({"x": pa.array([], pa.float32())}))


def test_kept_columns_keep_their_types():
    kept = {"at": pa.array([1], pa.timestamp("ns", "UTC")), "a.b": [[{"n": 1}]], "id": ["007"]}
    batch = read(parquet({"x": [1], "a": [{"b": 2}], **kept}), keep=list(kept))
    assert batch.kept.to_pandas().equals(pa.table(kept).to_pandas())


def inflating():
    zeros, codes = np.zeros(20_000_000, np.float32), pa.array(np.zeros(10_000, np.int8))
    repeated = pa.DictionaryArray.from_arrays(codes, ["a" * 50_000])
    yield parquet({"x": zeros[:4_000_000]}, compression="zstd")
    yield arrow({"x": zeros}, compression="zstd")
    yield parquet({"x": repeated}, store_schema=False, compression="zstd")
    yield arrow({"x": repeated})
    yield arrow({"x": pa.RunEndEncodedArray.from_arrays([2**31 - 1], [1.0])})
    yield arrow({"x": pa.nulls(2**26)})


def test_a_small_file_that_inflates_is_refused_and_takes_none_of_the_workers_memory():
    for body in list(inflating()):
        assert len(body) < 100_000
        before = pa.default_memory_pool().total_bytes_allocated()
        with pytest.raises(TooLarge, match="--request-payload-limit"):
            read(body, "string")
        assert pa.default_memory_pool().total_bytes_allocated() == before


def test_a_file_that_needs_more_than_its_size_suggests_is_read_again_with_more():
    body = arrow({"x": np.zeros(10_000_000, np.float32)}, compression="zstd")
    assert len(read(body, limit=64 * LIMIT)) == 10_000_000


def test_the_childs_memory_comes_out_of_the_account_before_it_starts(monkeypatch):
    account = memory.MemoryAccount(64 * LIMIT)
    memory.Holding(account, "another").hold(45 * LIMIT)
    monkeypatch.setattr(bodies.fork_server, "fork", None)
    token = memory.HOLDING.set(memory.Holding(account))
    with pytest.raises(memory.NoRoom):
        read(parquet({"x": [1]}))
    memory.HOLDING.reset(token)


@pytest.mark.parametrize("write", [parquet, arrow])
def test_a_damaged_file_is_read_or_refused(write):
    whole, chance = write({"x": ["a", "bb"] * 20, "k": [[1], []] * 20}), random.Random(0)
    refusals = 0
    for _ in range(15):
        body = bytearray(whole)
        for _ in range(6):
            body[chance.randrange(12, len(body))] = chance.choice([0, 127, 255])
        try:
            read(bytes(body), "string", keep=None).kept.validate(full=True)
        except BadRequest, TooLarge:
            refusals += 1
    assert refusals
    with pytest.raises(BadRequest, match="damaged, cut short"):
        read(whole[:-20], "string")


def test_a_reader_that_crashes_is_a_refusal(monkeypatch):
    fork = bodies.fork_server.fork

    def crashing(streams):
        child = fork(streams)
        psutil.Process(child.pid).kill()
        return child

    monkeypatch.setattr(bodies.fork_server, "fork", crashing)
    with pytest.raises(BadRequest, match="it crashed Parquet's reader"):
        read(parquet({"x": [1]}))
