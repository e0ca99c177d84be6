"""Keeps the garbage collector from going through thousands of versions, again and again."""

import gc
import time

SLOW_SECONDS = 0.02
VERSIONS_FOR_A_FREEZE = 500


class Freezer:
    """Exempts what has survived a slow full collection from later ones. Any thread may run it.

    A collection stops the whole worker, for a tenth of a second if it has 5,000 versions. A frozen
    object is still freed by its last reference, but a frozen cycle never is. So there is only one
    freeze for each few hundred versions, and none on a small server.
    """

    def __init__(self) -> None:
        self._allowed = self._made = 0
        self._started = 0.0

    def note_versions(self, count: int) -> None:
        self._allowed = count // VERSIONS_FOR_A_FREEZE

    def watch(self, phase: str, details: dict[str, int]) -> None:
        """This is one of `gc.callbacks`, and so may run inside any lock. It must take none."""
        if details["generation"] < 2:
            return
        if phase == "start":
            self._started = time.thread_time()
        elif self._made < self._allowed and time.thread_time() - self._started > SLOW_SECONDS:
            self._made += 1
            gc.freeze()
