"""The hidden field in which a page says what it showed, and a submission of that page."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, QueryDict
from django.utils.html import format_html

from inference.errors import ServerError
from inference.operations.preconditions import Precondition, State, fingerprint
from inference.wording import LONGEST_LIST, shorten
from models_app.models import Change

FIELD = "shown"
LONGEST_VALUE = 300
STALE = "Nothing was saved, because this has changed since the page was opened."
UNGUARDED = (
    "Nothing was done, because the page that sent this is out of date. Go back, reload it, and try "
    "again. A program should use the API."
)
# Only these routes take a post that lacks the hidden field.
NEED_NO_STATE = {
    "logout",
    "password_change",  # It asks for the old password, which is all that it replaces.
    "models_app_model_compare",
    "models_app_version_run",
    "models_app_version_score",
}


class Difference(NamedTuple):
    name: str
    before: str
    after: str


def hidden_field(state: State | None = None, fields: Mapping[str, str] | None = None) -> str:
    """`fields` has a fingerprint of each form field's stored value."""
    return _signed_input(_texts(state), fields or {})


def _signed_input(texts: Mapping[str, str], fields: Mapping[str, str]) -> str:
    shown = {"nonce": secrets.token_hex(16), "state": texts, "fields": fields}
    token = signing.dumps(shown, salt=FIELD, compress=True)
    return format_html('<input type="hidden" name="{}" value="{}">', FIELD, token)


def requiring_hidden_field(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """The site wraps every view in this, so a form that forgets the field cannot work at all."""

    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        route = request.resolver_match and request.resolver_match.url_name
        if request.method == "POST" and route not in NEED_NO_STATE:
            try:
                Submission(request)
            except signing.BadSignature:
                return HttpResponseBadRequest(UNGUARDED, "text/plain; charset=utf-8")
        return view(request, *args, **kwargs)

    return checked


def current_state[Record: Model](record: Record, state: Callable[[Record], State]) -> State | None:
    """Reads the record anew, and gives None if it has been deleted."""
    found = type(record)._default_manager.filter(pk=record.pk).first()
    return state(found) if found else None


class Submission:
    """One press of a button. The same page, sent again with the same values, is the same one."""

    def __init__(self, request: HttpRequest, files_digest: str = "") -> None:
        data: QueryDict = request.POST or request.GET  # The playground's body is not a form.
        shown = signing.loads(data.get(FIELD, ""), salt=FIELD)
        self._state: dict[str, str] = shown["state"]
        self.fields: dict[str, str] = shown["fields"]
        values = {name: each for name, each in data.lists() if name != "csrfmiddlewaretoken"}
        self.id = int(fingerprint(values, files_digest)[:15], 16)

    def hidden_field(self) -> str:
        """Returns one for the same state, with which the page can be sent anew."""
        return _signed_input(self._state, self.fields)

    def differences(self, state: State | None) -> list[Difference]:
        before, after = self._state, _texts(state)
        return [
            Difference(name, before.get(name, "none"), after.get(name, "none"))
            for name in {**before, **after}
            if before.get(name) != after.get(name)
        ]

    def perform[Result](
        self,
        operation: Callable[[], Result],
        read: Callable[[], State | None],
        confirm: Callable[[], None] | None = None,
    ) -> Result:
        """Raises Repeated or PreconditionFailed, in preference to any refusal that they explain."""
        condition = Precondition(read, self._why_refused, self.id, confirm)
        condition.check()
        try:
            with condition.required():
                return operation()
        except ServerError:
            if not condition.has_acted:
                condition.check()
            raise

    def _why_refused(self, state: State | None) -> str:
        found = self.differences(state)[:LONGEST_LIST]
        told = [f"{name} was {before}, and is now {after}" for name, before, after in found]
        return f"{STALE} The {'; the '.join(told)}." if told else ""

    def changes(self) -> QuerySet[Change]:
        """Returns what it has done, the earliest first."""
        return Change.objects.filter(submission=self.id).order_by("id")


def _texts(state: State | None) -> dict[str, str]:
    return dict(_flattened(state or {}, ""))


def _flattened(state: State, prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in state.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name} ")
        elif value is not None:
            text = json.dumps(value, ensure_ascii=False, sort_keys=True)
            if len(text) > LONGEST_VALUE:  # A change may lie in the part that is cut off.
                text = f"{shorten(text, LONGEST_VALUE)} ({fingerprint(text)[:8]})"
            yield prefix + name, text
