"""Whether a worker is ready, and how it is replaced."""

import logging
import os
import signal
from collections.abc import Callable

from django.conf import settings

from inference.engine.engine import Engine
from inference.errors import ServerError
from inference.system.worker_table import WARM, WorkerTable

logger = logging.getLogger(__name__)


class WorkerHealth:
    """Owns the worker's readiness. It is safe from any thread."""

    def __init__(self, table: WorkerTable, engine: Engine) -> None:
        self._table, self._engine = table, engine
        self._was_warm = False
        self.is_retiring = False
        # Our gunicorn worker sets this, to send an error for a thread that will never answer.
        self.abandon: Callable[[int, ServerError], None] = lambda thread, error: None

    def mark_warm(self) -> None:
        self._table.own[WARM] = 1

    def why_not_ready(self) -> str:
        """It is ready once every worker is warm, and stays so while another is being replaced."""
        if self._table.own[WARM] and self._table.total(WARM) >= (settings.PROCESSES or 1):
            self._was_warm = True
        if unreachable := self._engine.unreachable():
            # Anyone may ask, so the runtime's own words are left to the log and the admin.
            return f"GPU {unreachable[0].spec.gpu} cannot be reached; the log and the admin say why"
        if self.is_retiring:
            return "this worker is being replaced"
        return "" if self._was_warm else "the models are still being loaded"

    def retire(self, reason: str) -> None:
        """Finishes what has been accepted and ends, so that gunicorn starts a fresh worker."""
        if not self.is_retiring:
            self.is_retiring = True
            logger.error("This worker is being replaced: %s", reason)
            os.kill(os.getpid(), signal.SIGTERM)
