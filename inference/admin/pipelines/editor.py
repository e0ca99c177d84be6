"""The page on which a pipeline is put together."""

import io

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.template.response import TemplateResponse

from inference.admin.base import label_field, name_field, page_of
from inference.admin.editing.forms import OperationForm
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.lifecycle.startup import current_worker
from inference.operations import versions
from inference.operations.ingest.pipeline_file import as_file
from inference.operations.ingest.staging import Staged, staging
from inference.schema.pipelines.definition import FILE
from models_app.models import Origin, Version

PERMISSIONS = ("models_app.add_version", "models_app.view_version")


class PipelineForm(OperationForm):
    name = name_field("Pipeline name")
    version = label_field()
    definition = forms.CharField(
        widget=forms.Textarea({"rows": 14, "spellcheck": "false", "aria-label": "Definition"}),
        error_messages={"required": "Add at least one step."},
    )
    _is_new = False

    class Meta:
        model = Version
        fields: list[str] = []

    def perform(self, caller: Caller) -> Version:
        version, self._is_new = _save(caller, **self.cleaned_data)
        return version

    def outcome(self) -> str:
        return f"Version {self.instance} is {'served' if self._is_new else 'there already'}."


def editor_page(request: HttpRequest, context: dict[str, object]) -> HttpResponse:
    """With `?from=`, it starts as a copy of that version."""
    if not request.user.has_perms(PERMISSIONS):
        raise PermissionDenied
    catalogue = current_worker().follower.current()
    if "model" in request.GET:
        return JsonResponse(_choices(catalogue, request.GET["model"], request.GET.get("version")))
    form = PipelineForm.for_page(request, initial=_initial(request), use_required_attribute=False)
    if form.is_valid():
        return HttpResponseRedirect(page_of(form.instance))
    context |= {"title": "Make a pipeline", "form": form, "models": sorted(catalogue.versions)}
    return TemplateResponse(request, "admin/ortsite/pipeline.html", context)


def _initial(request: HttpRequest) -> dict[str, str]:
    pk = request.GET.get("from", "")
    copied = Version.objects.filter(pk=pk).first() if pk.isdecimal() and len(pk) < 19 else None
    if not (copied and copied.pipeline):
        return {}
    definition = {part: copied.pipeline[part] for part in ("inputs", "outputs", "steps")}
    return {"name": copied.model.name, "definition": as_file(definition).decode()}


def _save(caller: Caller, name: str, version: str, definition: str) -> tuple[Version, bool]:
    with staging() as stage:
        stage.add(FILE, io.BytesIO(definition.encode()))
        staged = Staged(stage.finish(), Origin.UPLOAD)
        # A copy that was left as it is must not become another version.
        newest = Version.objects.filter(model__name=name).last()
        if not version and newest and newest.digest == staged.content.digest:
            return newest, False
        return versions.add_version(caller, name, version or versions.next_label(name), staged)


def _choices(catalogue: Catalogue, model: str, version: str | None) -> dict[str, object]:
    """Returns the names by which a step may call a model, and the ports of one of them."""
    labels = list(catalogue.versions.get(model, ()))[::-1]
    if version is None:  # A new step is pinned to what the model's callers get now.
        default = catalogue.find(model, None)
        version = default.label if default else next(iter(labels), "")
    served = catalogue.find(model, version or None)
    signature = served and served.target.view.signature
    sides = (signature.inputs, signature.outputs) if signature else ({}, {})
    inputs, outputs = (
        [
            {"name": name, "type": port.describe(), "required": port.required}
            for name, port in side.items()
        ]
        for side in sides
    )
    aliases = [name for each, name in catalogue.aliases if each == model]
    return {
        "version": version,
        "labels": labels,
        "aliases": aliases,
        "inputs": inputs,
        "outputs": outputs,
    }
