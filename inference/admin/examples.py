"""Examples. They are added in a version's playground, or through the API."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.catalogue.callers import Caller
from inference.operations.examples import change_check, delete_example
from inference.wording import shorten
from models_app.models import Example


class ExampleForm(OperationForm):
    def perform(self, caller: Caller) -> Example:
        given = self.cleaned_data
        return change_check(caller, self.instance, given["rule"], given["tolerance"])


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

    def removal(self, example: Example) -> Removal:
        return Removal(
            lambda caller: delete_example(caller, example.model.name, example.name),
            [
                "Its request and its right answer are deleted for good.",
                f"Versions of {example.model} are no longer checked against it.",
            ],
            f"The example {example} is deleted.",
        )

    @admin.display(description="Task", ordering="task")
    def takes(self, example: Example) -> str:
        return example.task or "tensors"

    @admin.display(description="Request")
    def request_text(self, example: Example) -> str:
        return format_html("<pre>{}</pre>", shorten(example.inputs, 4000))

    @admin.display(description="Right answer")
    def answer_text(self, example: Example) -> str:
        return format_html("<pre>{}</pre>", shorten(example.outputs, 4000))
