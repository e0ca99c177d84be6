"""The record of changes."""

import json
from operator import attrgetter

import orjson

from inference.api.http.lists import LONGEST_PAGE, Listing, listing
from inference.api.http.messages import ApiRequest, Reply
from inference.api.http.views import ApiView
from inference.operations.searching import visible_changes
from inference.schema.option_kinds import Moment, Text
from models_app.models import Change

USUAL_PAGE = 100
LOOKUPS = {"action": "action", "actor": "actor__icontains", "since": "at__gte", "until": "at__lt"}


class Changes(ApiView):
    scopes = {}  # It names people and keys, so even a list needs `manage`.
    parameters = listing(
        model=Text("Only those of this model, and of its versions, aliases and examples."),
        action=Text("Such as `move alias`."),
        actor=Text("A part of the actor's name, such as a key's prefix."),
        since=Moment("At this time or later."),
        until=Moment("Before this time."),
    )

    def get(self, request: ApiRequest) -> Reply:
        asked = Listing(request, self.parameters)
        lookups = {LOOKUPS[name]: asked.given[name] for name in LOOKUPS.keys() & asked.given}
        if (after := asked.after_id()) is not None:
            lookups["id__lt"] = after
        changes = visible_changes(request.user, asked.given.get("model")).filter(**lookups)
        records = changes[: LONGEST_PAGE + 1].iterator(USUAL_PAGE + 1)
        return asked.reply(records, attrgetter("id"), _describe, USUAL_PAGE)


def _describe(change: Change) -> dict[str, object]:
    return {
        "id": change.pk,
        "at": change.at.isoformat(),
        **{name: getattr(change, name) for name in ("actor", "action", "target")},
        # Postgres gives a large float back as an integer, which may be too long for orjson.
        "before": orjson.Fragment(json.dumps(change.before, separators=(",", ":"))),
        "after": orjson.Fragment(json.dumps(change.after, separators=(",", ":"))),
    }
