"""The box that a user ticks to agree to what a form will do, and what "Keep versions" does."""

from typing import NamedTuple

from django.contrib import messages
from django.http import HttpRequest

from inference.admin.base import named
from inference.admin.editing.submissions import Submission
from inference.operations.preconditions import fingerprint
from models_app.models import Version


class Consent(NamedTuple):
    """Its token stands for just what the user is told."""

    token: str
    text: str
    reason: str  # It follows "Nothing is saved yet, as".


def consent_to_pruning(doomed: list[Version]) -> Consent | None:
    if not doomed:
        return None
    names = [str(version) for version in doomed]
    text = f'Delete {named("version", names)} for good, as "Keep versions" leaves no room.'
    return Consent(fingerprint(names), text, '"Keep versions" would delete something')


def report_pruning(request: HttpRequest, submission: Submission) -> None:
    deleted = submission.changes().filter(action="delete version", after__has_key="because")
    if names := list(deleted.values_list("target", flat=True)):
        messages.warning(request, f'"Keep versions" has deleted {named("version", names)}.')
