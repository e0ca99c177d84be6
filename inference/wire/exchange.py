"""What every protocol makes of an inference request."""

from collections.abc import Sequence
from typing import Any, Protocol


class Exchange(Protocol):
    """A decoded request, which knows how its answer is to be written."""

    tensors: dict[str, Any]
    output_names: list[str]
    timeout: float | None  # seconds

    def memory_to_encode(self, outputs: Sequence[Any]) -> int: ...

    def encode(self, outputs: Sequence[Any]) -> bytes: ...
