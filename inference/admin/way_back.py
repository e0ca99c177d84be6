"""Warns before a version that a rollback needs is stopped or deleted."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from inference.admin.base import OperationAdmin, actor
from inference.catalogue.callers import Caller
from inference.errors import Conflict
from inference.operations.names import aliases_returning_to
from models_app.models import Version


class WayBackAdmin(OperationAdmin):
    delete_confirmation_template = "admin/ortsite/confirm_removal.html"

    def version_of(self, record: Any) -> Version:
        raise NotImplementedError

    def remove(self, caller: Caller, version: Version, force: bool) -> None:
        raise NotImplementedError

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        context["aliases"] = aliases_returning_to(self.version_of(context["object"]))
        return super().render_delete_form(request, context)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        """The user's consent covers only the aliases that the page has named."""
        version, accepted = self.version_of(obj), request.POST.getlist("without_rollback")
        if set(aliases_returning_to(version)) - set(accepted):
            raise Conflict(f"{version} is now where an alias would roll back to, so it was kept")
        self.remove(actor(request), version, force=bool(accepted))
