"""Sessions: which versions are served, and with which preset."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from inference.admin.base import link_to, page_of
from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.admin.stopping import consequences_of_stopping, obstacles_to_stopping
from inference.catalogue.callers import Caller
from inference.operations.preconditions import State
from inference.operations.sessions.choices import settings_to_keep
from inference.operations.sessions.ending import end_session
from inference.operations.states import state_of
from inference.operations.versions import set_session
from models_app.models import Session, Version


class SessionForm(OperationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "version" in self.fields:
            unserved = Version.objects.filter(session=None).select_related("model")
            self.fields["version"].queryset = unserved  # type: ignore[attr-defined]
            self.fields["version"].error_messages["invalid_choice"] = (
                "That version has been served or deleted since you opened this page."
            )
            self.fields["preset"].empty_label = "the one that it last had"  # type: ignore[attr-defined]

    def current_state(self) -> State | None:
        """A form that starts a session must find none."""
        if version := self.cleaned_data.get("version"):
            session = Session.objects.filter(version=version).first()
            return {"session": state_of(session)} if session else None
        return super().current_state()

    def perform(self, caller: Caller) -> Session:
        version = self.cleaned_data.get("version") or self.instance.version
        preset, own = settings_to_keep(version)
        chosen = self.cleaned_data["preset"]
        set_session(caller, version, chosen if chosen or self.instance.pk else preset, own)
        return Session.objects.get(version=version)

    def outcome(self) -> str:
        preset = f"the preset {self.instance.preset}" if self.instance.preset else "no preset"
        return f"Version {self.instance} is served, with {preset}."


@admin.register(Session)
class SessionAdmin(OperationAdmin):
    change_form_template = "admin/ortsite/session.html"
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

    def page_after_saving(self, session: Session) -> str:
        return page_of(session.version)

    def removal(self, session: Session) -> Removal:
        version = session.version
        kept = "Its files, preset, options and history are kept, and you can serve it again."
        return Removal(
            lambda caller: end_session(caller, version.model.name, version.label, force=True),
            [*consequences_of_stopping(version), kept],
            f"Version {version} is stopped. {kept}",
            obstacles_to_stopping(version),
            "Stop",
        )

    @admin.display(description="Version")
    def served_version(self, session: Session) -> str:
        return link_to(session.version)

    @admin.display(description="Options that override the preset")
    def own_options(self, session: Session) -> str:
        return json.dumps(session.option, ensure_ascii=False) if session.option else "none"
