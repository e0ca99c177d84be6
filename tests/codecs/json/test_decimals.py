"""A decimal is an integer only if it was written as a whole number."""

import pytest

from inference.codecs.exchange import Target
from inference.codecs.json.document import Document
from inference.codecs.sessions import SessionsExchange
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature

V2_INPUT = '{"name": "x", "datatype": "INT64", "shape": [1], "data": [#]}'
# Each body has # for the number, and @ for what decides which reader takes it.
FORMS = {
    "tensors": ("x", '{"x": [#], "other": @}'),
    "many tensors": ("xabc", '{"x": [#], "a": [1], "b": [1], "c": [1], "other": @}'),
    "one row": ("x", '{"x": #, "other": @}'),
    "records": ("xa", '[{"a": 1.0, "x": #, "other": @}]'),
    "split": ("x", '{"columns": ["x", "other"], "data": [[#, @]]}'),
    "tcp": ("x", '{"data": {"x": [#]}, "other": @}'),
    "v2": ("x", f'{{"inputs": [{V2_INPUT}], "other": @}}'),
}


@pytest.fixture(params=[(form, other) for form in FORMS for other in ("0", "NaN")], ids=str)
def read(request):
    form, other = request.param
    names, template = FORMS[form]
    signature = Signature({name: Port(name, BY_NAME["int64"], ("N",)) for name in names}, {})

    def read(number):
        body = template.replace("#", number).replace("@", other).encode()
        if form == "v2":
            return V2Exchange(Target("m", "1", signature), body, b"").tensors["x"].item()
        sent = Document(body) if form == "tcp" else body
        return SessionsExchange(signature, sent).tensors["x"].item()

    return read


def test_a_decimal_that_only_rounds_to_a_whole_number_is_refused(read):
    for number in (
        "1.0000000000000000001",
        "0.99999999999999999999",
        "100000000000000000001e-20",
        "4503599627370497.5",
        "1e-400",
        "-1E-99999999999999999999",
    ):
        with pytest.raises(BadRequest, match="expected an integer") as error:
            read(number)
        assert str(error.value).endswith(f"got {number}")
        assert number not in error.value.without_values


def test_a_whole_number_may_be_written_as_a_decimal(read):
    written = ["2.0", "2e3", "2.00000000000000000000", "4503599627370497.0", "0e-400", "250e-1"]
    assert list(map(read, written)) == [2, 2000, 2, 4503599627370497, 0, 25]


def test_a_float_input_still_takes_the_nearest_float():
    kinds = {"whole": "int64", "real": "float64"}
    signature = Signature({name: Port(name, BY_NAME[kinds[name]], None) for name in kinds}, {})
    body = b'{"whole": [2.0], "real": [1.0000000000000000001, 1e-400]}'
    assert SessionsExchange(signature, body).tensors["real"].tolist() == [1, 0]
