"""The DRF view that all of the API's views extend."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self
from urllib.parse import parse_qsl

from django.db import connection
from rest_framework.views import APIView

from inference.api.http.authentication import ApiKeyAuthentication, identify_caller
from inference.api.http.ignored import report_ignored
from inference.api.http.lists import yes_or_no
from inference.api.http.messages import NOBODY, PAYLOAD_LIMIT, ApiRequest, Reply, error_reply
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.errors import BadRequest, MethodNotAllowed, NotFound, ServerError
from inference.monitoring.tracing.spans import Trace
from inference.schema.option_kinds import Body, Group
from inference.serving.failures import as_server_error
from inference.wording import quote
from models_app.models import Scope

READ, INFER, UPLOAD, MANAGE = Scope.values
WAY_BACK = "Go ahead even if an alias would roll back to this version."
NO_PARAMETERS = Group()


def forcing(meaning: str) -> dict[str, Group]:
    """Returns the `parameters` of a DELETE that takes ?force=true."""
    return {"DELETE": Group(fields={"force": yes_or_no(meaning)})}


class ApiView(APIView):
    """DRF's dispatch, less the content negotiation: every body is read the same way."""

    authentication_classes = [ApiKeyAuthentication]
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]
    default_response_headers: dict[str, str] = {}
    # The scope that each method needs. One that is left out needs `manage`.
    scopes = {"GET": READ, "HEAD": READ}
    # The query parameters that each method takes.
    parameters: dict[str, Group] = {}
    # The JSON body that each method takes. The OpenAPI file shows this same description.
    bodies: dict[str, Body] = {}
    takes_conditions = False  # See conditions.py.

    request: Any  # This is an ApiRequest, in place of DRF's own.
    _refusal: ServerError | None = None

    def __init__(
        self, request: ApiRequest | None = None, arguments: Mapping[str, str] = {}
    ) -> None:
        """`arguments` come from the path. The OpenAPI generator makes a view with neither."""
        self.request, self.kwargs = request, arguments

    def is_inline(self) -> bool:
        """Says whether what is left of answering waits for nothing. It must not wait itself."""
        return False

    def post_group(
        self, bodies: Sequence[bytes], form: Hashable, traces: Sequence[Trace]
    ) -> list[Reply] | None:
        """Answers inline this POST and those that differ only in their bodies, or else none."""
        return None

    def needs_whole_body(self) -> bool:
        """Says whether the worker should gather the body before it answers. It must not wait.

        It should not if the caller will be refused, or if the view streams the body to a file.
        """
        request: ApiRequest = self.request
        described = self.bodies.get(request.method)
        if not described or (request.left or 0) > min(described.largest or math.inf, PAYLOAD_LIMIT):
            return False
        try:
            caller = self.authenticate(request.catalogue)
            caller.require(self.scopes.get(request.method, MANAGE), self.kwargs.get("model"))
        except ServerError:
            return False
        return True

    def caller_name(self) -> str:
        """Returns whose share of the worker the request takes."""
        request: ApiRequest = self.request
        if request.user is NOBODY:
            with suppress(ServerError):
                self.authenticate(request.catalogue)
        return request.user.name

    def refusing(self, error: ServerError) -> Self:
        """Makes the view answer with this error, and wait for nothing."""
        self._refusal = error
        return self

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "get"):
            cls.head = cls.get  # type: ignore[attr-defined]

    def initialize_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        return request

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        if self._refusal:
            raise self._refusal
        caller = self.authenticate(request.catalogue)
        caller.require(self.scopes.get(request.method, MANAGE), kwargs.get("model"))
        if request.META.get("QUERY_STRING") and self._is_change():
            self.query()
        if "HTTP_IF_MATCH" in request.META and not self.takes_conditions and self._is_change():
            raise BadRequest("this route has no ETag, so it cannot honour If-Match")

    def authenticate(self, catalogue: Catalogue) -> Caller:
        self.request.user = caller = identify_caller(self.request.META, catalogue)
        return caller

    def _is_change(self) -> bool:
        """A change refuses an unknown query parameter, which may be a guard that was meant for it.

        Other calls report it, as proxies and Triton's clients add parameters of their own.
        """
        is_ours = self.request.META["PATH_INFO"].startswith("/api/")
        return is_ours and self.request.method not in ("GET", "HEAD")

    def query(self) -> dict[str, Any]:
        described = self.parameters.get(self.request.method, NO_PARAMETERS)
        return described.clean(self.request.query(), "the query")

    def body(self) -> dict[str, Any]:
        request: ApiRequest = self.request
        return request.fields(self.bodies[request.method])

    def is_forced(self) -> bool:
        return self.query().get("force") == "true"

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
        return self.reply_to_error(as_server_error(exc))

    def reply_to_error(self, error: ServerError) -> Reply:
        return error_reply(error)

    def finalize_response(self, request: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        if query := request.META.get("QUERY_STRING"):
            known = self.parameters.get(request.method, NO_PARAMETERS).fields
            if response.status < 400:
                given = dict.fromkeys(name for name, _ in parse_qsl(query, keep_blank_values=True))
                report_ignored(response, (name for name in given if name not in known))
        if request.served is None:
            connection.close()  # Django's signals, which would do this, are not sent.
        return response


class PublicView(ApiView):
    """Answers probes, which have no key and often call by address."""

    authentication_classes = []

    def is_inline(self) -> bool:
        return True

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        pass


class UnknownRoute(ApiView):
    def is_inline(self) -> bool:
        return True

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        return error_reply(NotFound(f"there is no route {quote(request.META['PATH_INFO'])}"))
