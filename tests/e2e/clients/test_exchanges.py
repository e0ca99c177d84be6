import json
from pathlib import Path

import numpy as np
import onnxruntime as ort

from benchmarks.models import ensure
from tests.support.clients import Api

EXCHANGES = Path(__file__).parents[2] / "data" / "sessions-api-exchanges.jsonl"


def assert_matches(got, expected):
    if isinstance(expected, list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair)
    elif isinstance(expected, float):
        np.testing.assert_allclose(got, expected, rtol=1e-5)
    elif not isinstance(expected, dict):
        assert got == expected
    elif "error" in expected:
        assert got["error_type"] == expected["error_type"]
    elif "created_at" in expected:  # A session, to which we may add fields.
        for name, value in expected.items():
            assert bool(got[name]) == bool(value) if name.endswith("_at") else got[name] == value
    else:
        assert got.keys() == expected.keys()
        for name, value in expected.items():
            assert_matches(got[name], value)


def test_what_onnxruntime_server_was_recorded_to_answer(start, tmp_path):
    ensure(tmp_path / "models", "tiny")
    with Api(start("--anonymous", "manage").url).fresh() as api:
        for exchange in map(json.loads, EXCHANGES.read_text().splitlines()):
            print(exchange["about"])
            reply = api.request(exchange["method"], exchange["path"], content=exchange["body"])
            assert reply.status_code == exchange["status"], reply.text
            if exchange["content_type"] == "application/json":
                assert reply.headers["content-type"] == "application/json"
                assert_matches(reply.json(), json.loads(exchange["reply"]))
            elif reply.status_code == 200:
                assert reply.headers["content-type"] == "text/plain"
                assert reply.text == exchange["reply"].replace("1.32.0", ort.__version__)
