import json

import pytest

from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from tests.codecs.decoding import signature


@pytest.mark.parametrize(
    "body",
    [
        b'\xef\xbb\xbf{\r\n"x": [1, 2]\r\n}\r\n',
        b'{"note": "[", "x": [1, 2], "other": [[1], 2], "note": 1}',
        b'{"x\\u0000": [9], "x": [1, 2]}',
        json.dumps('{"x": [1, 2]}').encode(),
    ],
)
def test_a_body_as_clients_send_it_gives_the_same_tensor(body):
    assert SessionsExchange(signature(), body).tensors["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"x": [1]}'.encode("utf-16"), "save it as UTF-8"),
        ('{"x": [1]}'.encode("utf-16-le"), "save it as UTF-8"),
        ('{"x": [1], "é": 1}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"x": [1], "x": [2]}', "'x' is given more than once"),
        (b'{"x": [1],}', "not valid JSON.*line 1"),
        (b"", "empty"),
        (b"[1]", "must be a JSON object"),
    ],
)
def test_a_broken_body_is_refused_with_the_cause(body, message):
    with pytest.raises(BadRequest, match=message):
        SessionsExchange(signature(), body)
