"""Aliases: promoting, splitting, shadowing and rolling back."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_POST

from inference.admin.base import OperationAdmin, OperationForm, actor, page_of, sentence
from inference.catalogue.callers import Caller
from inference.errors import BadRequest, Conflict, ServerError
from inference.monitoring.shadow_results import shadow_results
from inference.operations.aliases import Move, Refused, Share, delete_alias, move_alias, roll_back
from inference.operations.checks.gates import GATES, Finding
from inference.wording import quote
from models_app.models import Alias, Version

ROLES = ("split", "shadow")
SHARES = [
    (
        "Split",
        {
            "fields": [("split", "split_percent")],
            "description": "Another version answers this share of the requests.",
        },
    ),
    (
        "Shadow",
        {
            "fields": [("shadow", "shadow_percent")],
            "description": "Another version also runs on this share, when there is time to spare. "
            "Callers never see its answers.",
        },
    ),
]


def _percent() -> forms.FloatField:
    return forms.FloatField(label="Percent", required=False, min_value=0, max_value=100)


class AliasForm(OperationForm):
    split_percent = _percent()
    shadow_percent = _percent()
    findings: list[Finding] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        served = (
            Version.objects.filter(session__isnull=False).select_related("model").order_by("-id")
        )
        for name in self.fields.keys() & {"version", *ROLES}:
            choices = served.filter(model=self.instance.model) if self.instance.pk else served
            empty = None if name == "version" else "none"
            self.fields[name] = forms.ModelChoiceField(
                choices, label="Version", required=not empty, empty_label=empty
            )
        if wanted := self.request.GET.get("version"):
            self.initial["version"] = wanted
            self.initial.update(
                {role: None for role in ROLES if str(self.initial.get(role)) == wanted}
            )
        for role in ROLES:
            self.initial[f"{role}_percent"] = self.initial.get(f"{role}_percent") or 10

    def perform(self, caller: Caller) -> Alias:
        given = self.cleaned_data
        version, name = given["version"], given.get("name") or self.instance.name
        if not self.instance.pk and version.model.aliases.filter(name=name).exists():
            raise Conflict(
                f"{version.model} already has the alias {quote(name)}; move it on its own page"
            )
        split, shadow = (
            given.get(role) and Share(given[role].label, given[f"{role}_percent"]) for role in ROLES
        )
        override = [gate for gate in GATES if f"override_{gate}" in self.data]
        return move_alias(
            caller,
            version.model.name,
            name,
            Move(version.label, split, shadow, self.data.get("if_version"), override),
        )

    def show_refusal(self, error: ServerError) -> None:
        if isinstance(error, Refused):
            self.findings = error.findings
            error = BadRequest("the alias has not moved, because a check failed.")
        super().show_refusal(error)


@admin.register(Alias)
class AliasAdmin(OperationAdmin):
    form = AliasForm
    list_display = ["__str__", "version", "split_text", "shadow_text", "previous"]
    search_fields = ["model__name", "name"]
    change_form_template = "admin/ortsite/alias.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Alias]:
        return Alias.objects.select_related("model", "version__model", "previous__model", *ROLES)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return (
            [(None, {"fields": ["version"]}), *SHARES]
            if obj
            else [(None, {"fields": ["name", "version"]})]
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("rollback", self.rollback), *super().get_urls()]

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if alias := kwargs.get("obj"):
            results = shadow_results(alias.counter_id) if alias.shadow else None
            context.update(title=str(alias), subtitle=None, shadow_results=results)
        context["overridden"] = [gate for gate in GATES if f"override_{gate}" in request.POST]
        return super().render_change_form(request, context, *args, **kwargs)

    def response_change(self, request: HttpRequest, obj: Alias) -> HttpResponse:
        self.message_user(request, f"{obj} is at version {obj.version.label}.")
        return HttpResponseRedirect(page_of(obj))

    @method_decorator(require_POST)
    def rollback(self, request: HttpRequest, pk: int) -> HttpResponse:
        alias = self.record_for(request, pk, "change_alias")
        try:
            alias = roll_back(
                actor(request), alias.model.name, alias.name, request.POST.get("if_version")
            )
        except ServerError as error:
            self.message_user(request, sentence(error), messages.ERROR)
            return HttpResponseRedirect(page_of(alias))
        return self.response_change(request, alias)

    def perform_delete(self, caller: Caller, record: Alias) -> None:
        delete_alias(caller, record.model.name, record.name)

    @admin.display(description="Split")
    def split_text(self, alias: Alias) -> str | None:
        return f"{alias.split_percent:g}% to {alias.split.label}" if alias.split else None

    @admin.display(description="Shadow")
    def shadow_text(self, alias: Alias) -> str | None:
        return f"{alias.shadow_percent:g}% on {alias.shadow.label}" if alias.shadow else None
