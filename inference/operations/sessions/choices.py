"""The preset and options that a user has chosen for a session, which outlast it."""

from typing import TypedDict

from inference.operations.lookups import get_preset
from inference.schema.options import OwnOptions
from models_app.models import (
    DEFAULT_PRESET,
    Preset,
    Session,
    Version,
)


class SessionSettings(TypedDict):
    """What a user has chosen for a session, as the history and `unloaded_session` store it."""

    preset: str | None
    option: OwnOptions


def session_settings(session: Session) -> SessionSettings:
    return {"preset": session.preset.name if session.preset else None, "option": session.option}


def settings_to_keep(version: Version | None) -> tuple[Preset | None, OwnOptions]:
    """Returns those that it is served with, or was before it was stopped, or else the default."""
    if version and version.serving:
        return version.session.preset, version.session.option.copy()
    last = (version and version.last_session) or {"preset": DEFAULT_PRESET, "option": {}}
    if last["preset"] is None:
        return None, last["option"].copy()
    preset = Preset.objects.filter(name=last["preset"]).first()
    return preset or get_preset(DEFAULT_PRESET), last["option"].copy()
