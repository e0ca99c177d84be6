"""API keys. Each is known by its prefix, as names need not differ."""

from dataclasses import replace
from operator import attrgetter

from inference.api.http.conditions import ConditionalView
from inference.api.http.lists import Listing, listing, yes_or_no
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import ApiView
from inference.operations import keys
from inference.operations.lookups import A_NAME
from inference.schema.option_kinds import (
    Body,
    Choice,
    ListOf,
    Moment,
    Option,
    String,
    Text,
)
from models_app.models import LONGEST_NAME, ApiKey, Scope

MOST_MODELS = 10_000


def _limit(meaning: str) -> Option:
    return replace(keys.A_LIMIT, help=f"{meaning}, on each host. Null is no limit.", null="kept")


KEY_CHANGE = Body(
    fields={
        "name": String(constraints={"minLength": 1, "maxLength": LONGEST_NAME}, null="refused"),
        "scope": Choice(choices=tuple(Scope.values), null="refused"),
        "models": ListOf("Empty means all.", A_NAME, MOST_MODELS, null="refused"),
        "expires_at": Moment("Null is never.", null="kept"),
        "requests_per_minute": _limit("The most inferences in any 60 seconds"),
        "max_concurrent": _limit("The most inferences under way at once"),
    },
    example={"requests_per_minute": 1200, "max_concurrent": None},
)
NEW_KEY = replace(
    KEY_CHANGE,
    required=("name",),
    example={"name": "web", "scope": "infer", "requests_per_minute": 600, "max_concurrent": 4},
)


class Keys(ApiView):
    scopes = {}  # Even a list needs `manage`.
    bodies = {"POST": NEW_KEY}
    parameters = listing(
        name=Text("Only those with this name."),
        scope=Choice("Only those with this scope.", tuple(Scope.values)),
        model=Text("Only those that may use this model."),
        revoked=yes_or_no("Only those that are revoked, or only the others."),
    )

    def get(self, request: ApiRequest) -> Reply:
        asked = Listing(request, self.parameters)
        given, model = asked.given, asked.given.get("model")
        lookups: dict[str, object] = {
            name: given[name] for name in ("name", "scope") if name in given
        }
        if "revoked" in given:
            lookups["revoked_at__isnull"] = given["revoked"] == "false"
        found = keys.list_keys(request.user, id__gt=asked.after_id() or 0, **lookups)
        if model is not None:
            found = (key for key in found if not key.allowed_models or model in key.allowed_models)
        return asked.reply(found, attrgetter("id"), _describe)

    def post(self, request: ApiRequest) -> Reply:
        key, secret = keys.create_key(request.user, **self.body())
        reply = json_reply({**_describe(key), "key": secret}, 201)
        reply.headers.append(("Cache-Control", "no-store"))
        return reply


class OneKey(ConditionalView):
    scopes = {}
    bodies = {"PATCH": KEY_CHANGE}

    def find(self) -> ApiKey:
        return keys.get_key(self.request.user, self.kwargs["prefix"])

    def get(self, request: ApiRequest, prefix: str) -> Reply:
        return json_reply(_describe(keys.get_key(request.user, prefix)))

    def patch(self, request: ApiRequest, prefix: str) -> Reply:
        key = keys.get_key(request.user, prefix)
        return json_reply(_describe(keys.change_key(request.user, key, **self.body())))

    def delete(self, request: ApiRequest, prefix: str) -> Reply:
        keys.revoke_key(request.user, keys.get_key(request.user, prefix))
        return no_content()


def _describe(key: ApiKey) -> dict[str, object]:
    times = ("expires_at", "created_at", "last_used_at", "revoked_at")
    return {
        "prefix": key.prefix,
        "name": key.name,
        "scope": key.scope,
        "models": key.allowed_models,
        **{name: getattr(key, name) for name in keys.LIMITS},
        **{name: (at := getattr(key, name)) and at.isoformat() for name in times},
    }
