"""`ETag`, `If-Match` and `If-None-Match`, for the routes that name one record."""

from contextlib import ExitStack
from typing import Any

from django.db.models import Model
from django.utils.http import parse_etags, quote_etag

from inference.api.http.views import ApiView
from inference.errors import BadRequest, NotFound
from inference.operations.preconditions import Precondition, State, fingerprint
from inference.operations.states import state_of
from inference.wording import quote


def entity_tag(state: State) -> str:
    return quote_etag(fingerprint(state))


class ConditionalView(ApiView):
    takes_conditions = True
    _seen: State | None = None
    _condition: Precondition | None = None

    def find(self) -> Model:
        """Returns the record that the path names."""
        raise NotImplementedError

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as self._stack:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method in ("GET", "HEAD"):
            # Read before the body is, the tag can never vouch for a change that the body lacks.
            self._seen = self._read()
            return
        self._wanted = _tags("If-Match", request.META.get("HTTP_IF_MATCH"))
        self._unwanted = _tags("If-None-Match", request.META.get("HTTP_IF_NONE_MATCH"))
        self._condition = Precondition(self._read, self._why_refused)
        if self._wanted or self._unwanted:
            self._condition.check()  # This spares an upload or a check that would be in vain.
        self._stack.enter_context(self._condition.required())

    def finalize_response(self, request: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        state = self._condition.result if self._condition else self._seen
        if state and response.status in (200, 201):
            response.headers.append(("ETag", entity_tag(state)))
        return super().finalize_response(request, response, *args, **kwargs)

    def _read(self) -> State | None:
        try:
            record = self.find()
        except BadRequest, NotFound:
            return None
        return {"id": record.pk, "state": state_of(record)}

    def _why_refused(self, state: State | None) -> str:
        if state is None:
            # Any other method gets the view's own 404.
            is_refused = self._wanted and self.request.method == "PUT"
            return "nothing was changed: it does not exist (If-Match)" if is_refused else ""
        matching = {"*", entity_tag(state)}
        if self._wanted and matching.isdisjoint(self._wanted):
            return (
                "nothing was changed: it has changed since the ETag in If-Match was read. Read it "
                "again, and send its new ETag"
            )
        if not matching.isdisjoint(tag.removeprefix("W/") for tag in self._unwanted):
            return "nothing was changed: it exists already (If-None-Match)"
        return ""


def _tags(header: str, text: str | None) -> list[str]:
    """An empty header is refused, as a script whose variable is unset would lose its guard."""
    if text is None:
        return []
    if tags := parse_etags(text):
        return tags
    raise BadRequest(f"{header}: expected an ETag with its double quotes, got {quote(text)}")
