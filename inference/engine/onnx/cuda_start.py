"""Starts CUDA in a process, so that a GPU's own failure is not taken for a model's."""

from functools import cache

from inference.engine.onnx.arena import NOTHING
from inference.engine.onnx.runtime import open_session
from inference.errors import DeviceUnreachable, ServerError
from inference.schema.options import Options


@cache
def start_device(gpu: int) -> None:
    """Makes this process's context on the GPU. After a failure, the next call tries again."""
    try:
        open_session(NOTHING, Options(), gpu, threads=1)
    except ServerError as error:
        raise DeviceUnreachable(f"GPU {gpu} cannot be reached: {error}") from None
