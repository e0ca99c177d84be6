import pyarrow as pa
import pytest

from inference.codecs.table_files.arrow_reader import BATCH_BYTES, ArrowReader
from inference.codecs.table_files.formats import ARROW_STREAM, PARQUET
from inference.codecs.table_files.selection import Wanted
from tests.support.table_files import arrow, parquet

ROWS, NOTE = 4000, "n" * 10_000


@pytest.mark.parametrize(
    ("form", "write", "options"),
    [
        (PARQUET, parquet, {"store_schema": False}),
        (PARQUET, parquet, {}),
        (ARROW_STREAM, arrow, {}),
    ],
    ids=["texts", "categories", "Arrow"],
)
def test_a_batch_stays_small_though_the_file_stores_a_repeated_text_once(form, write, options):
    notes = pa.DictionaryArray.from_arrays(pa.array([0] * ROWS, pa.int32()), [NOTE])
    content = write({"x": range(ROWS), "note": notes}, **options)
    reader = ArrowReader(pa.BufferReader(content), form, Wanted({"x": "int64"}, ["note"]))
    numbers = []
    for batch in reader:
        assert batch.memory() < 1.1 * BATCH_BYTES
        assert batch.kept["note"].to_pylist() == [NOTE] * len(batch)
        numbers += batch.columns["x"].tolist()
    assert numbers == list(range(ROWS))
