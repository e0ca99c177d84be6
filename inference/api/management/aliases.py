"""Aliases: what a pipeline checks, promotes and rolls back."""

from dataclasses import asdict

from inference.api.http.conditions import ConditionalView
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import UPLOAD, ApiView
from inference.monitoring.shadow_results import shadow_results
from inference.operations import aliases
from inference.operations.aliases import PERCENT, Move, Share
from inference.operations.checks.gates import GATES
from inference.operations.lookups import get_model
from inference.schema.option_kinds import Body, Choice, Group, ListOf, Text
from models_app.models import Alias

_SHARE = {"version": Text(), "percent": PERCENT}
# A null is refused, as a script whose variable is unset would otherwise move without its guard.
IF_VERSION = Text("Move only if the alias is still at this version.", null="refused")
CONDITION = Body(fields={"if_version": IF_VERSION}, example={"if_version": "2"}, may_be_empty=True)
MOVE = Body(
    fields={
        "version": Text(),
        "split": Group(
            "This version answers a share of the requests.", _SHARE, required=tuple(_SHARE)
        ),
        "shadow": Group(
            "This version is also run on a share, and only compared.",
            _SHARE,
            required=tuple(_SHARE),
        ),
        "override": ListOf(
            "The checks to go past. The change records them.", Choice(choices=GATES)
        ),
        "if_version": IF_VERSION,
    },
    required=("version",),
    example={"version": "2"},
)


def alias_json(alias: Alias) -> dict[str, object]:
    described = {"model": alias.model.name, "alias": alias.name, **aliases.describe(alias)}
    if shadow := aliases.Destination.of(alias).shadow_share:
        described["shadow"] = {**asdict(shadow), "results": shadow_results(alias.counter_id)}
    return described | {"previous": alias.previous and alias.previous.label}


def _read_move(request: ApiRequest) -> Move:
    fields = request.fields(MOVE)
    for role in fields.keys() & {"split", "shadow"}:
        fields[role] = Share(**fields[role])
    return Move(**fields)


class Aliases(ApiView):
    def get(self, request: ApiRequest, model: str) -> Reply:
        found = get_model(model).aliases.select_related("version", "previous", "split", "shadow")
        return json_reply([alias_json(alias) for alias in found])


class AliasView(ConditionalView):
    def find(self) -> Alias:
        return aliases.get_alias(self.kwargs["model"], self.kwargs["alias"])


class OneAlias(AliasView):
    bodies = {"PUT": MOVE}

    def get(self, request: ApiRequest, model: str, alias: str) -> Reply:
        return json_reply(alias_json(aliases.get_alias(model, alias)))

    def put(self, request: ApiRequest, model: str, alias: str) -> Reply:
        moved = aliases.move_alias(request.user, model, alias, _read_move(request))
        return json_reply(alias_json(moved))

    def delete(self, request: ApiRequest, model: str, alias: str) -> Reply:
        aliases.delete_alias(request.user, model, alias)
        return no_content()


class DryRun(AliasView):
    scopes = {"POST": UPLOAD}
    bodies = {"POST": MOVE}

    def post(self, request: ApiRequest, model: str, alias: str) -> Reply:
        move = _read_move(request)
        findings = aliases.check_move(request.user, model, alias, move)
        allowed = all(each.passed or each.check in move.override for each in findings)
        return json_reply({"allowed": allowed, "checks": [asdict(each) for each in findings]})


class Rollback(AliasView):
    bodies = {"POST": CONDITION}

    def post(self, request: ApiRequest, model: str, alias: str) -> Reply:
        condition = self.body().get("if_version")
        return json_reply(alias_json(aliases.roll_back(request.user, model, alias, condition)))
