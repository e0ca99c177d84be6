"""The page on which a pipeline is put together."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse

from inference.admin.base import page_of, render_page
from inference.admin.editing.consent import Consent
from inference.admin.editing.new_versions import NewVersionForm, name_field
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.lifecycle.startup import current_worker
from inference.operations import versions
from inference.operations.ingest.pipeline_file import as_file
from inference.operations.ingest.staging import Staged, staging
from inference.schema.pipelines.definition import FILE
from models_app.models import Origin, Version

PERMISSIONS = ("models_app.add_version", "models_app.view_version")


class PipelineForm(NewVersionForm):
    name = name_field("Pipeline name")
    definition = forms.CharField(
        widget=forms.Textarea({"rows": 14, "spellcheck": "false", "aria-label": "Definition"}),
        error_messages={"required": "Add at least one step."},
    )
    _is_new = False

    @contextmanager
    def _staged(self) -> Iterator[Staged]:
        with staging() as stage:
            stage.add(
                FILE, io.BytesIO(self.cleaned_data["definition"].replace("\r\n", "\n").encode())
            )
            yield Staged(stage.finish(), Origin.UPLOAD)

    @cached_property
    def _original(self) -> Version | None:
        """Returns the version that this is an unchanged copy of, which must not become another."""
        newest = Version.objects.filter(model__name=self.model_name).last()
        if self.cleaned_data["version"] or not newest:
            return None
        with self._staged() as staged:
            return newest if newest.digest == staged.content.digest else None

    def consent_needed(self) -> Consent | None:
        return None if self._original else super().consent_needed()

    def perform(self, caller: Caller) -> Version:
        if self._original:
            return self._original
        with self._staged() as staged:
            added, self._is_new = versions.add_version(caller, self.model_name, self.label, staged)
        return added

    def outcome(self) -> str:
        return f"Version {self.instance} is {'served' if self._is_new else 'there already'}."


def editor_page(request: HttpRequest) -> HttpResponse:
    """With `?from=`, it starts as a copy of that version."""
    if not request.user.has_perms(PERMISSIONS):
        raise PermissionDenied
    catalogue = current_worker().follower.current()
    if "model" in request.GET:
        return JsonResponse(_choices(catalogue, request.GET["model"], request.GET.get("version")))
    form = PipelineForm.for_page(request, initial=_initial(request), use_required_attribute=False)
    if form.is_valid():
        return HttpResponseRedirect(page_of(form.instance))
    context = {"title": "Make a pipeline", "form": form, "models": sorted(catalogue.versions)}
    return render_page(request, "pipeline.html", context)


def _initial(request: HttpRequest) -> dict[str, str]:
    pk = request.GET.get("from", "")
    copied = Version.objects.filter(pk=pk).first() if pk.isdecimal() and len(pk) < 19 else None
    if not (copied and copied.pipeline):
        return {}
    definition = {part: copied.pipeline[part] for part in ("inputs", "outputs", "steps")}
    return {"name": copied.model.name, "definition": as_file(definition).decode()}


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
