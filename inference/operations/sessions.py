"""Starts, changes and ends the serving of a version."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from django.conf import settings

from inference.errors import Conflict, NotFound
from inference.operations.changes import changing, record
from inference.operations.lookups import find_version, get_version
from inference.operations.staging import Content, storage_failures_explained
from inference.operations.trial import findings, stored_content, try_loading
from inference.serving.access import Caller
from inference.serving.fleet import other_hosts
from inference.serving.loading import trials
from inference.wording import quote
from models_app import store
from models_app.models import Alias, Model, Origin, Preset, Scope, Session, Version

RACE = "was changed by someone else meanwhile; try again"


def serve(
    actor: Caller,
    name: str,
    label: str,
    preset: Preset | None,
    own: Mapping[str, Any],
    *,
    staged: tuple[Content, Origin] | None = None,
    replace: bool = False,
    also: Callable[[Version, bool], None] | None = None,
) -> Version:
    """Serve the `staged` files under a label, or else the version that has it.

    The caller has been checked. Unless `replace` is set, a session that exists is a Conflict.
    `also(version, is_new)` runs in the same transaction.
    """
    known = check_servable(name, label, staged and staged[0], staged and staged[1], replace)
    if staged:
        content = staged[0]
        _check_same_store()
    elif known:
        content = stored_content(known)
    else:
        raise NotFound(f"{quote(name)} has no version {quote(label)}")
    preset_options = preset.options if preset else None
    try:
        report = try_loading(content, preset_options, own)
        found = findings(report, preset_options, own)
        described = {"signature": report.stored_signature, **report.facts}
        if staged and not (known and known.digest == content.digest):
            stated = known.stated if known else {}
            adapters = content.adapters(report.signature, report.facts["operators"], stated)
            described |= {"stated": stated, "adapters": adapters}
        storing = store.storing(content.digest, content.folder, content.files)
        with storage_failures_explained(), storing if staged else nullcontext(), changing():
            version = check_servable(name, label, staged and content, staged and staged[1], replace)
            if (
                preset
                and getattr(Preset.objects.filter(pk=preset.pk).first(), "options", None)
                != preset.options
            ):
                raise Conflict(f"the preset {quote(preset.name)} {RACE}")
            is_new, replaced = version is None, version and version.digest
            if "adapters" in described and replaced != content.digest:
                assert staged
                version = _save_version(actor, name, label, version, content, staged[1], described)
            elif version is None or replaced != content.digest:
                raise Conflict(f"{name}/{label} {RACE}")
            if staged and staged[1] == Origin.UPLOAD:  # From now on, its content never changes.
                Version.objects.filter(pk=version.pk).update(origin=Origin.UPLOAD)
            if also:
                also(version, is_new)
            _save_session(actor, version, {"preset": preset, "option": own, **found})
    except Exception:
        if staged and not Version.objects.filter(digest=content.digest).exists():
            trials().forget(content.digest)
        raise
    if replaced and replaced != content.digest:
        free_content(replaced)
    return version


def _check_same_store() -> None:
    for name, report in other_hosts():
        if report["store"] not in (None, settings.STORE):
            raise Conflict(
                f"the server on {quote(name)} could not fetch these files: it has --store "
                f"{report['store']}, and this needs the same"
            )


def check_servable(
    name: str, label: str, content: Content | None, origin: Origin | None, replace: bool
) -> Version | None:
    """The version that has this label, if there is one and it may be served anew."""
    if Alias.objects.filter(model__name=name, name=label).exists():
        raise Conflict(
            f"{quote(label)} is an alias of {quote(name)}, so it cannot be a version too"
        )
    version = find_version(name, label)
    if version and not replace and hasattr(version, "session"):
        raise Conflict(f"the session {version} already exists")
    if (
        version
        and content
        and content.digest != version.digest
        and Origin.UPLOAD in (origin, version.origin)
    ):
        raise Conflict(
            f"{version} already exists with other content, and an uploaded version never changes; "
            "use a new version"
        )
    return version


def _save_version(
    actor: Caller,
    name: str,
    label: str,
    version: Version | None,
    content: Content,
    origin: Origin,
    described: Mapping[str, Any],
) -> Version:
    before = version and {"digest": version.digest}
    version, _ = Version.objects.update_or_create(
        model=Model.objects.get_or_create(name=name)[0],
        label=label,
        defaults={
            "digest": content.digest,
            "entry": content.entry,
            "files": content.files,
            "size": content.size,
            "triton_config": content.triton_config,
            "origin": origin,
            **described,
        },
    )
    record(
        actor,
        "replace version" if before else "add version",
        version,
        before,
        {"digest": content.digest},
    )
    return version


def _save_session(actor: Caller, version: Version, fields: dict[str, Any]) -> None:
    previous = Session.objects.filter(version=version).first()
    session, _ = Session.objects.update_or_create(version=version, defaults=fields)
    Version.objects.filter(pk=version.pk).update(unloaded_session=None)
    before = previous and session_settings(previous)
    if before != session_settings(session):
        record(
            actor,
            "change session" if previous else "start session",
            version,
            before,
            session_settings(session),
        )


def session_settings(session: Session) -> dict[str, Any]:
    return {"preset": session.preset and session.preset.name, "option": session.option}


def end_session(actor: Caller, name: str, label: str) -> None:
    """The version stays stored, and can be served again."""
    actor.require(Scope.MANAGE, name)
    with changing():
        session = getattr(get_version(name, label), "session", None)
        if session is None:
            raise NotFound(f"there is no session of {quote(name)} at version {quote(label)}")
        remove_session(actor, session)


def remove_session(actor: Caller, session: Session) -> None:
    record(actor, "end session", session, session_settings(session))
    session.delete()


def free_content(digest: str) -> None:
    if store.release(digest):
        trials().forget(digest)
