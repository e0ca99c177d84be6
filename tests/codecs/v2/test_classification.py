import json

import numpy as np
import pytest

from inference.codecs.exchange import Target
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature


def test_no_classes_are_ranked_from_nan():
    element = BY_NAME["float32"]
    signature = Signature({"x": Port("x", element, ("N",))}, {"y": Port("y", element, None)})
    request = {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [3]}],
        "outputs": [{"name": "y", "parameters": {"classification": 1}}],
    }
    target = Target("m", "1", signature, batch_input="x")
    exchange = V2Exchange(target, json.dumps(request).encode(), b"")
    with pytest.raises(BadRequest, match="output 'y': row 1 has NaN"):
        exchange.encode([np.float32([[1, 2], [3, np.nan]])])
    assert b"2.000000:1" in exchange.encode([np.float32([[-np.inf, 2]])])
