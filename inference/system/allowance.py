"""An amount, such as of bytes or pixels, that a worker's threads take shares of and give back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from inference.errors import ServerError


class Allowance:
    """Owns an amount that threads take shares of, and wait for. It is safe from any thread."""

    def __init__(self, refusal: type[ServerError], reason: str) -> None:
        self._refusal, self._reason = refusal, reason
        self._taken = 0
        self._changed = threading.Condition(threading.Lock())

    @contextmanager
    def share(self, amount: int, most: int, seconds: float) -> Iterator[None]:
        """Waits until it fits within `most`, or is alone. Raises the refusal after `seconds`."""
        with self._changed:
            if not self._changed.wait_for(
                lambda: not self._taken or self._taken + amount <= most, seconds
            ):
                raise self._refusal(self._reason)
            self._taken += amount
        try:
            yield
        finally:
            with self._changed:
                self._taken -= amount
                self._changed.notify_all()
