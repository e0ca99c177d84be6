"""Models. One comes into being with its first version."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.html import format_html_join

from inference.admin.base import OperationAdmin, OperationForm, link_to
from inference.admin.comparing import compare_page
from inference.catalogue.callers import Caller
from inference.operations import versions
from models_app.models import Model


class ModelForm(OperationForm):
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
        return compare_page(request, model, self.admin_site.each_context(request))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def perform_delete(self, caller: Caller, record: Model) -> None:
        versions.delete_model(caller, record.name)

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
