"""The list of versions, and the routes and permissions of a version's pages."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_POST

from inference.admin.base import page_of, sentence
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.admin.pipelines.editor import editor_page
from inference.admin.stopping import consequences_of_stopping, obstacles_to_stopping
from inference.admin.versions import downloading, notes, playground, scoring, upload_form
from inference.admin.versions.optimising import optimise_page
from inference.admin.versions.page import version_context
from inference.admin.versions.task_settings import settings_page
from inference.errors import ServerError
from inference.operations import versions
from inference.wording import shorten, size_text
from models_app.models import Preset, Version


class ServedFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("served", "Served"), ("stored", "Not served")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Version]) -> QuerySet[Version]:
        return (
            queryset.filter(session__isnull=self.value() == "stored") if self.value() else queryset
        )


@admin.register(Version)
class VersionAdmin(OperationAdmin):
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
        return upload_form.UploadForm.for_request(request)

    def get_urls(self) -> list[URLPattern]:
        return [
            *(
                path(
                    f"{name}/", self.admin_site.admin_view(view), name=f"models_app_version_{name}"
                )
                for name, view in {"pipeline": self.pipeline, "pruning": self.pruning}.items()
            ),
            self.own_page("run", self.run),
            self.own_page("score", self.score),
            self.own_page("keep", self.keep),
            self.own_page("files", self.files),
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
        return self.once(request, lambda: editor_page(request))

    def pruning(self, request: HttpRequest) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        return upload_form.pruning(request)

    def settings(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "change_version")
        return settings_page(request, version)

    def annotate(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "change_version")
        return notes.notes_page(request, version)

    def files(self, request: HttpRequest, pk: int) -> Any:
        """As with keys, only those who may add versions may take one's weights."""
        return downloading.download(request, self.record_for(request, pk, "add_version"))

    def optimise(self, request: HttpRequest, pk: int) -> HttpResponse:
        version = self.record_for(request, pk, "view_version")
        return optimise_page(request, version)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [] if obj else ["upload", "name", "version", "preset"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return super().add_view(request, form_url, {"title": "Upload a model"})

    def page_after_saving(self, version: Version) -> str:
        return page_of(version)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if version := kwargs.get("obj"):
            context.update(version_context(request, version), title=str(version), subtitle=None)
        return super().render_change_form(request, context, *args, **kwargs)

    def removal(self, version: Version) -> Removal:
        name, label = version.model.name, version.label
        return Removal(
            lambda caller: versions.delete_version(caller, name, label, force=True, stop=True),
            [
                *consequences_of_stopping(version),
                "Its files, notes, history and optimisations are deleted for good.",
            ],
            f"Version {version} is deleted.",
            obstacles_to_stopping(version),
        )

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Deleting a served version stops it too."""
        may_stop = not (obj and obj.serving) or request.user.has_perm("models_app.delete_session")
        return may_stop and super().has_delete_permission(request, obj)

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
