"""Small things that most pages need."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from inference.catalogue.callers import Caller
from inference.errors import ServerError
from inference.wording import LONGEST_LIST, plural
from models_app.models import Scope


def actor(request: HttpRequest) -> Caller:
    """Django's permissions have decided by now what this user may do."""
    return Caller(f"user {request.user.get_username()}", Scope.MANAGE)


def sentence(error: ServerError) -> str:
    text = error.message
    return text[:1].upper() + text[1:] if text.split()[0].isalpha() else text


def route_name(record: Any, action: str) -> str:
    return f"admin:{record._meta.app_label}_{record._meta.model_name}_{action}"


def page_of(record: Any) -> str:
    return reverse(route_name(record, "change"), args=[record.pk])


def list_of(record: Any) -> str:
    return reverse(route_name(record, "changelist"))


def link_to(record: Any, text: object = None) -> str:
    return format_html('<a href="{}">{}</a>', page_of(record), text or record)


def render_page(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Renders one of our templates with the admin's header and menu."""
    whole = admin.site.each_context(request) | context
    return TemplateResponse(request, f"admin/ortsite/{template}", whole)


def listed(names: list[str]) -> str:
    rest = len(names) - LONGEST_LIST
    return ", ".join(names[:LONGEST_LIST]) + (f" and {rest:,} more" if rest > 0 else "")


def named(noun: str, names: list[str]) -> str:
    """Returns such as "the versions 1, 2"."""
    return f"the {plural(noun, len(names))} {listed(names)}"
