"""gRPC clients for the tests. They share no code with the server's codecs."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from google.protobuf import descriptor_pool
from tritonclient.utils import np_to_triton_dtype

# Otherwise each child process that a test starts would wait for gRPC's threads to pause.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# KServe's client gives its messages the same names, and one pool cannot hold both.
with mock.patch.object(descriptor_pool, "Default", return_value=descriptor_pool.DescriptorPool()):
    import grpc
    import tritonclient.grpc as triton
    from tritonclient.grpc import service_pb2 as messages
    from tritonclient.grpc import service_pb2_grpc

__all__ = ["grpc", "messages", "triton"]

Code = grpc.StatusCode
TYPED_LISTS = {
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    **{
        name: f"{name.lower()}_contents"
        for name in ("BOOL", "INT64", "UINT64", "FP32", "FP64", "BYTES")
    },
}


def triton_input(name, array):
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array)


def infer_request(model, inputs, is_typed=False, **fields):
    request = messages.ModelInferRequest(model_name=model, **fields)
    for name, array in inputs.items():
        datatype = np_to_triton_dtype(array.dtype)
        entry = request.inputs.add(name=name, datatype=datatype, shape=array.shape)
        if is_typed:
            values = array.ravel().tolist()
            if datatype == "BYTES":
                values = [each.encode() if isinstance(each, str) else each for each in values]
            getattr(entry.contents, TYPED_LISTS[datatype]).extend(values)
        else:
            request.raw_input_contents.append(triton_input(name, array)._get_content())
    return request


def outputs_of(response):
    result, outputs = triton.InferResult(response), {}
    for entry in response.outputs:
        array = result.as_numpy(entry.name)
        if entry.datatype == "BYTES":
            array = np.array([each.decode() for each in array.flat], object).reshape(array.shape)
        outputs[entry.name] = array
    return outputs


def bearer(key):
    return [("authorization", f"Bearer {key}")] if key else []


class Grpc:
    """One connection of its own, and Triton's stub on it."""

    def __init__(self, port, key=None, authority=None):
        """With `authority`, the certificate to trust as PEM, it uses TLS."""
        self.address, self.metadata = f"127.0.0.1:{port}", bearer(key)
        options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
        if authority:
            trust = grpc.ssl_channel_credentials(authority)
            self.channel = grpc.secure_channel(self.address, trust, options)
        else:
            self.channel = grpc.insecure_channel(self.address, options)
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def infer(self, model, inputs, is_typed=False, version="1", **options):
        request = infer_request(model, inputs, is_typed, model_version=version)
        options = {"metadata": self.metadata, "timeout": 120, **options}
        return outputs_of(self.stub.ModelInfer(request, **options))


@contextmanager
def failing(code, *words):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code() == code, caught.value.details()
    for word in words:
        assert word in caught.value.details()
