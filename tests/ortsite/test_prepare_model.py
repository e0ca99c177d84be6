from contextlib import suppress

import pytest
from hypothesis import strategies as st

from inference.errors import BadRequest
from ortsite.commands.prepare_model import parse
from tests.support.properties import for_all


def test_the_grammar():
    text = """a:1 b:v2(cuda=0, session_options.intra_op_num_threads=4, extensions=/x.so,
        extensions=/y.so, session_options.config_entries.session.disable_prepacking=true,
        input_shape.a.b=[1, -1], session_options.logid=007)  c:nested/1 *"""
    session_options = {
        "intra_op_num_threads": 4,
        "config_entries": {"session.disable_prepacking": True},
        "logid": "007",
    }
    option = {"cuda": 0, "session_options": session_options, "extensions": ["/x.so", "/y.so"]}
    assert parse(text) == [
        ("a", "1", {}),
        ("b", "v2", {**option, "input_shape": {"a.b": [1, -1]}}),
        ("c", "nested/1", {}),
        ("*", "", {}),
    ]


@pytest.mark.parametrize(
    "text", ["a", "a:1(", "a:1(cuda)", "a:1(cuda=1, cuda=0)", "a:1(cuda=1, cuda.x=1)"]
)
def test_a_mistake_is_refused(text):
    with pytest.raises(BadRequest, match="--prepare-model"):
        parse(text)


@for_all(
    st.lists(st.sampled_from([*"a1:(),=.[]* ", "a:1(", "cuda", "extensions", "input_shape"])).map(
        "".join
    )
)
def test_any_text_is_parsed_or_refused(text):
    with suppress(BadRequest):
        assert all(entry.model for entry in parse(text))
