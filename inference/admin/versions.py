"""The upload form, and a version's page."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_POST

from inference.admin import notes, playground, scoring
from inference.admin.base import OperationForm, label_field, name_field, page_of, sentence
from inference.admin.optimising import optimise_page
from inference.admin.pipelines.editor import editor_page
from inference.admin.task_settings import settings_page
from inference.admin.uploads import StagingHandler
from inference.admin.version_page import version_context
from inference.admin.way_back import WayBackAdmin
from inference.catalogue.callers import Caller
from inference.errors import ServerError
from inference.operations import versions
from inference.operations.ingest.staging import Staged
from inference.wording import shorten, size_text
from models_app.models import DEFAULT_PRESET, Origin, Preset, Version


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class UploadForm(OperationForm):
    upload = forms.Field(
        label="Model file",
        widget=FilesInput,
        help_text="Drop or choose an .onnx file. Add its external data, tokenizer or labels too, "
        "or use a zip or tar of its folder.",
    )
    name = name_field("Model name")
    version = label_field()
    preset = forms.ModelChoiceField(Preset.objects.all(), empty_label=None)

    class Meta:
        model = Version
        fields: list[str] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("preset", Preset.objects.filter(name=DEFAULT_PRESET).first())

    def perform(self, caller: Caller) -> Version:
        name, preset = self.cleaned_data["name"], self.cleaned_data["preset"].name
        label = self.cleaned_data["version"] or versions.next_label(name)
        (handler,) = self.request.upload_handlers
        assert isinstance(handler, StagingHandler)
        staged = Staged(handler.content(), Origin.UPLOAD)
        return versions.add_version(caller, name, label, staged, preset)[0]


class ServedFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("served", "Served"), ("stored", "Not served")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Version]) -> QuerySet[Version]:
        return (
            queryset.filter(session__isnull=self.value() == "stored") if self.value() else queryset
        )


@admin.register(Version)
class VersionAdmin(WayBackAdmin):
    list_display = [
        "__str__",
        "served",
        "preset",
        "alias_list",
        "metric_list",
        "size_on_disk",
        "origin",
        "created_at",
    ]
    list_filter = [ServedFilter, "origin"]
    search_fields = ["label"]  # This only turns the search box on.
    search_help_text = notes.SEARCH_HELP
    ordering = ["-id"]
    add_form_template = "admin/ortsite/upload.html"
    change_form_template = "admin/ortsite/version.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Version]:
        return Version.objects.select_related("model", "session__preset").prefetch_related(
            "aliases"
        )

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Version], search_term: str
    ) -> tuple[QuerySet[Version], bool]:
        try:
            return notes.search(queryset, search_term) if search_term else queryset, False
        except ServerError as error:
            self.message_user(request, sentence(error), messages.ERROR)
            return queryset.none(), False

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        if obj:
            return super().get_form(request, obj, change, **kwargs)
        return type("UploadForm", (UploadForm,), {"request": request})

    def get_urls(self) -> list[URLPattern]:
        return [
            path(
                "pipeline/",
                self.admin_site.admin_view(self.pipeline),
                name="models_app_version_pipeline",
            ),
            self.own_page("run", self.run),
            self.own_page("score", self.score),
            self.own_page("keep", self.keep),
            self.own_page("settings", self.settings),
            self.own_page("notes", self.annotate),
            self.own_page("optimise", self.optimise),
            *super().get_urls(),
        ]

    @method_decorator(require_POST)
    def run(self, request: HttpRequest, pk: int) -> HttpResponse:
        return playground.run(request, self.record_for(request, pk, "run_version"))

    @method_decorator(require_POST)
    def score(self, request: HttpRequest, pk: int) -> HttpResponse:
        return scoring.score(request, self.record_for(request, pk, "run_version"))

    @method_decorator(require_POST)
    def keep(self, request: HttpRequest, pk: int) -> HttpResponse:
        return playground.keep(request, self.record_for(request, pk, "run_version add_example"))

    def pipeline(self, request: HttpRequest) -> HttpResponse:
        return editor_page(request, self.admin_site.each_context(request))

    def settings(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "change_version")
        return settings_page(request, version, self.admin_site.each_context(request))

    def annotate(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "change_version")
        return notes.notes_page(request, version, self.admin_site.each_context(request))

    def optimise(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "view_version")
        return optimise_page(request, version, self.admin_site.each_context(request))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [] if obj else list(UploadForm.base_fields)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return super().add_view(request, form_url, {"title": "Upload a model"})

    def response_add(
        self, request: HttpRequest, obj: Version, post_url_continue: Any = None
    ) -> HttpResponse:
        self.message_user(request, f"{obj} is served.")
        return HttpResponseRedirect(page_of(obj))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if version := kwargs.get("obj"):
            context.update(version_context(request, version), title=str(version), subtitle=None)
        return super().render_change_form(request, context, *args, **kwargs)

    def version_of(self, record: Version) -> Version:
        return record

    def remove(self, caller: Caller, version: Version, force: bool) -> None:
        versions.delete_version(caller, version.model.name, version.label, force)

    @admin.display(boolean=True)
    def served(self, version: Version) -> bool:
        return version.serving is not None

    def preset(self, version: Version) -> Preset | None:
        return version.serving.preset if version.serving else None

    @admin.display(description="Aliases")
    def alias_list(self, version: Version) -> str:
        return ", ".join(alias.name for alias in version.aliases.all())

    @admin.display(description="Metrics")
    def metric_list(self, version: Version) -> str:
        metrics = sorted(version.metrics.items())
        return shorten(", ".join(f"{name} {value:.4g}" for name, value in metrics))

    @admin.display(description="Size", ordering="size")
    def size_on_disk(self, version: Version) -> str:
        return size_text(version.size)
