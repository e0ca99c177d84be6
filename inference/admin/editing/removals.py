"""The page that asks before something is deleted, stopped or revoked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse

from inference.admin.base import actor, list_of, page_of, sentence
from inference.admin.editing.submissions import Submission, current_state, hidden_field
from inference.catalogue.callers import Caller
from inference.errors import PreconditionFailed, ServerError
from inference.operations.preconditions import Repeated, State
from inference.operations.states import state_of


@dataclass(frozen=True)
class Removal:
    perform: Callable[[Caller], object]
    consequences: Sequence[str]
    outcome: str
    obstacles: Sequence[str] = ()  # While there is one, it is not offered.
    verb: str = "Delete"


def removal_page(
    request: HttpRequest, record: Model, plan: Callable[[Any], Removal], context: dict[str, Any]
) -> HttpResponse:
    """The user's consent covers only the consequences that the page has named."""
    removal = plan(record)

    def state(record: Model, removal: Removal | None = None) -> State:
        return {**state_of(record), "consequences": list((removal or plan(record)).consequences)}

    shown = state(record, removal)
    if request.method == "POST" and not removal.obstacles:
        submission = Submission(request.POST)
        try:
            submission.perform(
                lambda: removal.perform(actor(request)), lambda: current_state(record, state)
            )
        except Repeated:
            raise
        except PreconditionFailed:
            found = submission.differences(shown)
            context["is_stale"] = True
            context["differences"] = [each for each in found if each.name != "consequences"]
        except ServerError as error:
            messages.error(request, sentence(error))
            return HttpResponseRedirect(page_of(record))
        else:
            messages.success(request, removal.outcome)
            return HttpResponseRedirect(list_of(record))
    context |= {
        "title": f"{removal.verb} the {record._meta.verbose_name} {record}?",
        "record": record,
        "back": page_of(record),
        "removal": removal,
        "shown": hidden_field(shown),
    }
    return TemplateResponse(request, "admin/ortsite/removal.html", context)
