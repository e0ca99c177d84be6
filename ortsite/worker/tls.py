"""The TLS context of the HTTPS listener."""

import ssl
from pathlib import Path
from typing import Any

from ortsite.worker.connection import STALL_SECONDS


class ImpatientSocket(ssl.SSLSocket):
    """gunicorn sets sockets to block, and Python's ssl then ignores the kernel's timeouts."""

    def settimeout(self, value: float | None) -> None:
        super().settimeout(STALL_SECONDS if value is None else value)

    def setblocking(self, flag: bool) -> None:
        self.settimeout(None if flag else 0)


def server_context(certificate: Path, key: Path) -> ssl.SSLContext:
    def no_password() -> Any:
        raise ValueError("the key is encrypted")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key, no_password)
    context.sslsocket_class = ImpatientSocket
    return context
