import json

from hypothesis import strategies as st

from inference.codecs.columns import Table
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
