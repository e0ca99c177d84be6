"""Makes Django's admin call operations, in place of saving and deleting rows itself."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from inference.catalogue.callers import Caller
from inference.errors import ServerError
from models_app.models import LONGEST_NAME, Scope, validate_name

FILTER_ENDINGS = ("", "__exact", "__id__exact", "__isnull")


def actor(request: HttpRequest) -> Caller:
    """Django's permissions have decided by now what this user may do."""
    return Caller(f"user {request.user.get_username()}", Scope.MANAGE)


def sentence(error: ServerError) -> str:
    text = error.message
    return text[:1].upper() + text[1:] if text.split()[0].isalpha() else text


def page_of(record: Any) -> str:
    return reverse(f"admin:models_app_{record._meta.model_name}_change", args=[record.pk])


def link_to(record: Any, text: object = None) -> str:
    return format_html('<a href="{}">{}</a>', page_of(record), text or record)


def name_field(label: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        max_length=LONGEST_NAME,
        validators=[validate_name],
        help_text="A new name, or that of a model which this is a new version of.",
    )


def label_field() -> forms.CharField:
    return forms.CharField(
        required=False,
        max_length=LONGEST_NAME,
        validators=[validate_name],
        help_text="Leave it empty for the next number. An upload never takes over traffic.",
    )


class OperationForm(forms.ModelForm):  # type: ignore[type-arg]
    """Validating this form performs it, so that the operation's refusal shows as a form error."""

    request: HttpRequest

    def perform(self, caller: Caller) -> Any:
        """Does the operation, and returns the record that it saved."""
        raise NotImplementedError

    def _post_clean(self) -> None:
        if not self.errors:
            try:
                self.instance = self.perform(actor(self.request))
            except ServerError as error:
                self.show_refusal(error)

    def show_refusal(self, error: ServerError) -> None:
        self.add_error(None, sentence(error))


class OperationAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None  # Bulk delete would go round the operations.
    show_facets = admin.ShowFacets.NEVER

    def perform_delete(self, caller: Caller, record: Any) -> None:
        raise NotImplementedError

    def record_for(self, request: HttpRequest, pk: int, permission: str) -> Any:
        """Checks the permission for a page of our own, which Django does not do."""
        if not request.user.has_perms([f"models_app.{each}" for each in permission.split()]):
            raise PermissionDenied
        return get_object_or_404(self.get_queryset(request), pk=pk)

    def own_page(self, action: str, view: Callable[..., HttpResponse]) -> URLPattern:
        name = f"models_app_{self.opts.model_name}_{action}"
        return path(f"<int:pk>/{action}/", self.admin_site.admin_view(view), name=name)

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        form.request = request  # type: ignore[attr-defined]  # The class is made for this request.
        return form

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        """Django's own would hold a transaction open through the whole load check."""
        context = {
            "show_save_and_add_another": False,
            "show_save_and_continue": False,
            **(extra_context or {}),
        }
        return self._changeform_view(request, object_id, form_url, context)  # type: ignore[attr-defined,no-any-return]

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        try:
            return self._delete_view(request, object_id, extra_context)  # type: ignore[attr-defined,no-any-return]
        except ServerError as error:
            self.message_user(request, sentence(error), messages.ERROR)
            return HttpResponseRedirect("../change/")

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django lets a URL filter on any field, which would spell out one that is not shown."""
        names = [getattr(each, "parameter_name", each) for each in self.list_filter]
        return lookup in {f"{name}{end}" for name in names for end in FILTER_ENDINGS}

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would also list each minute of a version's usage."""
        protected = super().get_deleted_objects(objs, request)[3]
        return [str(each) for each in objs], {}, set(), protected

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        pass

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: Any) -> None:
        pass

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.perform_delete(actor(request), obj)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> list[Any]:
        """Django logs a deletion before it is tried. The Change is its record."""
        return []

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, forms.Textarea):
            field.widget.attrs["rows"] = 2
        return field
