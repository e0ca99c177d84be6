"""The DRF view that all of the API's views extend."""

import time
from typing import Any
from urllib.parse import parse_qsl

from django.db import connection
from rest_framework.views import APIView

from inference.api.http.authentication import ApiKeyAuthentication
from inference.api.http.failures import as_server_error
from inference.api.http.ignored import report_ignored
from inference.api.http.messages import OVERLOADED, ApiRequest, Reply, error_reply
from inference.errors import MethodNotAllowed, NotFound, ServerError
from inference.lifecycle.worker_context import current
from inference.schema.option_kinds import Choice, Group
from inference.wording import quote
from models_app.models import Scope

READ, INFER, UPLOAD, MANAGE = Scope.values
WAY_BACK = "Go ahead even if an alias would roll back to this version."
NO_PARAMETERS = Group()
_AUTHENTICATION = ApiKeyAuthentication()


def forcing(meaning: str) -> dict[str, Group]:
    """Returns the `parameters` of a DELETE that takes ?force=true."""
    return {"DELETE": Group(fields={"force": Choice(meaning, ("true", "false"))})}


class ApiView(APIView):
    """DRF's dispatch, less the content negotiation: every body is read the same way."""

    authentication_classes = [ApiKeyAuthentication]
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]
    default_response_headers: dict[str, str] = {}
    # The scope that each method needs. One that is left out needs `manage`.
    scopes = {"GET": READ, "HEAD": READ}
    # The query parameters that each method takes.
    parameters: dict[str, Group] = {}

    @staticmethod
    def answers_at_once(environ: dict[str, Any], **arguments: str) -> bool:
        """Whether the request would take microseconds and wait for nothing."""
        return False

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "get"):
            cls.head = cls.get  # type: ignore[attr-defined]

    def setup(self, request: Any, *args: Any, **kwargs: Any) -> None:
        """Django's binds `head` here, in a cycle that would keep each reply until a collection."""
        self.request = request

    def initialize_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        return request

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        request.user = caller = _AUTHENTICATION.authenticate(request)[0]
        caller.require(self.scopes.get(request.method, MANAGE), kwargs.get("model"))
        if request.META.get("QUERY_STRING") and self.refuses_unknown_parameters(request):
            self.query(request)

    def refuses_unknown_parameters(self, request: ApiRequest) -> bool:
        """A change must not go ahead without a guard that was meant for it.

        Other calls report them, as proxies and Triton's clients add parameters of their own.
        """
        return request.method not in ("GET", "HEAD") and request.META["PATH_INFO"].startswith(
            "/api/"
        )

    def query(self, request: ApiRequest) -> dict[str, Any]:
        return self.parameters.get(request.method, NO_PARAMETERS).clean(
            request.query(), "the query"
        )

    def is_forced(self, request: ApiRequest) -> bool:
        return self.query(request).get("force") == "true"

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        allowed = ", ".join(self.allowed_methods)
        reply = error_reply(
            MethodNotAllowed(f"this route takes {allowed}, not {quote(request.method)}")
        )
        reply.headers.append(("Allow", allowed))
        return reply

    def handle_exception(self, exc: Exception) -> Any:
        if self.request.method not in self.allowed_methods:
            return self.http_method_not_allowed(self.request)
        error = as_server_error(exc)
        return error_reply(error, self.error_json(error))

    def error_json(self, error: ServerError) -> Any:
        return error.as_json()

    def finalize_response(self, request: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        if query := request.META.get("QUERY_STRING"):
            known = self.parameters.get(request.method, NO_PARAMETERS).fields
            if response.status < 400:
                given = dict.fromkeys(name for name, _ in parse_qsl(query, keep_blank_values=True))
                report_ignored(response, (name for name in given if name not in known))
        if request.served is None:
            connection.close()  # Django's signals, which would do this, are not sent.
        return response


class InferenceView(ApiView):
    scopes = {**ApiView.scopes, "POST": INFER}

    @staticmethod
    def answers_at_once(environ: dict[str, Any], **arguments: str) -> bool:
        if environ["REQUEST_METHOD"] != "POST" or "HTTP_CONTENT_ENCODING" in environ:
            return False
        process = current()
        route = process.catalogue().routes.get((arguments["model"], arguments.get("version")))
        size = int(environ.get("CONTENT_LENGTH", 0))
        try:
            if route is None or process.answers_at_once(route, size):
                return route is not None
        except ServerError:
            return False
        # A refusal is quick too. It is settled now, lest the queue should have room a moment later.
        environ[OVERLOADED] = "" if route.split else process.admission.obstacle(route.main, size)
        return bool(environ[OVERLOADED])

    def refuses_unknown_parameters(self, request: ApiRequest) -> bool:
        return request.method == "DELETE"

    def handle_exception(self, exc: Exception) -> Any:
        request: Any = self.request
        error = as_server_error(exc)
        if request.method == "POST":
            seconds = time.perf_counter() - request.started
            request.process.note_failure(request.served, error, request.id, seconds)
        return super().handle_exception(error)


class PublicView(ApiView):
    """For probes, which have no key and often call by address."""

    authentication_classes = []

    @staticmethod
    def answers_at_once(environ: dict[str, Any], **arguments: str) -> bool:
        return True

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        pass


def unknown_route(request: ApiRequest) -> Reply:
    return error_reply(NotFound(f"there is no route {quote(request.META['PATH_INFO'])}"))
