"""Sessions: which versions are served, and with which preset."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from inference.admin.base import OperationForm, link_to
from inference.admin.way_back import WayBackAdmin
from inference.catalogue.callers import Caller
from inference.operations.names import check_unneeded
from inference.operations.sessions import end_session
from inference.operations.versions import set_session
from models_app.models import DEFAULT_PRESET, Preset, Session, Version


class SessionForm(OperationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "version" in self.fields:
            unserved = Version.objects.filter(session=None).select_related("model")
            self.fields["version"].queryset = unserved  # type: ignore[attr-defined]
            self.initial["preset"] = Preset.objects.filter(name=DEFAULT_PRESET).first()

    def perform(self, caller: Caller) -> Session:
        version = self.cleaned_data.get("version") or self.instance.version
        set_session(caller, version, self.cleaned_data["preset"], self.instance.option)
        return Session.objects.get(version=version)


@admin.register(Session)
class SessionAdmin(WayBackAdmin):
    form = SessionForm
    list_display = ["__str__", "preset", "own_options", "created_at"]
    list_filter = ["preset"]
    search_fields = ["version__model__name", "version__label"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        return Session.objects.select_related("version__model", "preset")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["served_version", "preset", "own_options"] if obj else ["version", "preset"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["served_version", "own_options"] if obj else []

    def version_of(self, record: Session) -> Version:
        return record.version

    def remove(self, caller: Caller, version: Version, force: bool) -> None:
        check_unneeded(version, force)  # Only onnxruntime-server's clients are excused from this.
        end_session(caller, version.model.name, version.label, force)

    @admin.display(description="Version")
    def served_version(self, session: Session) -> str:
        return link_to(session.version)

    @admin.display(description="Options that override the preset")
    def own_options(self, session: Session) -> str:
        return json.dumps(session.option, ensure_ascii=False) if session.option else "none"
