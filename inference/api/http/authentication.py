"""Who may call the APIs. They take a key and never a cookie."""

from functools import lru_cache
from typing import Any
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from rest_framework.authentication import BaseAuthentication

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.errors import BadRequest, Forbidden, Unauthorized
from inference.wording import quote


class ApiKeyAuthentication(BaseAuthentication):
    """Tells DRF, and so the OpenAPI file, that a view takes a key."""

    def authenticate(self, request: Any) -> tuple[Caller, None]:
        return identify_caller(request.META, request.catalogue), None


def identify_caller(environ: WSGIEnvironment, catalogue: Catalogue) -> Caller:
    host = environ.get("HTTP_HOST")
    if host is not None:
        check_host(host)
    if header := environ.get("HTTP_AUTHORIZATION"):
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("send the API key as `Authorization: Bearer KEY`")
        return catalogue.identify(secret.strip())
    origin = environ.get("HTTP_ORIGIN")
    # Any web page can make its visitor's browser post to a server on their own machine.
    if origin is not None and origin.partition("://")[2] != host:
        raise Forbidden(f"a request from the web page {quote(origin)} needs an API key")
    return catalogue.identify(None)


@lru_cache(maxsize=64)
def check_host(host: str) -> None:
    """A web page can also point its own name at this server, and so pass as the same origin."""
    domain, _ = split_domain_port(host)
    if not domain or not validate_host(domain, settings.ALLOWED_HOSTS):
        raise BadRequest(
            f"this server does not answer to {quote(domain or host)}; add it to --allowed-hosts"
        )
