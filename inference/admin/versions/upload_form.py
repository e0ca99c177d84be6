"""The form that uploads a version."""

from functools import cached_property

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from inference.admin.base import sentence
from inference.admin.editing.new_versions import NewVersionForm, consent_to_adding, name_field
from inference.admin.editing.submissions import Submission
from inference.admin.versions.uploads import StagingHandler
from inference.catalogue.callers import Caller
from inference.errors import ServerError
from inference.operations import versions
from inference.operations.ingest.staging import Content, Staged
from inference.operations.lookups import get_version
from models_app.models import DEFAULT_PRESET, Origin, Preset, Version


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class UploadForm(NewVersionForm):
    upload = forms.Field(
        label="Model file",
        widget=FilesInput,
        help_text="Drop or choose an .onnx file, and add its external data, tokenizer or labels. "
        "You can also drop its folder, or a zip or tar of that.",
    )
    name = name_field("Model name")
    preset = forms.ModelChoiceField(
        Preset.objects.all(),
        required=False,
        empty_label=f"{DEFAULT_PRESET}, or the one that it has",
    )
    _is_new = False

    def clean_upload(self) -> Content:
        (handler,) = self.request.upload_handlers
        assert isinstance(handler, StagingHandler)
        try:
            return handler.content()
        except ServerError as error:
            raise forms.ValidationError(sentence(error)) from None

    @cached_property
    def submission(self) -> Submission:
        content = self.cleaned_data.get("upload")
        return Submission(self.request, content.digest if content else "")

    def perform(self, caller: Caller) -> Version:
        given = self.cleaned_data
        name, label, preset = self.model_name, self.label, given["preset"] and given["preset"].name
        staged = Staged(given["upload"], Origin.UPLOAD)
        self._is_new = versions.add_version(caller, name, label, staged, preset)[1]
        return get_version(name, label)

    def outcome(self) -> str:
        if self._is_new:
            return f"Version {self.instance} is served."
        if self.submission.changes().exists():
            chosen = self.instance.session.preset
            preset = f"the preset {chosen}" if chosen else "no preset"
            return f"Version {self.instance} was already there, and is served with {preset}."
        return f"Version {self.instance} is already there. Nothing was changed."


def pruning(request: HttpRequest) -> HttpResponse:
    """Gives the page's script the box to tick, so that no file is sent only to be refused."""
    name, label = (request.GET.get(each, "").strip() for each in ("name", "version"))
    consent = consent_to_adding(name, label) if (name + label).isprintable() else None
    return render(request, "admin/ortsite/consent.html", {"consent": consent})
