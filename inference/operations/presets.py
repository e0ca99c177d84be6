"""Saves and deletes presets."""

from collections.abc import Iterable
from typing import Any

from inference.catalogue.callers import Caller
from inference.errors import Conflict, NotFound, blaming
from inference.operations.changes import RACE, changing, record
from inference.operations.ingest import confinement
from inference.operations.load_check import (
    SessionFindings,
    check_loading,
    check_options_fit,
    stored_content,
)
from inference.operations.lookups import check_description, check_name, get_preset
from inference.operations.sessions.checking import CheckedSession, find_tasks, save_derived
from inference.schema.option_effects import check_preset
from inference.schema.options import PRESET_OPTIONS, StoredOptions
from inference.wording import quote, quote_all
from models_app.models import DEFAULT_PRESET, Preset, Scope, Session


def save_preset(
    actor: Caller,
    name: str,
    description: str,
    options: Any,
    replace: bool = True,
    based_on: Preset | None = None,
) -> tuple[Preset, bool]:
    """Creates or replaces a preset, and says whether it is new. Its sessions reload with it.

    A caller that has kept some of the old values gives the record that it took them from.
    """
    actor.require(Scope.MANAGE)
    actor.require_all_models("changing a preset")
    check_name(name, "a preset's name")
    check_description(description)
    options = PRESET_OPTIONS.clean(options, "options")
    known = based_on or Preset.objects.filter(name=name).first()
    confinement.check_options(actor, options, kept=known.options if known else {})
    if not known or known.options != options:
        check_preset(options)
    sessions = _sessions(name)
    reloaded = [] if not replace or (known and known.options == options) else sessions
    found = [_check_loads(session, options) for session in reloaded]
    with changing():
        current = Preset.objects.filter(name=name).first()
        if current and not replace:
            raise Conflict(f"the preset {quote(name)} already exists")
        if _state(current, _sessions(name)) != _state(known, sessions):
            raise Conflict(f"the preset {quote(name)}, or a session that uses it, {RACE}")
        fields = {"description": description, "options": options}
        preset, is_new = Preset.objects.update_or_create(name=name, defaults=fields)
        for session, checked in zip(reloaded, found, strict=True):
            Session.objects.filter(pk=session.pk).update(**vars(checked.findings))
            if checked.tasks:
                save_derived(actor, session.version, checked.report, checked.tasks)
        before = current and {"description": current.description, "options": current.options}
        if before != fields:
            record(actor, "add preset" if is_new else "change preset", preset, before, fields)
    return preset, is_new


def delete_preset(actor: Caller, name: str) -> None:
    actor.require(Scope.MANAGE)
    actor.require_all_models("deleting a preset")
    with changing():
        preset = get_preset(name, NotFound)
        if name == DEFAULT_PRESET:
            raise Conflict(f"the preset '{name}' is in use: it is the default")
        if sessions := _sessions(name):
            raise Conflict(f"the preset {quote(name)} is in use by {quote_all(map(str, sessions))}")
        record(actor, "delete preset", preset, {"options": preset.options})
        preset.delete()


def _sessions(name: str) -> list[Session]:
    return list(Session.objects.filter(preset__name=name).select_related("version__model"))


def _state(preset: Preset | None, sessions: Iterable[Session]) -> object:
    users = [(each.pk, each.version.digest, each.option) for each in sessions]
    return preset and (preset.description, preset.options), users


def _check_loads(session: Session, options: StoredOptions) -> CheckedSession:
    with blaming(f"{session} uses this preset, and would fail to load"):
        content = stored_content(session.version)
        report = check_loading(content, options, session.option)
        check_options_fit(report, options, session.option)
        findings = SessionFindings.of(report, options, session.option, content.triton_config)
        if findings.has_signature_of(session):
            return CheckedSession(report, findings, None)
        return CheckedSession(report, findings, find_tasks(session.version, content, {}, report))
