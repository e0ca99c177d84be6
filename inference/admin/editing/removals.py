"""The page that asks before something is deleted, stopped or revoked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from inference.admin.base import actor, list_of, page_of, render_page, sentence
from inference.admin.editing.submissions import Submission, current_state, hidden_field
from inference.catalogue.callers import Caller
from inference.errors import PreconditionFailed, ServerError
from inference.operations.preconditions import State, refuse_repeat
from inference.operations.states import state_of


@dataclass(frozen=True)
class Removal:
    perform: Callable[[Caller], object]
    consequences: Sequence[str]
    outcome: str
    obstacles: Sequence[str] = ()  # While there is one, it is not offered.
    verb: str = "Delete"
    # These are for a record that has no page and no list of its own.
    subject: str = ""
    home: str = ""


def removal_page(
    request: HttpRequest, record: Model, plan: Callable[[Any], Removal]
) -> HttpResponse:
    """The user's consent covers only the consequences that the page has named."""

    def state(record: Model, removal: Removal | None = None) -> State:
        removal = removal or plan(record)
        return {**state_of(record), "consequences": [*removal.obstacles, *removal.consequences]}

    removal = plan(record)
    shown, back = state(record, removal), removal.home or page_of(record)
    context: dict[str, Any] = {"record": record, "back": back, "removal": removal}
    if request.method == "POST":
        submission = Submission(request)
        refuse_repeat(submission.id)  # The obstacle may be what the first press has done.
    if request.method == "POST" and not removal.obstacles:
        try:
            submission.perform(
                lambda: removal.perform(actor(request)), lambda: current_state(record, state)
            )
        except PreconditionFailed:
            found = submission.differences(shown)
            context["is_stale"] = True
            context["differences"] = [each for each in found if each.name != "consequences"]
        except ServerError as error:
            messages.error(request, sentence(error))
            return HttpResponseRedirect(back)
        else:
            messages.success(request, removal.outcome)
            return HttpResponseRedirect(removal.home or list_of(record))
    subject = removal.subject or f"the {record._meta.verbose_name} {record}"
    context |= {"title": f"{removal.verb} {subject}?", "shown": hidden_field(shown)}
    return render_page(request, "removal.html", context)


def gone(request: HttpRequest, kind: type[Model], destination: str) -> HttpResponse:
    """Answers a page whose record has been deleted, perhaps by an earlier press of its button."""
    if request.method == "POST":
        refuse_repeat(Submission(request).id)
    messages.warning(request, f"Nothing was done, as that {kind._meta.verbose_name} is gone.")
    return HttpResponseRedirect(destination)
