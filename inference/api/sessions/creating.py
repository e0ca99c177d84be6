"""The create call, which is the same over HTTP and TCP."""

from collections.abc import Mapping

from inference.api.sessions.descriptions import describe_session
from inference.catalogue.callers import Caller
from inference.lifecycle.startup import current_worker
from inference.operations.ingest.staging import Readable
from inference.operations.lookups import A_NAME
from inference.operations.sessions.creating import create_session
from inference.schema.option_kinds import AnyJson, Body, String
from inference.schema.options import REQUEST_OPTIONS

CREATE = Body(
    fields={
        "model": A_NAME,
        "version": String(),
        "option": REQUEST_OPTIONS,
        "api_key": AnyJson("Only TCP reads the key from here."),
    },
    required=("model", "version"),
    example={"model": "example", "version": "1"},
)


def create_from_json(
    caller: Caller, sent: Mapping[str, object], posted: Readable | None = None
) -> dict[str, object]:
    """Returns the new session's description."""
    body = CREATE.clean(sent, "the JSON")
    create_session(caller, body["model"], body["version"], body.get("option"), posted)
    catalogue = current_worker().follower.current()
    return describe_session(catalogue.resolve(body["model"], body["version"], caller))
