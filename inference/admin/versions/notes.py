"""The page on which a version's notes are edited, and the search for them."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.text import smart_split, unescape_string_literal

from inference.admin.base import page_of, render_page
from inference.admin.editing.forms import OperationForm
from inference.catalogue.callers import Caller
from inference.operations.notes import annotate, notes_of
from inference.operations.searching import find_versions, id_of
from inference.operations.states import notes_state
from inference.schema.notes import number_text, read_metrics, read_tags
from models_app.models import Version

SEARCH_HELP = "Words, a tag such as commit=4f2a91c, or a metric such as auc>=0.9."
READERS: dict[str, Callable[[Iterable[str], str], Mapping[str, object]]] = {
    "tags": read_tags,
    "metrics": read_metrics,
}


def _text_area(help_text: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 5, "cols": 80})
    return forms.CharField(
        required=False, widget=widget, help_text=help_text, show_hidden_initial=True
    )


class NotesForm(OperationForm):
    state = staticmethod(notes_state)
    description = _text_area("What this version is.")
    tags = _text_area("One on each line, as in commit=4f2a91c.")
    metrics = _text_area("One on each line, as in auc=0.93.")

    class Meta:
        model = Version
        fields: list[str] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["description"] = self.instance.description
        for field, pairs in shown_notes(self.instance).items():
            self.initial[field] = "\n".join(map("=".join, pairs))

    def perform(self, caller: Caller) -> Version:
        return annotate(caller, self.instance, self._changes())

    def outcome(self) -> str:
        return f"The notes on {self.instance} are saved."

    def _changes(self) -> dict[str, Any]:
        """Returns only the lines that were edited, so that a job's lines outlast a conflict."""
        changes: dict[str, Any] = {}
        shown = {name: self.data.get(self.add_initial_prefix(name), "") for name in self.fields}
        if "description" in self.edited:
            changes["description"] = self.cleaned_data["description"]
        for field, read in READERS.items():
            old, new = (
                read(filter(str.strip, text.splitlines()), field)
                for text in (shown[field], self.cleaned_data[field])
            )
            changes[field] = {
                name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)
            }
        return changes


def shown_notes(version: Version) -> dict[str, list[tuple[str, str]]]:
    """As pairs, since a template would take a tag named "items" in place of the method."""
    notes = notes_of(version)
    metrics = [(name, number_text(value)) for name, value in notes["metrics"].items()]
    return {"tags": list(notes["tags"].items()), "metrics": metrics}


def notes_page(request: HttpRequest, version: Version) -> HttpResponse:
    form = NotesForm.for_page(request, version)
    if form.is_valid():
        return HttpResponseRedirect(page_of(version))
    context = {
        "title": f"Notes on {version}",
        "form": form,
        "back": page_of(version),
        "crumb": "Notes",
        "note": "Notes change nothing that the version answers.",
    }
    return render_page(request, "fields.html", context)


def search(versions: QuerySet[Version], text: str) -> QuerySet[Version]:
    """A term with a space in it goes in quotes, as in the admin's other searches."""
    words: list[str] = []
    tags: list[str] = []
    metrics: list[str] = []
    for term in smart_split(text):
        if len(term) > 1 and term[0] == term[-1] and term[0] in "'\"":
            term = unescape_string_literal(term)
        operator = re.search("[<>=]|!=", term)
        (words if not operator else tags if operator[0] == "=" else metrics).append(term)
    ranks = find_versions(Version.objects.all(), " ".join(words), tags, metrics)
    return versions.filter(pk__in=[id_of(rank) for rank in ranks])
