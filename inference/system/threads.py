"""A pool of threads that callers share. It makes no future, and reuses its warmest thread."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

Job = Callable[[], None]
Inbox = SimpleQueue[tuple[Job, str]]


class Threads:
    """Owns some of a worker's threads, which it starts as needed. Any thread may submit.

    A caller may have as many as it leaves free, so there are always some for the next caller.
    """

    def __init__(self, most: int, name: str = "request") -> None:
        self._name = name
        self._free = most
        self._taken: dict[str, int] = {}
        self._lock = threading.Lock()
        self._idle: list[Inbox] = []

    def submit(self, job: Job, owner: str) -> bool:
        """Returns False if the owner has its share. `job` must catch its own exceptions."""
        with self._lock:
            taken = self._taken.get(owner, 0)
            if taken >= self._free:
                return False
            inbox = self._idle.pop() if self._idle else self._start()
            self._taken[owner] = taken + 1
            self._free -= 1
        inbox.put((job, owner))
        return True

    def _start(self) -> Inbox:
        inbox: Inbox = SimpleQueue()
        threading.Thread(target=self._work, args=[inbox], name=self._name, daemon=True).start()
        return inbox

    def _work(self, inbox: Inbox) -> None:
        _give_way()
        while True:
            job, owner = inbox.get()
            job()
            del job  # It leads to the request's memory.
            with self._lock:
                if taken := self._taken.pop(owner) - 1:
                    self._taken[owner] = taken
                self._free += 1
                self._idle.append(inbox)


def _give_way() -> None:
    """A thread that wakes to decode must not cut into another's run, and evict its caches."""
    with suppress(AttributeError, OSError):  # Only Linux has this, and a sandbox may refuse it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
