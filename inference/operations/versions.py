"""Adds and deletes versions and models."""

from collections.abc import Mapping
from typing import Any

from inference.errors import Conflict
from inference.operations import confinement
from inference.operations.aliases import point_alias
from inference.operations.changes import changing, record
from inference.operations.lookups import (
    check_description,
    check_label,
    check_name,
    find_version,
    get_model,
    get_preset,
    get_version,
)
from inference.operations.sessions import free_content, serve
from inference.operations.staging import Content
from inference.serving.access import Caller
from inference.serving.catalogue import latest
from inference.wording import quote, quote_all
from models_app.models import DEFAULT_PRESET, PRODUCTION, Model, Origin, Preset, Scope, Version


def check_upload(actor: Caller, name: str, label: str, preset: str | None) -> None:
    """What can be refused before a byte of the model is read."""
    actor.require(Scope.UPLOAD, name)
    check_name(name, "a model's name")
    check_label(label)
    if preset is not None:
        get_preset(preset)


def next_label(name: str) -> str:
    labels = Version.objects.filter(model__name=name).values_list("label", flat=True)
    return str(max((int(label) for label in labels if label.isdecimal()), default=0) + 1)


def add_version(
    actor: Caller,
    name: str,
    label: str,
    content: Content,
    origin: Origin,
    preset: str | None = None,
) -> tuple[Version, bool]:
    """Store and serve a version, and say whether it is new. With no preset it keeps its own."""
    check_upload(actor, name, label, preset)
    known = find_version(name, label)
    session = getattr(known, "session", None)
    chosen = session.preset if session and preset is None else get_preset(preset or DEFAULT_PRESET)
    if known and known.digest == content.digest and (not session or chosen != session.preset):
        actor.require(Scope.MANAGE, name)  # This would undo what someone with that scope did.
    added = []

    def keep_traffic_where_it_is(version: Version, is_new: bool) -> None:
        added.append(is_new)
        model = version.model
        taken = model.aliases.filter(name=PRODUCTION) or model.versions.filter(label=PRODUCTION)
        if is_new and not taken:
            # With no such alias, callers who name no version have been getting the latest.
            served = {each.label: each for each in model.versions.filter(session__isnull=False)}
            point_alias(actor, PRODUCTION, served[latest(served)] if served else version)

    own = dict(session.option) if session else {}
    if session and chosen != session.preset:
        own.pop("preset", None)
    staged = (content, origin)
    version = serve(
        actor, name, label, chosen, own, staged=staged, replace=True, also=keep_traffic_where_it_is
    )
    return version, added[0]


def set_session(
    actor: Caller, version: Version, preset: Preset | None, own: Mapping[str, Any]
) -> Version:
    """Serve a stored version, or change how it is served, with no failed request."""
    name = version.model.name
    actor.require(Scope.MANAGE, name)
    session = getattr(version, "session", None)
    confinement.check_options(actor, own, kept=session.option if session else {})
    own = {key: value for key, value in own.items() if key != "preset"}
    return serve(actor, name, version.label, preset, own, replace=True)


def delete_version(actor: Caller, name: str, label: str) -> None:
    actor.require(Scope.MANAGE, name)
    with changing():
        version = get_version(name, label)
        if aliases := [alias.name for alias in version.aliases.all()]:
            raise Conflict(
                f"{version} is in use: move or delete the alias {quote_all(aliases)} first"
            )
        if hasattr(version, "session"):
            raise Conflict(
                f"{version} is in use: end its session first (DELETE /api/sessions/{version})"
            )
        record(actor, "delete version", version, {"digest": version.digest})
        version.delete()
    free_content(version.digest)


def describe_model(actor: Caller, name: str, description: str) -> Model:
    actor.require(Scope.MANAGE, name)
    check_description(description)
    with changing():
        model = get_model(name)
        record(actor, "describe model", model, model.description, description)
        model.description = description
        model.save()
    return model


def delete_model(actor: Caller, name: str) -> None:
    actor.require(Scope.MANAGE, name)
    with changing():
        model = get_model(name)
        if labels := [version.label for version in model.versions.all()]:
            raise Conflict(
                f"{quote(name)} is in use: delete its versions first ({quote_all(labels)})"
            )
        record(actor, "delete model", model)
        model.delete()
