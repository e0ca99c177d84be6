"""The settings of single sign-on. Django's settings import this, so it imports little."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class SignOn:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: list[str]
    groups_claim: str
    groups: dict[str, list[str]]  # For each role, the provider's groups that have it.
    login_hours: int


def is_protected(url: str) -> bool:
    """Says whether secrets and keys may travel to and from that address."""
    parts = urlsplit(url)
    if not parts.hostname or "@" in parts.netloc:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)
