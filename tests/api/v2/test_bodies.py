"""What the Open Inference Protocol's infer call takes and refuses."""

import gzip
import json
import struct

import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.models import STRING
from tests.support.protocols import HEADER_LENGTH
from tests.support.v2 import ENTRY, X


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.two_outputs())


def test_a_raw_binary_request(api, name):
    reply = api.post(
        f"/v2/models/{name}/infer", content=X[:2].tobytes(), headers={HEADER_LENGTH: "0"}
    )
    assert (
        reply.content[int(reply.headers[HEADER_LENGTH]) :]
        == (-X[:2]).tobytes() + (2 * X[:2]).tobytes()
    )
    text = api.serve(models.identity(STRING, [1]))
    reply = api.post(f"/v2/models/{text}/infer", content="é".encode(), headers={HEADER_LENGTH: "0"})
    assert reply.content.endswith(struct.pack("<I", 2) + "é".encode())


SIZED = {"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}


@pytest.mark.parametrize(
    ("request_", "tail", "words"),
    [
        ({"inputs": [ENTRY], "outputs": [{"name": "nope"}]}, b"", "no output 'nope'"),
        ({"inputs": [ENTRY], "outputs": [{"name": "double"}] * 2}, b"", "more than once"),
        ({"inputs": [ENTRY, ENTRY]}, b"", "more than once"),
        ({"inputs": []}, b"", "missing input: 'x'"),
        ({"inputs": [{**ENTRY, "name": "X"}]}, b"", "did you mean 'x'"),
        ({"inputs": [{**ENTRY, "shape": [-1, 2]}]}, b"", "got -1"),
        ({"inputs": [{**ENTRY, "shape": [2, 2], "data": [1, 2, 3]}]}, b"", "takes 4 values, got 3"),
        (
            {"inputs": [{**ENTRY, "shape": [3, 2], "data": [[1, 2, 3]] * 2}]},
            b"",
            "nested as [2, 3]",
        ),
        ({"inputs": [{**ENTRY, "shape": [2**62, 2]}]}, b"", "values, got 2"),
        ({"inputs": [{**ENTRY, "datatype": "FP64"}]}, b"", "expected 'FP32'"),
        ({"inputs": [SIZED]}, bytes(7), "7 bytes are left"),
        ({"inputs": [SIZED]}, bytes(9), "belong to no input"),
        ({"inputs": [{**SIZED, "shape": [2, 2]}]}, bytes(8), "takes 16 bytes"),
    ],
)
def test_a_bad_request_names_its_cause_and_the_next_one_works(api, name, request_, tail, words):
    url, header = f"/v2/models/{name}/infer", json.dumps(request_).encode()
    refused(
        api.post(url, content=header + tail, headers={HEADER_LENGTH: str(len(header))}), 400, words
    )
    assert ok(api.post(url, json={"inputs": [ENTRY]}))["outputs"][0]["data"] == [-1, -2]


def test_compressed_bodies_are_checked_and_limited(api, name):
    def post(content, encoding="gzip"):
        return api.post(
            f"/v2/models/{name}/infer", content=content, headers={"Content-Encoding": encoding}
        )

    refused(post(gzip.compress(b" " * 2**26)), 413, "inflates past", "32 MiB")
    refused(post(gzip.compress(json.dumps({"inputs": [ENTRY]}).encode())[:-4]), 400, "whole gzip")
    refused(post(b"{}"), 400, "not valid gzip")
    refused(post(b"{}", "br"), 415, "gzip or deflate")


def test_v2_names_what_it_ignores_in_a_header(api):
    url = f"/v2/models/{api.serve(models.times(2))}/infer"
    inputs = [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]

    def send(parameters):
        return api.post(url, content=json.dumps({"inputs": inputs, "parameters": parameters}))

    assert "X-Ignored" not in send({"timeout": 10**7}).headers
    assert send({"hurry": 1, "ž,\r\n\ud800": 1}).headers["X-Ignored"] == (
        "parameters.hurry,parameters.%C5%BE%2C%0D%0A%5Cud800"
    )
    many = send(dict.fromkeys(map(str, range(1000)), 1)).headers["X-Ignored"]
    assert (len(many) < 1100, many[-4:]) == (True, ",...")
    refused(send({"sequence_id": 3}), 400, "sequence_id")
