"""One line for each request, over any protocol. It never holds a body or a key."""

import logging
import sys
from collections.abc import Callable
from functools import cache
from logging.handlers import WatchedFileHandler

from django.conf import settings

Log = Callable[[str, str, str, int, int, float, str], None]


@cache
def access_log() -> Log | None:
    """Takes the address, method, path, status, reply size, seconds and caller. None if off."""
    if not settings.ACCESS_LOG_FILE:
        return None
    to_stdout = settings.ACCESS_LOG_FILE == "-"
    handler = (
        logging.StreamHandler(sys.stdout)
        if to_stdout
        else WatchedFileHandler(settings.ACCESS_LOG_FILE)
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.Logger("access")  # Outside the tree, so that --log-level leaves it alone.
    logger.addHandler(handler)

    def log(
        address: str, method: str, path: str, status: int, size: int, seconds: float, caller: str
    ) -> None:
        logger.info(
            "%s %s %r %d %d %.3fms %r", address, method, path, status, size, seconds * 1000, caller
        )

    return log
