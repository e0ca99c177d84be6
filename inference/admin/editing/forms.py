"""The form that performs an operation."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self, cast

from django import forms
from django.contrib import messages
from django.db.models import Model
from django.forms.utils import ErrorDict
from django.http import HttpRequest, QueryDict

from inference.admin.base import actor, sentence
from inference.admin.editing.consent import Consent, report_pruning
from inference.admin.editing.submissions import (
    Difference,
    Submission,
    current_state,
    hidden_field,
)
from inference.catalogue.callers import Caller
from inference.errors import Conflict, PreconditionFailed, ServerError
from inference.operations.preconditions import State, fingerprint
from inference.operations.states import state_of


class OperationForm(forms.ModelForm):  # type: ignore[type-arg]
    """Validating this form performs it, so that the operation's refusal shows as a form error.

    It knows the state that its page showed, if its template includes `guard.html`.
    """

    request: HttpRequest
    state: Callable[[Any], State] = staticmethod(state_of)
    differences: list[Difference] = []
    consent: Consent | None = None
    _renewed: OperationForm | None = None
    _suggested: Mapping[str, Any] = {}

    @classmethod
    def for_request(cls, request: HttpRequest) -> type[Self]:
        return type(cls.__name__, (cls,), {"request": request})

    @classmethod
    def for_page(cls, request: HttpRequest, record: Model | None = None, **more: Any) -> Self:
        """Is for a page of our own. Django's pages make their forms themselves."""
        data = request.POST if request.method == "POST" else None
        return cls.for_request(request)(data, instance=record, **more)

    def perform(self, caller: Caller) -> Any:
        """Does the operation, and returns the record that it saved."""
        raise NotImplementedError

    def outcome(self) -> str:
        return f"The {self.instance._meta.verbose_name} {self.instance} is saved."

    def consent_needed(self) -> Consent | None:
        """It is asked before the operation, and again under the operation's lock."""
        return None

    def current_state(self) -> State | None:
        return current_state(self.instance, self.state) if self.instance.pk else None

    def suggest(self, values: Mapping[str, Any]) -> None:
        """Fills fields in as if the user had."""
        self._suggested = {name: self.initial.get(name) for name in values}
        self.initial = {**self.initial, **values}

    def stored_value(self, name: str) -> Any:
        if name in self._suggested:
            return self._suggested[name]
        field = self.fields[name]
        return field.prepare_value(self.get_initial_for_field(field, name))

    @cached_property
    def submission(self) -> Submission:
        return Submission(self.request)

    @cached_property
    def edited(self) -> set[str]:
        """Returns the fields whose values are not those that were stored when the page was made."""
        stored = self.submission.fields
        return {each.name for each in self if _fingerprint(each.value()) != stored.get(each.name)}

    def hidden_field(self) -> str:
        """A form that comes back with an error still stands for the state that it first showed."""
        if self._renewed:
            return self._renewed.hidden_field()
        if self.is_bound:
            return self.submission.hidden_field()
        if not self.instance.pk:
            return hidden_field()
        stored = {name: _fingerprint(self.stored_value(name)) for name in self.fields}
        return hidden_field(self.state(self.instance), stored)

    def show_refusal(self, error: ServerError) -> None:
        self.add_error(None, sentence(error))

    def show_conflict(self) -> None:
        """Keeps what was edited and renews the rest, so that saving again undoes nothing else."""
        self._errors = ErrorDict()
        if not self.instance.pk:
            self.add_error(None, "Nothing was saved, because someone has just added this.")
            return
        record = type(self.instance)._default_manager.filter(pk=self.instance.pk).first()
        if record is None:
            self.add_error(None, "Nothing was saved, because someone has deleted this.")
            return
        self._renewed = renewed = type(self)(instance=record)
        self.differences = self.submission.differences(self.state(record))
        data = cast(QueryDict, self.data).copy()
        for name in self.fields.keys() - self.edited:
            value = renewed.stored_value(name)
            data.setlist(name, value if isinstance(value, list) else [value])
        self.data, self.fields = data, renewed.fields
        self._bound_fields_cache: dict[str, forms.BoundField] = {}
        self.add_error(None, "Nothing was saved, because this has changed since you opened it.")

    def _post_clean(self) -> None:
        is_edit = bool(self.instance.pk)
        is_due = not self.errors and (not is_edit or self.edited)
        try:
            saved = self.submission.perform(
                self._perform_as_edited if is_due else lambda: self.instance,
                self.current_state,
                self._confirm if is_due else None,
            )
        except PreconditionFailed:
            self.show_conflict()
        except ServerError as error:
            self.show_refusal(error)
        else:
            if not self.errors:
                self.instance = saved
                self._report(is_edit)

    def _confirm(self) -> None:
        self.consent = self.consent_needed()
        if self.consent and self.data.get("consent") != self.consent.token:
            raise Conflict(f"nothing is saved yet, as {self.consent.reason}.")

    def _perform_as_edited(self) -> Any:
        for name, field in self.fields.items():
            if not isinstance(field, forms.CharField):
                continue
            if name not in self.edited and name in self.initial:
                # The way through a browser changes line ends, spaces and spellings.
                self.cleaned_data[name] = self.initial[name]
            elif isinstance(text := self.cleaned_data[name], str):
                self.cleaned_data[name] = text.replace("\r\n", "\n")
        return self.perform(actor(self.request))

    def _report(self, is_edit: bool) -> None:
        if is_edit and not self.submission.changes().exists():
            messages.info(self.request, "Nothing was changed, as it is like that already.")
        elif text := self.outcome():
            messages.success(self.request, text)
        report_pruning(self.request, self.submission)


def _fingerprint(value: object) -> str:
    """Is the same for a stored value, and for what a browser sends if it is left alone."""
    items = value if isinstance(value, list) else [value]
    texts = ("" if each is None else str(each) for each in items)
    return fingerprint(sorted(text.strip().splitlines() for text in texts))[:12]
