"""Request ids, and one line for each request over any protocol. It never holds a body or a key."""

import itertools
import logging
import os
import re
import secrets
import sys
from functools import cache
from logging.handlers import WatchedFileHandler

from django.conf import settings

IS_ON = bool(settings.ACCESS_LOG_FILE)
_GIVEN_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)


def _restart_ids() -> None:
    global _ids
    _ids = map("{:016x}".format, itertools.count(secrets.randbits(63)))


_ids: map[str]
_restart_ids()
os.register_at_fork(after_in_child=_restart_ids)


def request_id(given: str | None = None) -> str:
    """Returns the caller's X-Request-Id if it is fit for a header and a log, or else a new one."""
    return given if given and _GIVEN_ID.fullmatch(given) else next(_ids)


@cache
def _logger() -> logging.Logger:
    path = settings.ACCESS_LOG_FILE
    handler = logging.StreamHandler(sys.stdout) if path == "-" else WatchedFileHandler(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.Logger("access")  # Outside the tree, so that --log-level leaves it alone.
    logger.addHandler(handler)
    return logger


def log_access(
    address: str,
    method: str,
    path: str,
    status: int,
    size: int,
    seconds: float,
    *,
    caller: str,
    request: str,
    version: str,
) -> None:
    line = "%s %s %r %d %d %.3fms id=%s version=%s caller=%r"
    _logger().info(
        line, address, method, path, status, size, seconds * 1000, request, version, caller
    )
