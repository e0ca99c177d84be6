"""Aliases: what a pipeline checks, promotes and rolls back."""

from dataclasses import asdict
from typing import Any

from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content, read_fields
from inference.api.http.views import UPLOAD, ApiView
from inference.errors import BadRequest
from inference.operations import aliases
from inference.operations.aliases import PERCENT, Move, Share
from inference.operations.checks.gates import GATES
from inference.operations.lookups import get_model
from inference.schema.option_kinds import Choice, Group, ListOf, Text
from inference.serving.shadows import shadow_results
from models_app.models import Alias

_SHARE = {"version": Text(), "percent": PERCENT}
CONDITION = Group(fields={"if_version": Text("Move only if the alias is still at this version.")})
MOVE = Group(
    fields={
        "version": Text(),
        "split": Group("This version answers a share of the requests.", _SHARE),
        "shadow": Group("This version is also run on a share, and only compared.", _SHARE),
        "override": ListOf(
            "The checks to go past. The change records them.", Choice(choices=GATES)
        ),
        **CONDITION.fields,
    }
)


def alias_json(alias: Alias) -> dict[str, Any]:
    described = aliases.describe(alias)
    if alias.shadow:
        described["shadow"]["results"] = shadow_results(alias.counter_id)
    previous = alias.previous and alias.previous.label
    return {"model": alias.model.name, "alias": alias.name, **described, "previous": previous}


def _read_move(request: ApiRequest) -> Move:
    fields = read_fields(request, MOVE, "version")
    for role in fields.keys() & {"split", "shadow"}:
        if fields[role].keys() != _SHARE.keys():
            raise BadRequest(f"`{role}` needs `version` and `percent`")
        fields[role] = Share(**fields[role])
    return Move(**fields)


class Aliases(ApiView):
    def get(self, request: ApiRequest, model: str) -> Reply:
        found = get_model(model).aliases.select_related("version", "previous", "split", "shadow")
        return json_reply([alias_json(alias) for alias in found])


class OneAlias(ApiView):
    def get(self, request: ApiRequest, model: str, alias: str) -> Reply:
        return json_reply(alias_json(aliases.get_alias(model, alias)))

    def put(self, request: ApiRequest, model: str, alias: str) -> Reply:
        return json_reply(
            alias_json(aliases.move_alias(request.user, model, alias, _read_move(request)))
        )

    def delete(self, request: ApiRequest, model: str, alias: str) -> Reply:
        aliases.delete_alias(request.user, model, alias)
        return no_content()


class DryRun(ApiView):
    scopes = {"POST": UPLOAD}

    def post(self, request: ApiRequest, model: str, alias: str) -> Reply:
        move = _read_move(request)
        findings = aliases.check_move(request.user, model, alias, move)
        allowed = all(each.passed or each.check in move.override for each in findings)
        return json_reply({"allowed": allowed, "checks": [asdict(each) for each in findings]})


class Rollback(ApiView):
    def post(self, request: ApiRequest, model: str, alias: str) -> Reply:
        condition = read_fields(request, CONDITION).get("if_version")
        return json_reply(alias_json(aliases.roll_back(request.user, model, alias, condition)))
