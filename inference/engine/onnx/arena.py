"""One CPU arena for all of a worker's sessions, whose limit turns a huge run into an error."""

import onnxruntime as ort

from inference.engine.onnx.runtime import WEIGHTS_OUTSIDE_ARENA, open_session, shrinking
from inference.schema.options import Options

# A model with no input, whose output `y` is the constant 0. Building it would take importing onnx.
NOTHING = (
    b"\x08\x08\x42\x02\x10\x11\x3a\x31\x12\x01g\x0a\x1f\x12\x01y\x22\x08Constant"
    b"\x2a\x10\x0a\x09value_int\x18\x00\xa0\x01\x02\x62\x0b\x0a\x01y\x12\x06\x0a\x04\x08\x07\x12\x00"
)


class Arena:
    """Owns the allocator that a worker's sessions share. It is safe from any thread."""

    ENTRIES = {"session.use_env_allocators": "1", **WEIGHTS_OUTSIDE_ARENA}

    def __init__(self, limit: int) -> None:
        cpu = ort.OrtMemoryInfo(
            "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
        )
        ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({"max_mem": limit}))
        self._session = open_session(NOTHING, Options().with_default_entries(self.ENTRIES), None, 1)

    def shrink(self) -> None:
        self._session.run(None, {}, shrinking(None))
