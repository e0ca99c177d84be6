"""What a worker learns and counts about a version while it serves it."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings

from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.serving.groups import SeriesByForm
from inference.serving.inline import InlineLimit
from inference.system.counters import CounterRow, Counters


class VersionState:
    """The data plane has one for each version that is called. Admission guards its counts."""

    __slots__ = (
        "callers",
        "counters",
        "in_flight",
        "inline",
        "series",
        "steps",
        "timeout",
        "typical_seconds",
    )

    def __init__(self, served: ServedVersion, counters: CounterRow, longest: float) -> None:
        self.counters = counters
        self.timeout = min(served.options.request_timeout or longest, longest)
        # A file of a few bytes can decode to an image of any size.
        takes_files = any(task.file_input for task in served.tasks)
        self.inline = InlineLimit(size_tells_cost=not takes_files)
        self.series = SeriesByForm()
        self.steps: Sequence[Any] = ()  # of a pipeline, once it has been called
        self.in_flight = 0
        self.callers: dict[str, int] = {}  # the same, by caller
        self.typical_seconds = 0.0  # of the CPU, for a request that queues

    def observe_queued(self, nanoseconds: int) -> None:
        self.typical_seconds += (nanoseconds / 1e9 - self.typical_seconds) / 16


class VersionStates(dict[ServedVersion, VersionState]):
    """Makes a version's state when it is first looked up. It is safe from any thread."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters

    def __missing__(self, served: ServedVersion) -> VersionState:
        row = self._counters.row_of(served.counter_id)
        return self.setdefault(served, VersionState(served, row, settings.REQUEST_TIMEOUT))

    def forget_ended(self, catalogue: Catalogue) -> None:
        for served in set(self).difference(catalogue.sessions):
            del self[served]
