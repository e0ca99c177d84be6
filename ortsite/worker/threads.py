"""A pool of threads. Unlike the standard one it makes no future, and reuses its warmest thread."""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from ortsite.worker.tuning import tune_thread

Job = Callable[[], None]


class Threads:
    """Owns a worker's request threads, which it starts as needed. Any thread may submit."""

    def __init__(self, most: int) -> None:
        self._unstarted = most
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Job]] = []
        self._backlog: deque[Job] = deque()

    def submit(self, job: Job) -> None:
        """`job` must catch its own exceptions."""
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
            elif self._unstarted:
                self._unstarted -= 1
                inbox: SimpleQueue[Job] = SimpleQueue()
                inbox.put(job)
                threading.Thread(
                    target=self._work, args=[inbox], name="request", daemon=True
                ).start()
            else:
                self._backlog.append(job)

    def _work(self, inbox: SimpleQueue[Job]) -> None:
        tune_thread()
        while True:
            inbox.get()()
            with self._lock:
                if self._backlog:
                    inbox.put(self._backlog.popleft())
                else:
                    self._idle.append(inbox)
