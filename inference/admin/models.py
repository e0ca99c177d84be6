"""Models. One comes into being with its first version."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.html import format_html_join

from inference.admin.base import link_to, listed
from inference.admin.comparing import compare_page
from inference.admin.editing.consent import Consent, consent_to_pruning
from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.catalogue.callers import Caller
from inference.operations import versions
from inference.operations.retention import surplus_after
from models_app.models import Model


class ModelForm(OperationForm):
    def consent_needed(self) -> Consent | None:
        name, given = self.instance.name, versions.MODEL_CHANGE.clean(self.cleaned_data, "the form")
        model = Model.objects.filter(name=name)
        doomed = surplus_after(name, lambda: model.update(keep_versions=given["keep_versions"]))
        return consent_to_pruning(doomed)

    def perform(self, caller: Caller) -> Model:
        return versions.change_model(caller, self.instance.name, self.cleaned_data)


@admin.register(Model)
class ModelAdmin(OperationAdmin):
    form = ModelForm
    list_display = ["name", "version_count", "alias_list", "description"]
    search_fields = ["name", "description"]
    fields = [
        "name",
        "version_list",
        "alias_list",
        "description",
        "min_pass_percent",
        "keep_versions",
    ]
    change_form_template = "admin/ortsite/model.html"
    readonly_fields = ["name", "version_list", "alias_list"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        counted = Model.objects.annotate(version_count=Count("versions")).order_by("name")
        return counted.prefetch_related("aliases__version")

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("compare", self.compare), *super().get_urls()]

    def compare(self, request: HttpRequest, pk: int) -> HttpResponse:
        model = self.record_for(request, pk, "view_model run_version")
        return compare_page(request, model)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """What it holds goes with it."""
        held = ("model", "version", "session", "alias", "example")
        return request.user.has_perms([f"models_app.delete_{each}" for each in held])

    def removal(self, model: Model) -> Removal:
        held = {
            ("version", "versions"): list(model.versions.values_list("label", flat=True)),
            ("alias", "aliases"): list(model.aliases.values_list("name", flat=True)),
            ("example", "examples"): list(model.examples.values_list("name", flat=True)),
        }
        parts = [
            f"the {one if len(names) == 1 else many} {listed(names)}"
            for (one, many), names in held.items()
            if names
        ]
        return Removal(
            lambda caller: versions.delete_model(caller, model.name, force=True),
            [
                f"Every call to {model} gets a 404.",
                *(f"This deletes {each} for good." for each in parts),
            ],
            "; ".join([f"Deleted: the model {model}", *parts]) + ".",
        )

    @admin.display(description="Versions", ordering="version_count")
    def version_count(self, model: Any) -> int:
        return int(model.version_count)

    @admin.display(description="Versions")
    def version_list(self, model: Model) -> str:
        found = model.versions.only("label", "model")
        return format_html_join(", ", "{}", ((link_to(each, each.label),) for each in found))

    @admin.display(description="Aliases")
    def alias_list(self, model: Model) -> str:
        pairs = ((link_to(alias, alias.name), alias.version.label) for alias in model.aliases.all())
        return format_html_join(", ", "{} → {}", pairs)
