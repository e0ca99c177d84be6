"""A WSGI application for the API's routes, with none of Django's middleware or signals."""

import ipaddress
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.urls import Resolver404, get_resolver

from inference.api.http.messages import STATUS_LINES, ApiRequest, Reply
from inference.api.http.views import ApiView, unknown_route
from inference.monitoring import access_log

# The view, its arguments, and its `answers_at_once`.
Resolved = tuple[Callable[..., Reply], dict[str, str], Callable[..., bool]]


@lru_cache(maxsize=4096)
def _route(path: str) -> Resolved:
    try:
        match = get_resolver("inference.api.urls").resolve(path.removesuffix("/"))
    except Resolver404:
        return unknown_route, {}, ApiView.answers_at_once
    return match.func, match.kwargs, match.func.cls.answers_at_once  # type: ignore[attr-defined]


def answers_at_once(environ: dict[str, Any]) -> bool:
    _, arguments, ask = _route(environ["PATH_INFO"])
    return ask(environ, **arguments)


def handle(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    view, arguments, _ = _route(environ["PATH_INFO"])
    request = ApiRequest(environ)
    reply = view(request, **arguments)
    headers, served = reply.headers, request.served
    headers.append(("X-Request-Id", request.id))
    if served:
        headers.append(("X-Model-Version", served.version))
    if reply.status != 204:
        headers.append(("Content-Length", str(len(reply.body))))
    start_response(STATUS_LINES[reply.status], headers)
    if access_log.IS_ON:
        details = {
            "caller": request.user.name,
            "request": request.id,
            "version": served.version if served else "-",
        }
        log_http(environ, reply.status, len(reply.body), request.started, details)
    return [] if request.method == "HEAD" else [reply.body]


def log_http(
    environ: dict[str, Any], status: int, size: int, started: float, details: dict[str, str]
) -> None:
    what = client_address(environ), environ["REQUEST_METHOD"], environ["PATH_INFO"]
    access_log.log_access(*what, status, size, time.perf_counter() - started, **details)


def client_address(environ: dict[str, Any]) -> str:
    return _first_untrusted(
        environ.get("REMOTE_ADDR", "-"), environ.get("HTTP_X_FORWARDED_FOR", "")
    )


@lru_cache(maxsize=1024)
def _first_untrusted(peer: str, forwarded_for: str) -> str:
    """The last address that is not a trusted proxy's. Anyone can write what comes before it."""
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
