"""A body that is read in pieces gives what it would give if it were read at once."""

import json
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import strategies as st

from inference.codecs.json import document, outline
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, TooLarge
from inference.schema.element_types import BY_NAME
from inference.system.memory import HOLDING, Holding, MemoryAccount
from tests.codecs.decoding import decode, signature
from tests.codecs.json.test_readers import nearly_rectangular, outcome
from tests.codecs.strategies import echoing, elements, leaves
from tests.support.properties import for_all

sizes = st.integers(4, 60)
awkward_texts = st.text('a"\\[]{},: é', max_size=5)
any_json = st.recursive(
    st.integers(0, 99) | st.none() | awkward_texts,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(awkward_texts, inner, max_size=3),
)
TABLE = signature("int64", ("N", 1), city=("string", ("N", 1)))


@contextmanager
def in_pieces(size):
    with (
        mock.patch.multiple(outline, PIECE=size, SMALL_ARRAY=2),
        mock.patch.multiple(document, SMALL_BODY=0, LARGEST_WHOLE=0),
    ):
        yield


def whole_value(text):
    def read(reader, value):
        return reader.plain(value)

    return document.open_document(text).read(read)


@for_all(elements, nearly_rectangular() | st.recursive(leaves, st.lists), sizes, st.booleans())
def test_a_tensor_is_the_same_or_is_refused_either_way(element, value, size, is_indented):
    body = json.dumps({"x": value}, indent=1 if is_indented else None).encode()

    def read():
        return outcome(lambda: SessionsExchange(echoing(element), body).tensors["x"])

    expected = read()
    with in_pieces(size):
        found = read()
    # Of several faults, each may come upon another first.
    assert found == expected or (type(found), type(expected)) == (str, str)


@for_all(any_json, sizes)
def test_any_json_is_cut_only_between_its_items(value, size):
    with in_pieces(size):
        assert whole_value(json.dumps([value]).encode()) == [value]


@for_all(any_json, sizes, st.data())
def test_damaged_json_is_refused_even_in_an_ignored_key(value, size, data):
    text = json.dumps([value, value])
    at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 2))
    text = text[:at] + data.draw(st.sampled_from(["", *'[]{},:"\\1 '])) + text[at + cut :]
    body = f'{{"x": [1], "other": {text}}}'.encode()

    def is_accepted():
        return type(outcome(lambda: SessionsExchange(signature(), body).tensors["x"])) is tuple

    expected = is_accepted()
    with in_pieces(size):
        assert is_accepted() == expected


@pytest.mark.parametrize(
    "text", ["[[1,2,3,4,5,6],[1,2,3,4,5,6],[1,2,3,4,true,{}]]", "[1,2,3,4,5,6,7,8,9,1e999,2]"]
)
@pytest.mark.parametrize("size", [5, 9, 16, 30])
def test_a_wrong_value_is_named_by_its_place_in_the_whole_array(text, size):
    expected = outcome(lambda: decode(text))
    with in_pieces(size):
        assert outcome(lambda: decode(text)) == expected


def test_a_syntax_error_is_placed_in_the_whole_body():
    with in_pieces(8), pytest.raises(BadRequest, match=r"not valid JSON.*byte 25\)"):
        decode("[1,2,3,4,5,6,7,8,9 9,1]")


@pytest.mark.parametrize("size", [10, 50, 200])
@pytest.mark.parametrize("fault", [None, {"x": "a", "city": "b"}, {"x": 1}])
@pytest.mark.parametrize("form", ["records", "split", "twice encoded"])
def test_a_table_is_the_same_either_way(form, fault, size):
    rows = [{"x": n, "city": f"a, ]{n}", "note": 1} for n in range(30)] + [fault] * bool(fault)
    split = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
    body = json.dumps({"records": rows, "split": split, "twice encoded": json.dumps(rows)}[form])

    def read():
        try:
            exchange = SessionsExchange(TABLE, body.encode())
        except BadRequest as error:
            return str(error)
        return {name: each.tolist() for name, each in exchange.tensors.items()}, exchange.ignored

    expected = read()
    assert (type(expected) is str) == bool(fault)
    with in_pieces(size):
        assert read() == expected


def test_a_body_that_would_grow_too_much_is_refused_and_a_higher_limit_takes_it():
    body = json.dumps({"x": ["ab"] * 500_000}).encode()

    def read(limit):
        token = HOLDING.set(Holding(MemoryAccount(limit)))
        try:
            return SessionsExchange(echoing(BY_NAME["string"]), body).tensors["x"]
        finally:
            HOLDING.reset(token)

    with pytest.raises(TooLarge, match="--request-memory-limit"):
        read(2**26)
    assert read(2**28).shape == (500_000,)
