import csv
import io

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

from inference.codecs.table_files.formats import CSV, PARQUET, accepted
from inference.codecs.table_files.outputs import beside, table_of
from inference.codecs.table_files.writing import dump_table
from inference.errors import BadRequest


def as_csv(columns):
    content, escaped = dump_table(pa.table(columns), CSV)
    return list(csv.reader(io.StringIO(content.decode(), newline=""))), escaped


def test_a_text_that_would_be_a_formula_stays_text():
    texts = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t1", "\uff1d1"]
    rows, escaped = as_csv({"=name": texts})
    assert rows == [[f"'{text}"] for text in ["=name", *texts]]
    assert escaped == 8


def test_any_other_text_is_written_as_it_is():
    texts = ["007", "-5", "+1,5", "-1e-3", "-", "", "NA", "a=b", 'say "hi",\nthen go', "'=1"]
    assert as_csv({"id": texts}) == ([[text] for text in ["id", *texts]], 0)


def test_each_output_becomes_columns():
    outputs = {
        "label": np.array([["a"], ["b"]], object),
        "p": np.array([[0.5, 1], [2, 4]], ml_dtypes.bfloat16),
        "named": np.int64([[1, 2], [3, 4]]),
        "map": [{"no": 0.25, "yes": 0.75}, {"no": 1.0, "yes": 0.0}],
    }
    scored = table_of(outputs, lambda name: ["x", "y"] if name == "named" else [])
    assert beside(pa.table({"label": [1, 2]}), scored).to_pylist()[0] == {
        "label": 1,
        "predicted_label": "a",
        "p_0": 0.5,
        "p_1": 1,
        "named_x": 1,
        "named_y": 2,
        "map_no": 0.25,
        "map_yes": 0.75,
    }


def test_a_wide_output_is_a_list_that_csv_spreads_with_every_digit():
    values = np.random.default_rng(0).random((3, 101), np.float32)
    table = table_of({"y": values})
    assert table.column_names == ["y"]
    header, *rows = as_csv(table)[0]
    assert header[-1] == "y_100"
    np.testing.assert_equal(np.float32(rows), values)


def test_a_type_that_csv_cannot_hold_is_refused():
    with pytest.raises(BadRequest, match="column 'k': CSV cannot hold"):
        as_csv({"k": [{"a": 1}]})


def test_the_accept_header_chooses_by_weight():
    assert accepted("text/csv;q=0.5, application/vnd.apache.parquet") is PARQUET
    assert accepted("application/json, text/csv;q=0.9") is None
    assert accepted("*/*") is accepted("text/csv;q=0") is None
