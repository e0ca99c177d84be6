"""The one account of all the memory that a worker's requests hold.

A request *holds* what it keeps while it waits for a client or a queue: its body, its tensors, its
outputs and its reply. That is refused at once if it does not fit the caller's share. It *works*
with what it needs only while it decodes or encodes. That soon comes back, so it is waited for.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from inference.errors import Unavailable
from inference.system.resources import return_free_memory
from inference.wording import size_text

FLAG = "--request-memory-limit"
STRANGER = "-"  # the owner of whatever has shown no key
UNCOUNTED = 4096  # So little is part of the cost of a connection.
PATIENCE_SECONDS = 20


class NoRoom(Unavailable):
    """The account is too full. That is no fault of the model that was called."""


class MemoryAccount:
    """Owns the bytes that a worker's requests may have together. It is safe from any thread.

    A caller may hold as much as it leaves free: half of the account if it is alone, and a half of
    the rest if it comes second. However many fill their shares, there is room for one more.
    """

    def __init__(self, limit: int, trim: Callable[[], None] = return_free_memory) -> None:
        self.limit = limit
        self.largest = limit * 3 // 4  # for one request
        self.slightest_work = limit // 512  # Less is over before another thread has its turn.
        self._quiet = limit // 4
        self.held = self.working = 0
        self._held_by: dict[str, int] = {}
        self._workers: dict[Holding, None] = {}  # in the order in which they began
        # A reply or an image may be too large for any account, and has a limit of its own. One
        # such request at a time is kept apart from the sums.
        self._oversize: Holding | None = None
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._trim_allocators = trim
        self._freed, self._has_been_loaded = 0, False  # since the last trim

    def hold(self, holding: Holding, size: int) -> None:
        with self._lock:
            change, owner = size - holding.held, holding.owner
            # While the account is nearly empty, no rule can refuse and nothing is waiting.
            if self.held + size < self._quiet and not (self._workers or self._oversize):
                holding.held, self.held = size, self.held + change
                if own := self._held_by.pop(owner, 0) + change:
                    self._held_by[owner] = own
                return
            held, _ = self._counted(holding)
            fits = size <= held or self._may_hold(holding, size)
            if not fits and not self._may_be_apart(holding, size):
                raise self._refusal(holding)
            self._record(holding, size, 0, is_apart=not fits)
        self._trim()

    def work(self, holding: Holding, size: int) -> None:
        def is_allowed() -> bool:
            return self._may_work(holding, size) or self._may_be_apart(holding, holding.held + size)

        with self._lock:
            # The first never waits for a later one, which may be waiting for it.
            self._changed.wait_for(
                lambda: is_allowed() or next(iter(self._workers), holding) is holding,
                PATIENCE_SECONDS,
            )
            if not is_allowed():
                raise self._refusal(holding)
            self._record(holding, holding.held, size, is_apart=not self._may_work(holding, size))
        self._trim()

    def _may_be_apart(self, holding: Holding, size: int) -> bool:
        return holding is self._oversize or (self._oversize is None and size > self.largest)

    def _may_hold(self, holding: Holding, size: int) -> bool:
        held, working = self._counted(holding)
        own = self._held_by.get(holding.owner, 0) - held + size
        free = self.limit - (self.held - held + size)
        # A caller's only request may pass its share, or the largest bodies could never be sent.
        if own > free and (own > size or size > self.largest or free < self.limit // 8):
            return False
        return self.working - working <= free or self._is_slight(own)

    def _may_work(self, holding: Holding, size: int) -> bool:
        if holding is self._oversize or holding.held + size > self.largest:
            return False
        if self.held + self.working - holding.working + size <= self.limit:
            return True
        return self._is_slight(self._held_by.get(holding.owner, 0) + size)

    def _is_slight(self, size: int) -> bool:
        """A caller that has next to nothing does not wait for the work of those that have much."""
        return size < self.limit // 128

    def _counted(self, holding: Holding) -> tuple[int, int]:
        return (0, 0) if holding is self._oversize else (holding.held, holding.working)

    def _record(self, holding: Holding, held: int, working: int, is_apart: bool) -> None:
        old_held, old_working = self._counted(holding)
        if (change := held + working - holding.held - holding.working) < 0:
            self._freed -= change
        if max(self.held, held, working, holding.held, holding.working) > self._quiet:
            self._has_been_loaded = True
        holding.held, holding.working = held, working
        if is_apart:
            self._oversize, held, working = holding, 0, 0
        elif holding is self._oversize:
            self._oversize = None
        self.held += held - old_held
        self.working += working - old_working
        if own := self._held_by.pop(holding.owner, 0) + held - old_held:
            self._held_by[holding.owner] = own
        if holding.working:
            self._workers[holding] = None
        elif self._workers:
            self._workers.pop(holding, None)
            self._changed.notify_all()

    def _refusal(self, holding: Holding) -> NoRoom:
        own = self._held_by.get(holding.owner, 0)
        return NoRoom(
            "the server is overloaded: requests and unread replies fill the memory for them "
            f"({size_text(self.limit)}, {FLAG}), and this caller's hold {size_text(own)}"
        )

    def _trim(self) -> None:
        """Allocators keep freed buffers for reuse, which under load must not add to the bound."""
        if self._freed > self.limit // 8 and self._has_been_loaded:
            self._freed, self._has_been_loaded = 0, False
            self._trim_allocators()


class Holding:
    """One request's part of the account. Only the thread that has the request may change it."""

    __slots__ = ("account", "held", "owner", "working")

    def __init__(self, account: MemoryAccount, owner: str = STRANGER) -> None:
        self.account = account
        self.owner = owner
        self.held = self.working = 0

    def hold(self, size: int) -> None:
        """Says that the request now has this much in all, and has ended any work.

        Raises NoRoom, and changes nothing, if that is more than before and does not fit.
        """
        if size <= UNCOUNTED:
            size = 0
        if size != self.held or self.working:
            self.account.hold(self, size)

    def work(self, size: int) -> None:
        """Waits for this much beyond what it holds, until the next `hold`. May raise NoRoom."""
        if size > self.account.slightest_work:
            self.account.work(self, size)

    def hand_to(self, owner: str) -> None:
        """Empties it, for another caller."""
        self.hold(0)
        self.owner = owner


# The holding of the request that this thread is answering. The loop and the commands have none.
HOLDING: ContextVar[Holding | None] = ContextVar("holding", default=None)


def hold(size: int) -> None:
    if holding := HOLDING.get():
        holding.hold(size)


@contextmanager
def working(size: int) -> Iterator[None]:
    holding = HOLDING.get()
    if holding:
        holding.work(size)
    try:
        yield
    finally:
        if holding:
            holding.hold(holding.held)
