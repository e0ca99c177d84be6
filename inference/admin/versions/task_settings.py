"""The page on which a version's settings for its tasks are stated."""

from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from inference.admin.base import page_of, render_page
from inference.admin.editing.forms import OperationForm
from inference.admin.option_fields import SEPARATOR, fields_for, flatten, nest
from inference.catalogue.callers import Caller
from inference.operations.states import settings_state
from inference.operations.task_settings import state_settings
from inference.schema.signature import Signature
from inference.tasks.table import ADAPTERS, STATED
from inference.tasks.task import PROBLEM, Adapter
from inference.wording import shorten
from models_app.models import Version

MOST_ITEMS = 5


class Section(NamedTuple):
    task: Adapter
    problem: str
    fields: list[forms.BoundField]
    is_open: bool


def found_tasks(version: Version) -> list[Adapter]:
    """Returns those that its files or its stated settings point to, whether or not they work."""
    return [task for task in ADAPTERS.values() if task.name in version.adapters]


def other_tasks(version: Version) -> list[Adapter]:
    """Returns those that its inputs and outputs would suit, if their settings were stated."""
    signature = Signature.from_json(version.signature)
    others = (task for task in ADAPTERS.values() if task.name not in version.adapters)
    return [task for task in others if task.may_suit(signature)]


def in_effect(version: Version, task: Adapter) -> dict[str, str]:
    """Returns those of its settings that could be stated, each in a few words."""
    stored = version.adapters.get(task.name, {})
    given = (name for name in task.stated.fields if stored.get(name) not in (None, "", [], {}))
    return {name: _brief(stored[name]) for name in given}


def _brief(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}={item!r}" for name, item in value.items()]
    if isinstance(value, list):
        rest = f", ... ({len(value):,} in all)" if len(value) > MOST_ITEMS else ""
        return ", ".join(map(_brief, value[:MOST_ITEMS])) + rest
    return f"{value:.6g}" if isinstance(value, float) else shorten(str(value))


class SettingsForm(OperationForm):
    state = staticmethod(settings_state)

    class Meta:
        model = Version
        fields: list[str] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields.update(fields_for(STATED))
        self.initial.update(flatten(self.instance.stated, STATED))

    def perform(self, caller: Caller) -> Version:
        changes = dict.fromkeys(STATED.fields) | nest(self.cleaned_data)
        return state_settings(caller, self.instance, changes)

    def outcome(self) -> str:
        return f"The settings of {self.instance} are saved, and in effect."


def settings_page(request: HttpRequest, version: Version) -> HttpResponse:
    form = SettingsForm.for_page(request, version)
    if form.is_valid():
        return HttpResponseRedirect(page_of(version))
    found, others, sections = found_tasks(version), other_tasks(version), []
    for task in (*found, *others):
        prefix = task.name + SEPARATOR
        for name, value in in_effect(version, task).items():
            form.fields[prefix + name].help_text += f" In effect: {value}."
        fields = [form[name] for name in form.fields if name.startswith(prefix)]
        problem = version.adapters.get(task.name, {}).get(PROBLEM, "")
        is_filled = any(field.value() for field in fields)
        is_open = task in found or is_filled or len(found + others) == 1
        sections.append(Section(task, problem, fields, is_open))
    context = {"title": f"Tasks of {version}", "form": form, "sections": sections}
    return render_page(request, "task_settings.html", context | {"version": version})
