"""Adds and deletes versions and models."""

from collections.abc import Mapping
from typing import Any

from inference.engine.option_kinds import Number, Whole, refusal
from inference.errors import BadRequest, Conflict
from inference.operations import confinement
from inference.operations.aliases import point_alias
from inference.operations.changes import changing, record
from inference.operations.lookups import (
    check_description,
    check_label,
    check_name,
    check_unaliased,
    find_version,
    get_model,
    get_preset,
    get_version,
)
from inference.operations.retention import prune
from inference.operations.sessions import free_content, serve
from inference.operations.staging import Staged
from inference.serving.access import Caller
from inference.serving.catalogue import latest
from inference.wording import quote, quote_all, suggestion
from models_app.models import DEFAULT_PRESET, PRODUCTION, Model, Preset, Scope, Version

MODEL_SETTINGS = {
    "min_pass_percent": Number("The share of the examples that a version must pass.", 0, 100),
    "keep_versions": Whole("How many of the newest versions are kept; null keeps all.", 1),
}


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
    staged: Staged,
    preset: str | None = None,
) -> tuple[Version, bool]:
    """Store and serve a version, and say whether it is new. With no preset it keeps its own."""
    check_upload(actor, name, label, preset)
    known = find_version(name, label)
    session = known and known.serving
    chosen = session.preset if session and preset is None else get_preset(preset or DEFAULT_PRESET)
    if (
        known
        and known.digest == staged.content.digest
        and (not session or chosen != session.preset)
    ):
        actor.require(Scope.MANAGE, name)  # This would undo what someone with that scope did.
    added = []

    def keep_traffic_where_it_is(version: Version, is_new: bool) -> None:
        added.append(is_new)
        model = version.model
        taken = model.aliases.filter(name=PRODUCTION) or model.versions.filter(label=PRODUCTION)
        if is_new and not taken:
            # With no such alias, callers who name no version have been getting the latest.
            served = {each.label: each for each in model.versions.filter(session__isnull=False)}
            point_alias(
                actor, PRODUCTION, {"version": served[latest(served)] if served else version}
            )

    own = dict(session.option) if session else {}
    if session and chosen != session.preset:
        own.pop("preset", None)
    version = serve(
        actor, name, label, chosen, own, staged=staged, replace=True, also=keep_traffic_where_it_is
    )
    prune(actor, name)
    return version, added[0]


def set_session(
    actor: Caller, version: Version, preset: Preset | None, own: Mapping[str, Any]
) -> Version:
    """Serve a stored version, or change how it is served, with no failed request."""
    name = version.model.name
    actor.require(Scope.MANAGE, name)
    session = version.serving
    confinement.check_options(actor, own, kept=session.option if session else {})
    own = {key: value for key, value in own.items() if key != "preset"}
    return serve(actor, name, version.label, preset, own, replace=True)


def delete_version(actor: Caller, name: str, label: str) -> None:
    actor.require(Scope.MANAGE, name)
    with changing():
        version = get_version(name, label)
        check_unaliased(version)
        if version.serving:
            raise Conflict(
                f"{version} is in use: end its session first (DELETE /api/sessions/{version})"
            )
        record(actor, "delete version", version, {"digest": version.digest})
        version.delete()
    free_content(version.digest)


def change_model(actor: Caller, name: str, changes: Mapping[str, Any]) -> Model:
    """`changes` may have a description, and any of MODEL_SETTINGS."""
    actor.require(Scope.MANAGE, name)
    after: dict[str, Any] = {}
    for field, value in changes.items():
        if field == "description":
            if not isinstance(value, str):
                raise refusal(field, "a string", value)
            after[field] = check_description(value)
        elif field not in MODEL_SETTINGS:
            hint = suggestion(field, ["description", *MODEL_SETTINGS])
            raise BadRequest(f"unknown field {quote(field)}; {hint}")
        else:
            is_unset = field == "keep_versions" and value is None
            after[field] = None if is_unset else MODEL_SETTINGS[field].clean(value, field)
    with changing():
        model = get_model(name)
        record(
            actor, "change model", model, {field: getattr(model, field) for field in after}, after
        )
        Model.objects.filter(pk=model.pk).update(**after)
    prune(actor, name)
    return get_model(name)


def delete_model(actor: Caller, name: str) -> None:
    actor.require(Scope.MANAGE, name)
    with changing():
        model = get_model(name)
        if labels := [version.label for version in model.versions.all()]:
            raise Conflict(
                f"{quote(name)} is in use: delete its versions first ({quote_all(labels)})"
            )
        if count := model.examples.count():
            raise Conflict(f"{quote(name)} is in use: delete its {count} examples first")
        record(actor, "delete model", model, {"description": model.description})
        model.delete()
