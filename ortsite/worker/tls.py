"""The TLS contexts of the listeners."""

import ssl
from pathlib import Path
from typing import Any

ENCRYPTED = ("https", "grpcs")


def server_context(certificate: Path, key: Path, protocol: str = "https") -> ssl.SSLContext:
    def no_password() -> Any:
        raise ValueError("the key is encrypted")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key, no_password)
    # With the first, a write never has to read. With the second, a client that has only stopped
    # sending can still be answered; HTTP's own lengths show whether its request was cut short.
    context.options |= ssl.OP_NO_RENEGOTIATION | getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    if protocol == "grpcs":
        context.set_alpn_protocols(["h2"])
    return context
