"""Aliases."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from inference.admin.base import OperationAdmin, OperationForm
from inference.errors import Conflict
from inference.operations.aliases import delete_alias, move_alias
from inference.serving.access import Caller
from inference.wording import quote
from models_app.models import Alias, Version


class AliasForm(OperationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "version" in self.fields:
            served = Version.objects.filter(session__isnull=False).select_related("model")
            choices = served.filter(model=self.instance.model) if self.instance.pk else served
            self.fields["version"].queryset = choices  # type: ignore[attr-defined]

    def perform(self, caller: Caller) -> Alias:
        version, name = (
            self.cleaned_data["version"],
            self.cleaned_data.get("name") or self.instance.name,
        )
        if not self.instance.pk and version.model.aliases.filter(name=name).exists():
            raise Conflict(
                f"{version.model} already has the alias {quote(name)}; move it on its own page"
            )
        return move_alias(caller, version.model.name, name, version.label)[0]


@admin.register(Alias)
class AliasAdmin(OperationAdmin):
    form = AliasForm
    fields = ["name", "version"]
    list_display = ["__str__", "version"]
    search_fields = ["model__name", "name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Alias]:
        return Alias.objects.select_related("model", "version__model")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name"] if obj else []

    def perform_delete(self, caller: Caller, record: Alias) -> None:
        delete_alias(caller, record.model.name, record.name)
