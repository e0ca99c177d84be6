"""The grpcio server that a team would write by hand. It checks nothing at all.

python -m benchmarks.grpc.baseline threads|asyncio PORT MODEL_DIR
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from benchmarks.bare import open_bare

OPTIONS = [("grpc.so_reuseport", 1), ("grpc.max_receive_message_length", -1)]
THREADS = 4


@cache
def _load(model: str) -> tuple[Any, list[str]]:
    session = open_bare(Path(sys.argv[3], model, "1", "model.onnx"), threads=1)
    return session, [each.name for each in session.get_outputs()]


def infer(request: Any, context: object) -> Any:
    session, names = _load(request.model_name)
    feeds = {
        entry.name: np.frombuffer(raw, triton_to_np_dtype(entry.datatype)).reshape(entry.shape)
        for entry, raw in zip(request.inputs, request.raw_input_contents, strict=True)
    }
    reply = service_pb2.ModelInferResponse(model_name=request.model_name)
    for name, array in zip(names, session.run(names, feeds), strict=True):
        reply.outputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        reply.raw_output_contents.append(array.tobytes())
    return reply


async def infer_on_loop(request: Any, context: object) -> Any:
    return infer(request, context)


def _prepare(server: Any, handler: Any) -> Any:
    servicer = service_pb2_grpc.GRPCInferenceServiceServicer()
    servicer.ModelInfer = handler
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(servicer, server)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[2]}")
    return server


async def _serve_on_loop() -> None:
    server = _prepare(grpc.aio.server(options=OPTIONS), infer_on_loop)
    await server.start()
    print("ready", flush=True)
    await server.wait_for_termination()


def main() -> None:
    if sys.argv[1] == "asyncio":
        asyncio.run(_serve_on_loop())
        return
    server = _prepare(grpc.server(ThreadPoolExecutor(THREADS), options=OPTIONS), infer)
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
