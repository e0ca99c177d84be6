"""Makes Django's admin call operations, in place of saving and deleting rows itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path

from inference.admin.base import list_of
from inference.admin.editing.removals import Removal, gone, removal_page
from inference.operations.preconditions import Repeated

FILTER_ENDINGS = ("", "__exact", "__id__exact", "__isnull")


class OperationAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None  # Bulk delete would go round the operations.
    change_form_template = "admin/ortsite/form.html"
    show_facets = admin.ShowFacets.NEVER

    def removal(self, record: Any) -> Removal:
        raise NotImplementedError

    def page_after_saving(self, record: Any) -> str:
        return list_of(record)

    def once(
        self, request: HttpRequest, view: Callable[[], HttpResponse], pk: Any = None
    ) -> HttpResponse:
        """Answers a repeated submission with the page that shows what the first has done."""
        try:
            return view()
        except Repeated as repeat:
            messages.info(request, str(repeat))
        record = pk and self.get_object(request, str(pk))
        return HttpResponseRedirect(
            self.page_after_saving(record) if record else list_of(self.model)
        )

    def record_for(self, request: HttpRequest, pk: int, permission: str) -> Any:
        """Checks the permission for a page of our own, which Django does not do."""
        needed = [f"{self.opts.app_label}.{each}" for each in permission.split()]
        if not request.user.has_perms(needed):
            raise PermissionDenied
        return get_object_or_404(self.get_queryset(request), pk=pk)

    def own_page(self, action: str, view: Callable[..., HttpResponse]) -> URLPattern:
        name = f"{self.opts.app_label}_{self.opts.model_name}_{action}"

        def page(request: HttpRequest, pk: int) -> HttpResponse:
            if request.POST and not self.get_object(request, str(pk)):
                return self.once(request, lambda: gone(request, self.model, list_of(self.model)))
            return self.once(request, lambda: view(request, pk), pk)

        return path(f"<int:pk>/{action}/", self.admin_site.admin_view(page), name=name)

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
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
        view = partial(self._changeform_view, request, object_id, form_url, context)  # type: ignore[attr-defined]
        return self.once(request, view, object_id)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        def view() -> HttpResponse:
            record = self.get_object(request, object_id)
            if not self.has_delete_permission(request, record):
                raise PermissionDenied
            if record:
                return removal_page(request, record, self.removal)
            return gone(request, self.model, list_of(self.model))

        return self.once(request, view)

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: Any = None
    ) -> HttpResponse:
        return self.response_change(request, obj)

    def response_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        """The form has said what it did."""
        return HttpResponseRedirect(self.page_after_saving(obj))

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django lets a URL filter on any field, which would spell out one that is not shown."""
        names = [getattr(each, "parameter_name", each) for each in self.list_filter]
        return lookup in {f"{name}{end}" for name in names for end in FILTER_ENDINGS}

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        pass

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        """The operation has recorded a Change, so Django's own log is not kept."""

    log_change = log_addition

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: Any) -> None:
        pass

    def formfield_for_manytomany(self, db_field: Any, request: Any = None, **kwargs: Any) -> Any:
        """Django's pair of lists is hard to use on a phone, or with a screen reader."""
        kwargs["widget"] = forms.CheckboxSelectMultiple
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and isinstance(field.widget, forms.Textarea):
            field.widget.attrs["rows"] = 2
        return field
