"""Whether a worker is ready, and how it is replaced."""

import logging
import os
import signal
from collections.abc import Callable

from django.conf import settings

from inference.errors import ServerError
from inference.system.worker_table import WARM, WorkerTable

logger = logging.getLogger(__name__)


class WorkerHealth:
    """Owns the worker's readiness. It is safe from any thread."""

    def __init__(self, table: WorkerTable) -> None:
        self._table = table
        self._was_ready = False
        self.is_retiring = False
        # Our gunicorn worker sets this, to send an error for a thread that will never answer.
        self.abandon: Callable[[int, ServerError], None] = lambda thread, error: None

    def mark_warm(self) -> None:
        self._table.own[WARM] = 1

    def is_ready(self) -> bool:
        """It is ready once every worker is warm, and stays so while another is being replaced."""
        if self._table.own[WARM] and self._table.total(WARM) >= (settings.PROCESSES or 1):
            self._was_ready = True
        return self._was_ready and not self.is_retiring

    def retire(self, reason: str) -> None:
        """Finishes what has been accepted and ends, so that gunicorn starts a fresh worker."""
        if not self.is_retiring:
            self.is_retiring = True
            logger.error("This worker is being replaced: %s", reason)
            os.kill(os.getpid(), signal.SIGTERM)
