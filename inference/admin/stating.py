"""The page on which a version's text and image settings are stated."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse

from inference.adapters.detection import STATED
from inference.admin.base import actor, page_of, sentence
from inference.admin.option_fields import fields_for, flatten, nest
from inference.errors import ServerError
from inference.operations.stating import state_settings
from models_app.models import Version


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
    sections = [
        (kind, group.help, [field for field in form if field.name.startswith(kind)])
        for kind, group in STATED.fields.items()
    ]
    context |= {"title": f"Text and images for {version}", "form": form, "sections": sections}
    return TemplateResponse(request, "admin/ortsite/stating.html", context | {"version": version})
