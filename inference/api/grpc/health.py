"""The standard health service, grpc.health.v1.Health.

Its request is a string and its reply a number, so protobuf's wrappers have the very same bytes.
"""

import time
from functools import lru_cache

from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from inference.errors import NotFound
from inference.lifecycle.startup import current_worker
from inference.schema.triton.messages import SERVICE
from inference.wording import quote

NAME = "grpc.health.v1.Health"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = (Int32Value(value=number) for number in (1, 2, 3))
SERVICES = ("", SERVICE.full_name)  # The first stands for the whole server.


def check(request: StringValue) -> Int32Value:
    if request.value not in SERVICES:
        raise NotFound(f"there is no service {quote(request.value)}; ask for {quote(SERVICES[1])}")
    return _status()


def watch(request: StringValue) -> Int32Value:
    """Returns the first reply."""
    return _status() if request.value in SERVICES else SERVICE_UNKNOWN


def watched_status(told: bytes) -> bytes:
    """Takes a watch's last reply, and returns what it would be now."""
    is_known = told != SERVICE_UNKNOWN.SerializeToString()
    return _status_in(int(time.monotonic())) if is_known else told


@lru_cache(maxsize=1)
def _status_in(second: int) -> bytes:
    """Anyone may watch, so all the watches share one look a second."""
    return _status().SerializeToString()


def _status() -> Int32Value:
    return NOT_SERVING if current_worker().health.why_not_ready() else SERVING
