import json

import numpy as np
from hypothesis import strategies as st

from inference.codecs.columns import Table
from inference.codecs.exchange import Target
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from tests.support.properties import for_all

CELLS = {
    "float32": st.none() | st.floats(width=32) | st.integers(-9, 9),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "string": st.text(),
    "boolean": st.booleans(),
}
ANY_CELL = st.one_of(*CELLS.values(), st.just([1]), st.just({}))


def decoded(signature, body):
    try:
        tensors = SessionsExchange(
            signature, json.dumps(body).encode(), Table.of(signature, {})
        ).tensors
    except BadRequest:
        return None
    return {name: (each.dtype, each.shape, repr(each.tolist())) for name, each in tensors.items()}


@for_all(st.data(), st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=6), st.booleans())
def test_a_table_means_what_its_columns_mean_as_tensors(data, kinds, has_strays):
    ports = {f"c{at}": Port(f"c{at}", BY_NAME[kind], (None, 1)) for at, kind in enumerate(kinds)}
    row = {
        name: ANY_CELL if has_strays else CELLS[port.element.name] for name, port in ports.items()
    }
    rows = data.draw(st.lists(st.fixed_dictionaries(row), min_size=1, max_size=4))
    order, signature = data.draw(st.permutations(list(ports))), Signature(ports, {})
    expected = decoded(signature, {name: [[row[name]] for row in rows] for name in ports})
    assert has_strays or expected
    assert decoded(signature, rows) == expected
    split = {"columns": order, "data": [[row[name] for name in order] for row in rows]}
    assert decoded(signature, split) == expected


def matrices(widths):
    ports = {
        f"m{at}": Port(f"m{at}", BY_NAME["int64"], (None, width)) for at, width in enumerate(widths)
    }
    return Signature(ports, {})


def naming(signature, names):
    return Table.of(signature, {"table": {"columns": names}})


@for_all(st.data(), st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(1, 3))
def test_each_cell_reaches_its_place_in_any_order_and_form(data, widths, count):
    signature, names = matrices(widths), [f"c{at}" for at in range(sum(widths))]
    table, order = naming(signature, names), data.draw(st.permutations(names))
    whole = np.arange(count * len(names)).reshape(count, -1)
    rows = [{name: row[names.index(name)] for name in order} for row in whole.tolist()]
    split = {"columns": order, "data": [[*row.values()] for row in rows]}
    for body in (rows, split, {name: [row[name] for row in rows] for name in order}):
        tensors = SessionsExchange(signature, json.dumps(body).encode(), table).tensors
        assert np.array_equal(np.hstack([tensors[name] for name in signature.inputs]), whole)
        assert all(each.flags.c_contiguous for each in tensors.values())


def test_a_shadow_with_another_order_gets_the_rows_by_name_and_a_matrix_as_it_is():
    signature = matrices([2])
    table = naming(signature, ["a", "b"])
    shadow = Target("m", "2", signature, {"table": {"columns": ["b", "a"]}})
    by_name = SessionsExchange(signature, b'{"a": 1, "b": 2}', table)
    assert by_name.for_shadow(shadow).tensors["m0"].tolist() == [[2, 1]]
    assert by_name.tensors["m0"].tolist() == [[1, 2]]
    whole = SessionsExchange(signature, b'{"m0": [[1, 2]]}', table)
    assert whole.for_shadow(shadow).tensors["m0"].tolist() == [[1, 2]]
