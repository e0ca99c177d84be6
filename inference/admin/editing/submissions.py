"""The hidden field in which a page says what it showed, and a submission of that page."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from django.contrib import messages
from django.core import signing
from django.db.models import Model, QuerySet
from django.http import HttpRequest, QueryDict
from django.utils.html import format_html

from inference.errors import ServerError
from inference.operations.preconditions import Precondition, State, fingerprint, refuse_repeat
from inference.wording import LONGEST_LIST, plural, shorten
from models_app.models import Change

FIELD = "shown"
LONGEST_VALUE = 300
STALE = "Nothing was saved, because this has changed since the page was opened."


class Difference(NamedTuple):
    name: str
    before: str
    after: str


def hidden_field(state: State | None = None, fields: Mapping[str, str] | None = None) -> str:
    """`fields` has a fingerprint of each form field's stored value."""
    shown = {"nonce": secrets.token_hex(16), "state": _texts(state), "fields": fields or {}}
    return _input(signing.dumps(shown, salt=FIELD, compress=True))


def _input(token: str) -> str:
    return format_html('<input type="hidden" name="{}" value="{}">', FIELD, token)


def current_state[Record: Model](record: Record, state: Callable[[Record], State]) -> State | None:
    """Reads the record anew, and gives None if it has been deleted."""
    found = type(record)._default_manager.filter(pk=record.pk).first()
    return state(found) if found else None


class Submission:
    """One press of a button. The same page, sent again with the same values, is the same one.

    A post that has no hidden field, as from a script, is held to nothing.
    """

    def __init__(self, data: QueryDict, files_digest: str = "") -> None:
        self._token = data.get(FIELD, "")
        try:
            shown = signing.loads(self._token, salt=FIELD)
        except signing.BadSignature:
            shown = {"state": {}, "fields": {}}
        self._state: dict[str, str] = shown["state"]
        self.fields: dict[str, str] = shown["fields"]
        values = {name: each for name, each in data.lists() if name != "csrfmiddlewaretoken"}
        self.id = int(fingerprint(values, files_digest)[:15], 16) if self else None

    def __bool__(self) -> bool:
        return bool(self._token)

    def hidden_field(self) -> str:
        return _input(self._token)

    def differences(self, state: State | None) -> list[Difference]:
        before, after = self._state, _texts(state)
        return [
            Difference(name, before.get(name, "none"), after.get(name, "none"))
            for name in {**before, **after}
            if self and before.get(name) != after.get(name)
        ]

    def perform[Result](
        self, operation: Callable[[], Result], read: Callable[[], State | None] = dict
    ) -> Result:
        """Raises Repeated or PreconditionFailed, in preference to any refusal that they explain."""
        condition = Precondition(read, self._why_refused, self.id)
        condition.check()
        try:
            with condition.required():
                return operation()
        except ServerError:
            if not condition.has_acted:
                condition.check()
            raise

    def once[Result](self, work: Callable[[], Result]) -> Result:
        """Is for work that holds the lock already, and compares the state itself."""
        refuse_repeat(self.id)
        with Precondition(dict, lambda state: "", self.id).required():
            return work()

    def _why_refused(self, state: State | None) -> str:
        found = self.differences(state)[:LONGEST_LIST]
        told = [f"{name} was {before}, and is now {after}" for name, before, after in found]
        return f"{STALE} The {'; the '.join(told)}." if told else ""

    def changes(self) -> QuerySet[Change]:
        """Returns what it has done, the earliest first."""
        found = Change.objects.filter(submission=self.id) if self else Change.objects.none()
        return found.order_by("id")

    def report_pruning(self, request: HttpRequest) -> None:
        deleted = self.changes().filter(action="delete version", after__has_key="because")
        if names := list(deleted.values_list("target", flat=True)):
            noun = plural("version", len(names))
            messages.warning(request, f'"Keep versions" has deleted the {noun} {listed(names)}.')


def listed(names: list[str]) -> str:
    rest = len(names) - LONGEST_LIST
    return ", ".join(names[:LONGEST_LIST]) + (f" and {rest:,} more" if rest > 0 else "")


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
