"""Moves and deletes aliases."""

from inference.errors import BadRequest, Conflict, NotFound
from inference.operations.changes import changing, record
from inference.operations.lookups import check_name, find_version, get_model, get_version
from inference.serving.access import Caller
from inference.wording import quote
from models_app.models import LATEST, Alias, Scope, Version


def move_alias(actor: Caller, model: str, name: str, label: str) -> tuple[Alias, bool]:
    """Point an alias at a served version, and say whether the alias is new."""
    actor.require(Scope.MANAGE, model)
    check_name(name, "an alias")
    if name == LATEST:
        raise BadRequest(f"'{LATEST}' always means the latest version, so it cannot be an alias")
    with changing():
        version = get_version(model, label)
        if find_version(model, name):
            raise Conflict(
                f"{quote(name)} is a version of {quote(model)}, so it cannot be an alias too"
            )
        if not hasattr(version, "session"):
            raise Conflict(
                f"{version} is not served, so the alias's callers would fail; serve it first"
            )
        return point_alias(actor, name, version)


def point_alias(actor: Caller, name: str, version: Version) -> tuple[Alias, bool]:
    """For use within a change."""
    previous = version.model.aliases.filter(name=name).first()
    before = previous and {"version": previous.version.label}
    alias, is_new = Alias.objects.update_or_create(
        model=version.model, name=name, defaults={"version": version}
    )
    if before != {"version": version.label}:
        record(actor, "move alias", alias, before, {"version": version.label})
    return alias, is_new


def get_alias(model: str, name: str) -> Alias:
    alias = get_model(model).aliases.filter(name=check_name(name, "an alias")).first()
    if alias is None:
        raise NotFound(f"{quote(model)} has no alias {quote(name)}")
    return alias


def delete_alias(actor: Caller, model: str, name: str) -> None:
    actor.require(Scope.MANAGE, model)
    with changing():
        alias = get_alias(model, name)
        record(actor, "delete alias", alias, {"version": alias.version.label})
        alias.delete()
