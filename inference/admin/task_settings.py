"""The page on which a version's text and image settings are stated."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse

from inference.admin.base import actor, page_of, sentence
from inference.admin.option_fields import SEPARATOR, fields_for, flatten, nest
from inference.errors import ServerError
from inference.operations.task_settings import state_settings
from inference.schema.signature import Signature
from inference.tasks.table import IMAGE, PROBLEM, STATED
from models_app.models import Version


def possible_kinds(version: Version) -> set[str]:
    inputs = Signature.from_json(version.signature).inputs.values()
    may_take_images = any(len(port.shape or ()) == 4 for port in inputs)
    return {*version.adapters, *[IMAGE] * may_take_images}


def in_effect(version: Version, kind: str) -> dict[str, str]:
    """Those of its settings that could be stated."""
    return {
        name: f"{value:.6g}" if isinstance(value, float) else str(value)
        for name, value in version.adapters.get(kind, {}).items()
        if name in STATED.fields[kind].fields and value is not None  # type: ignore[attr-defined]
    }


def settings_page(request: HttpRequest, version: Version, context: dict[str, Any]) -> HttpResponse:
    initial = flatten(version.stated, STATED)
    form = forms.Form(request.POST if request.method == "POST" else None, initial=initial)
    form.fields.update(fields_for(STATED))
    if form.is_valid():
        try:
            changes = dict.fromkeys(STATED.fields) | nest(form.cleaned_data)
            state_settings(actor(request), version, changes)
        except ServerError as error:
            form.add_error(None, sentence(error))
        else:
            return HttpResponseRedirect(page_of(version))
    sections = []
    for kind in sorted(possible_kinds(version), key=list(STATED.fields).index):
        for name, value in in_effect(version, kind).items():
            form.fields[kind + SEPARATOR + name].help_text += f" In effect: {value}."
        fields = [form[name] for name in form.fields if name.startswith(kind)]
        problem = version.adapters.get(kind, {}).get(PROBLEM)
        sections.append((kind, STATED.fields[kind].help, problem, fields))
    context |= {"title": f"Text and images for {version}", "form": form, "sections": sections}
    return TemplateResponse(
        request, "admin/ortsite/adapter_settings.html", context | {"version": version}
    )
