"""Runs a model over each protocol, with encoders that share no code with the server's."""

import json

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from tests.support.clients import EXECUTE, strict_json

PROTOCOLS = ("rest", "tcp", "v2", "binary")
HEADER_LENGTH = "Inference-Header-Content-Length"


class Refused(Exception):
    pass


def plain(value):
    if isinstance(value, list):
        return [plain(each) for each in value]
    return None if value is None else value.tolist()


def call(protocol, api, tcp, name, inputs, version="1"):
    """The outputs by name: arrays over v2, and plain JSON otherwise."""
    if protocol in ("v2", "binary"):
        return _call_v2(
            api, f"/v2/models/{name}/versions/{version}/infer", inputs, protocol == "binary"
        )
    data = {key: plain(value) for key, value in inputs.items()}
    if protocol == "tcp":
        task, reply = tcp.call(EXECUTE, model=name, version=version, data=data)
        return _unless_error(task == EXECUTE, reply)
    reply = api.run(name, data, version)
    return _unless_error(reply.status_code == 200, strict_json(reply.content))


def _unless_error(succeeded, reply):
    if not succeeded:
        raise Refused(f"{reply['error_type']}: {reply['error']}")
    return reply


def _call_v2(api, url, inputs, binary):
    if binary:
        tensors = [
            InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            for name, array in inputs.items()
        ]
        for tensor, array in zip(tensors, inputs.values(), strict=True):
            tensor.set_data_from_numpy(array)
        body, length = InferenceServerClient.generate_request_body(tensors)
        reply = api.post(url, content=body, headers={HEADER_LENGTH: str(length or len(body))})
    else:
        entries = [
            {
                "name": name,
                "shape": array.shape,
                "datatype": np_to_triton_dtype(array.dtype),
                "data": array.ravel().tolist(),
            }
            for name, array in inputs.items()
        ]
        reply = api.post(url, content=json.dumps({"inputs": entries}))
    end = int(reply.headers.get(HEADER_LENGTH, len(reply.content)))
    header = _unless_error(reply.status_code == 200, strict_json(reply.content[:end]))
    parsed = InferenceServerClient.parse_response_body(reply.content, header_length=end)
    outputs = {}
    for entry in header["outputs"]:
        assert ("data" not in entry) == binary
        if entry["datatype"] == "BYTES":
            texts = (
                [each.decode() for each in parsed.as_numpy(entry["name"]).flat]
                if binary
                else entry["data"]
            )
            array = np.array(texts, object)
        elif binary:
            array = parsed.as_numpy(entry["name"])
        else:
            array = np.array(
                entry["data"],
                np.float64 if "F" in entry["datatype"] else triton_to_np_dtype(entry["datatype"]),
            )
            array = array.astype(triton_to_np_dtype(entry["datatype"]))
        outputs[entry["name"]] = array.reshape(entry["shape"])
    return outputs
