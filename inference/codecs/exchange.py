"""What every protocol makes of an inference request."""

from collections.abc import Sequence
from typing import Any, Protocol

from inference.errors import TooLarge
from inference.wording import size_text


class Exchange(Protocol):
    """A decoded request, which knows how its answer is to be written."""

    tensors: dict[str, Any]
    output_names: list[str]
    timeout: float | None  # seconds
    ignored: list[str]  # the names in the request that have no effect

    def memory_to_encode(self, outputs: Sequence[Any]) -> int: ...

    def encode(self, outputs: Sequence[Any]) -> bytes: ...


def check_reply_size(needed: int, limit: int | None) -> None:
    if limit and needed > limit:
        raise TooLarge(
            f"writing the reply would take about {size_text(needed)} of memory, over the limit of "
            f"{size_text(limit)} (--run-memory-limit). Binary tensors take the least"
        )
