"""Small things that most pages need."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from inference.catalogue.callers import Caller
from inference.errors import ServerError
from models_app.models import LONGEST_NAME, Scope, validate_name


def actor(request: HttpRequest) -> Caller:
    """Django's permissions have decided by now what this user may do."""
    return Caller(f"user {request.user.get_username()}", Scope.MANAGE)


def sentence(error: ServerError) -> str:
    text = error.message
    return text[:1].upper() + text[1:] if text.split()[0].isalpha() else text


def page_of(record: Any) -> str:
    return reverse(f"admin:models_app_{record._meta.model_name}_change", args=[record.pk])


def list_of(record: Any) -> str:
    return reverse(f"admin:models_app_{record._meta.model_name}_changelist")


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
