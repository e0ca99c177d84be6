"""The categories that are found in scikit-learn's own exports."""

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer as by_column
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from inference.engine.load_check.category_flow import MOST_IN_COLUMN
from inference.engine.load_check.inspection import read_signature
from inference.engine.onnx.runtime import open_session
from inference.schema.categories import Categories, by_input
from inference.schema.options import Options
from inference.schema.signature import Signature
from tests.support import tables

FRAME = pd.DataFrame({"a": [*"xyz"], "b": [*"pqp"], "c": [3, 5, 7], "d": np.float32([2, 4, 6])})
A, B, C, D = ["x", "y", "z"], ["p", "q"], [3, 5, 7], [2, 4, 6]
FILLING = SimpleImputer(strategy="constant", missing_values="", fill_value="none")


def categories_of(content):
    session = open_session(content, Options(), None, 1)
    stored = read_signature(session, onnx.load_from_string(content)).to_json()
    return Signature.from_json(stored).categories


@pytest.mark.parametrize(
    ("encoder", "rows", "expected"),
    [
        (by_column((OneHotEncoder(), ["b", "c"])), FRAME, {"b": [B], "c": [C]}),
        (by_column((OneHotEncoder(drop="first"), ["d"])), FRAME, {"d": [D]}),
        (by_column((OrdinalEncoder(), ["a", "b"])), FRAME, {"a": [A], "b": [B]}),
        (
            by_column((make_pipeline(FILLING, OneHotEncoder()), ["b", "a"])),
            FRAME,
            {"a": [A], "b": [B]},
        ),
        (OneHotEncoder(), FRAME[["a", "b"]].to_numpy(str), {"X": [A, B]}),
        (
            by_column((OneHotEncoder(), [1]), remainder="passthrough"),
            FRAME[["c", "d"]].to_numpy(np.float32),
            {"X": [None, D]},
        ),
        (make_pipeline(StandardScaler(), OneHotEncoder()), np.float32([[10], [30]]), {}),
    ],
)
def test_each_column_gets_the_categories_of_its_own_encoder(encoder, rows, expected):
    found = categories_of(to_onnx(encoder.fit(rows), rows).SerializeToString())
    assert {
        name: [each and each.values for each in columns] for name, columns in found.items()
    } == expected


@pytest.mark.parametrize(("last", "may_respell"), [("z", True), ("z ", False)])
def test_only_some_are_kept_and_one_with_spaces_among_the_rest_stops_respelling(last, may_respell):
    every = ["a\0", *map(str, range(MOST_IN_COLUMN)), last]
    ((found,),) = categories_of(tables.one_hot(every)).values()
    assert (found.values, found.may_respell) == (every[1:MOST_IN_COLUMN], may_respell)


def test_a_cell_gets_its_category_s_spaces_unless_it_is_a_category_itself():
    every = ["a", " a", " b", "c"]
    cells = np.array(["a", " a", "a ", "b", " c\t", " other "], object)
    respelt = Categories.of(every, every).respell(cells)
    assert respelt.tolist() == ["a", " a", "a", " b", "c", "other"]


def test_an_accent_is_matched_whether_it_is_one_character_or_two():
    every = ["\xe9", "a\u0301"]
    cells = np.array(["e\u0301", "\xe1"], object)
    assert Categories.of(every, every).respell(cells).tolist() == every


def test_a_category_that_every_use_knows_comes_first():
    uses = [("x", [Categories(["a", "b"], True)]), ("x", [Categories(["b", "c"], False)])]
    assert by_input(uses) == {"x": [Categories(["b", "a", "c"], False)]}
