"""Answers the API's routes, with none of Django's middleware or signals.

Our worker calls `find_view` on its loop, asks the view whether it `is_inline`, and then calls
`respond` there or on a thread. Any other WSGI server calls `handle`, which does both.
"""

import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from wsgiref.types import StartResponse, WSGIEnvironment

from django.urls import Resolver404, get_resolver

from inference.api.http.addresses import client_address
from inference.api.http.messages import STATUS_LINES, ApiRequest, Reply
from inference.api.http.views import ApiView, UnknownRoute
from inference.monitoring import access_log


@lru_cache(maxsize=4096)
def route(path: str) -> tuple[type[ApiView], Mapping[str, str]]:
    try:
        match = get_resolver("inference.api.urls").resolve(path.removesuffix("/"))
    except Resolver404:
        return UnknownRoute, {}
    return match.func.cls, match.kwargs  # type: ignore[attr-defined]


def find_view(environ: WSGIEnvironment) -> ApiView:
    view_class, arguments = route(environ["PATH_INFO"])
    return view_class(ApiRequest(environ), arguments)


def respond(view: ApiView) -> Reply:
    """Returns the whole reply, with all its headers."""
    request: ApiRequest = view.request
    reply: Reply = view.dispatch(request, **view.kwargs)  # type: ignore[arg-type,assignment]
    return complete(reply, request, request.META, request.id)


def complete(reply: Reply, request: ApiRequest, environ: WSGIEnvironment, own_id: str) -> Reply:
    """Adds what every reply has, and logs it. In a group, `request` is the first."""
    headers, served = reply.headers, request.served
    headers.append(("X-Request-Id", own_id))
    if served:
        headers.append(("X-Model-Version", served.label))
    size = len(reply.stream or reply.body)
    if reply.status != 204:
        headers.append(("Content-Length", str(size)))
    if access_log.IS_ON:
        details = {
            "caller": request.user.name,
            "request": own_id,
            "version": served.label if served else "-",
        }
        log_http(environ, reply.status, size, request.started, details)
    if request.method == "HEAD":
        reply.body = b""
        reply.stream = None
    return reply


def handle(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    reply = respond(find_view(environ))
    start_response(STATUS_LINES[reply.status], reply.headers)
    return iter(reply.stream) if reply.stream else [reply.body]


def log_http(
    environ: WSGIEnvironment, status: int, size: int, started: float, details: dict[str, str]
) -> None:
    what = client_address(environ), environ["REQUEST_METHOD"], environ["PATH_INFO"]
    access_log.log_access(*what, status, size, time.perf_counter() - started, **details)
