"""Examples. They are added in a version's playground, or through the API."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from inference.admin.base import OperationAdmin, OperationForm
from inference.catalogue.callers import Caller
from inference.operations.checks.evaluating import request_of
from inference.operations.examples import delete_example, save_example
from inference.operations.lookups import find_default, get_version
from inference.wording import shorten
from models_app.models import LATEST, Example


class ExampleForm(OperationForm):
    def perform(self, caller: Caller) -> Example:
        example, given = self.instance, self.cleaned_data
        values = example.name, request_of(example), example.outputs
        # The example has its own answer, so the version serves only to check its form.
        name = example.model.name
        version = find_default(name) or get_version(name, LATEST)
        return save_example(caller, version, *values, given["rule"], given["tolerance"])[0]


@admin.register(Example)
class ExampleAdmin(OperationAdmin):
    form = ExampleForm
    list_display = ["__str__", "takes", "rule", "created_at"]
    list_filter = ["model"]
    search_fields = ["model__name", "name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Example]:
        return Example.objects.select_related("model").defer("inputs", "outputs")

    def get_fields(self, request: HttpRequest, obj: Example | None = None) -> list[str]:  # type: ignore[override]
        """The values are users' own data, so they are only for those who may run the model."""
        return [
            "rule",
            "tolerance",
            *["request_text", "answer_text"] * request.user.has_perm("models_app.run_version"),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Example | None = None) -> list[str]:
        return ["request_text", "answer_text"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def perform_delete(self, caller: Caller, record: Example) -> None:
        delete_example(caller, record.model.name, record.name)

    @admin.display(description="Task", ordering="task")
    def takes(self, example: Example) -> str:
        return example.task or "tensors"

    @admin.display(description="Request")
    def request_text(self, example: Example) -> str:
        return format_html("<pre>{}</pre>", shorten(example.inputs, 4000))

    @admin.display(description="Right answer")
    def answer_text(self, example: Example) -> str:
        return format_html("<pre>{}</pre>", shorten(example.outputs, 4000))
