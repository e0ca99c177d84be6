"""What a queue knows about the request that a run is for."""

from collections.abc import Callable
from dataclasses import dataclass

# As in Triton, 1 is the highest priority. A request that states none comes after all that do.
NO_PRIORITY = 2**64


def _is_never_gone() -> bool:
    return False


@dataclass(slots=True)
class Ticket:
    deadline: float  # on time.monotonic's clock
    caller: str = ""  # Those who have the same name share one part of a busy worker.
    priority: int = NO_PRIORITY  # This orders one caller's runs, and takes nothing from another's.
    is_gone: Callable[[], bool] = _is_never_gone  # Any thread may ask whether the caller has left.
    queue_timeout: float | None = None  # the seconds that it would wait, if a queue policy allows
