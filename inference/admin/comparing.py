"""The page that compares two versions or presets on a model's examples."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from inference.admin.base import actor, render_page, sentence
from inference.errors import ServerError
from inference.operations.checks.comparing import compare_versions
from inference.operations.lookups import find_default
from inference.schema.notes import side_by_side
from models_app.models import Model, Preset


class CompareForm(forms.Form):
    def __init__(self, model: Model, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        versions = model.versions.order_by("-id")
        firsts = {"a": find_default(model.name) or versions.last(), "b": versions.first()}
        for side, first in firsts.items():
            self.fields[side] = forms.ModelChoiceField(versions, empty_label=None, initial=first)
            presets = forms.ModelChoiceField(
                Preset.objects.all(), empty_label="its own", required=False, label="with preset"
            )
            self.fields[f"{side}_preset"] = presets


def compare_page(request: HttpRequest, model: Model) -> HttpResponse:
    form = CompareForm(model, request.POST or None, initial=request.GET.dict())
    context: dict[str, Any] = {}
    if form.is_valid():
        sides = [(form.cleaned_data[side], form.cleaned_data[f"{side}_preset"]) for side in "ab"]
        try:
            result: Any = compare_versions(actor(request), sides, allow_no_examples=True)
            context |= {"result": result, "notes": side_by_side(result["a"], result["b"])}
        except ServerError as error:
            form.add_error(None, sentence(error))
    context |= {"title": f"Compare versions of {model}", "form": form, "model": model}
    return render_page(request, "compare.html", context)
