"""Starts, changes and ends the serving of a version."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.conf import settings

from inference.engine.report import Report
from inference.errors import Conflict, NotFound
from inference.operations.adapter_settings import Adapters, save_adapters, work_out
from inference.operations.changes import RACE, changing, record
from inference.operations.lookups import check_unaliased, find_version, get_version
from inference.operations.staging import Staged, storage_failures_explained
from inference.operations.trial import session_fields, stored_content, try_loading
from inference.serving.access import Caller
from inference.serving.fleet import other_hosts
from inference.serving.loading import trials
from inference.wording import quote
from models_app import store
from models_app.models import Alias, Model, Origin, Preset, Scope, Session, Version


def serve(
    actor: Caller,
    name: str,
    label: str,
    preset: Preset | None,
    own: Mapping[str, Any],
    *,
    staged: Staged | None = None,
    replace: bool = False,
    also: Callable[[Version, bool], None] | None = None,
) -> Version:
    """Serve the `staged` files under a label, or else the version that has it.

    The caller has been checked. Unless `replace` is set, a session that exists is a Conflict.
    `also(version, is_new)` runs in the same transaction.
    """
    known = check_servable(name, label, staged, replace)
    if staged:
        content = staged.content
        _check_same_store()
    elif known:
        content = stored_content(known)
    else:
        raise NotFound(f"{quote(name)} has no version {quote(label)}")
    preset_options = preset.options if preset else None
    try:
        report = try_loading(content, preset_options, own)
        fields = {"preset": preset, "option": own, **session_fields(report, preset_options, own)}
        adapters = staged and _adapters(known, staged, report)
        with storage_failures_explained(), _storing(staged), changing():
            version = check_servable(name, label, staged, replace)
            _check_unchanged(preset)
            is_new, replaced = version is None, version and version.digest
            if staged and adapters:
                version = _save_version(actor, name, label, version, staged, report)
                save_adapters(actor, version, adapters)
            elif version is None or replaced != content.digest:
                raise Conflict(f"{name}/{label} {RACE}")
            if also:
                also(version, is_new)
            _save_session(actor, version, fields)
    except Exception:
        if staged and not Version.objects.filter(digest=content.digest).exists():
            trials().forget(content.digest)
        raise
    if replaced and replaced != content.digest:
        free_content(replaced)
    return version


def check_servable(name: str, label: str, staged: Staged | None, replace: bool) -> Version | None:
    """The version that has this label, if there is one and it may be served anew."""
    if Alias.objects.filter(model__name=name, name=label).exists():
        raise Conflict(
            f"{quote(label)} is an alias of {quote(name)}, so it cannot be a version too"
        )
    version = find_version(name, label)
    if version and version.serving and not replace:
        raise Conflict(f"the session {version} already exists")
    if (
        version
        and staged
        and staged.content.digest != version.digest
        and Origin.UPLOAD in (staged.origin, version.origin)
    ):
        raise Conflict(
            f"{version} already exists with other content, and an uploaded version never changes; "
            "use a new version"
        )
    return version


def _adapters(known: Version | None, staged: Staged, report: Report) -> Adapters:
    before = known.stated if known else {}
    # What was stated for other content would override these files, and give wrong answers.
    is_replaced = known and known.digest != staged.content.digest
    changes = {**dict.fromkeys(before if is_replaced else ()), **staged.stated}
    return work_out(staged.content, report.signature, report.facts["operators"], before, changes)


def _check_same_store() -> None:
    for name, report in other_hosts():
        if not settings.STORE or report["store"] != settings.STORE:
            raise Conflict(
                f"the server on {quote(name)} uses this database, and could not fetch these files. "
                "Use its --data-dir, or give both the same --store "
                f"(it has {report['store'] or 'none'})"
            )


def _check_unchanged(preset: Preset | None) -> None:
    now = preset and Preset.objects.filter(pk=preset.pk).first()
    if preset and (now is None or now.options != preset.options):
        raise Conflict(f"the preset {quote(preset.name)} {RACE}")


def _storing(staged: Staged | None) -> AbstractContextManager[None]:
    if staged is None:
        return nullcontext()
    # The others come again at every start, which must not wait for the store or need it.
    content, repair = staged.content, staged.origin == Origin.UPLOAD
    return store.storing(content.digest, content.folder, content.files, repair)


def _save_version(
    actor: Caller, name: str, label: str, version: Version | None, staged: Staged, report: Report
) -> Version:
    content = staged.content
    if version and version.digest == content.digest:
        if staged.origin == Origin.UPLOAD:  # From now on, its content never changes.
            Version.objects.filter(pk=version.pk).update(origin=Origin.UPLOAD)
        return version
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
            "origin": staged.origin,
            "signature": report.stored_signature,
            **report.facts,
        },
    )
    action = "replace version" if before else "add version"
    record(actor, action, version, before, {"digest": content.digest})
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


def end_session(actor: Caller, name: str, label: str, spare_aliased: bool = False) -> None:
    """The version stays stored. onnxruntime-server's clients may end one that an alias names."""
    actor.require(Scope.MANAGE, name)
    with changing():
        session = get_version(name, label).serving
        if session is None:
            raise NotFound(f"there is no session of {quote(name)} at version {quote(label)}")
        if spare_aliased:
            check_unaliased(session.version)
        remove_session(actor, session)


def remove_session(actor: Caller, session: Session) -> None:
    record(actor, "end session", session, session_settings(session))
    session.delete()


def free_content(digest: str) -> None:
    if store.release(digest):
        trials().forget(digest)
