"""Which address a request has come from, behind any trusted proxies."""

import ipaddress
from functools import lru_cache
from wsgiref.types import WSGIEnvironment

from django.conf import settings


def client_address(environ: WSGIEnvironment) -> str:
    return _first_untrusted(
        environ.get("REMOTE_ADDR", "-"), environ.get("HTTP_X_FORWARDED_FOR", "")
    )


@lru_cache(maxsize=1024)
def _first_untrusted(peer: str, forwarded_for: str) -> str:
    """Returns the last address that is not a trusted proxy's. Anyone can write those before it."""
    for forwarded in reversed(forwarded_for.split(",")):
        try:
            if not _is_trusted(peer):
                break
            peer = str(ipaddress.ip_address(forwarded.strip().partition("%")[0]))
        except ValueError:
            break
    return peer


def _is_trusted(address: str) -> bool:
    proxies = settings.TRUSTED_PROXY
    return "*" in proxies or any(
        ipaddress.ip_address(address) in ipaddress.ip_network(each) for each in proxies
    )
