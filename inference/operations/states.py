"""What can be changed of each kind of record. Pages and entity tags both rest on this."""

from functools import singledispatch

from django.contrib.auth.models import Group, User

from inference.operations import aliases, examples, keys, people
from inference.operations.names import aliases_needing
from inference.operations.notes import notes_of
from inference.operations.preconditions import State
from inference.operations.sessions.choices import session_settings
from models_app.models import (
    Alias,
    ApiKey,
    Change,
    Example,
    Model,
    Optimisation,
    Preset,
    Session,
    Version,
)


@singledispatch
def state_of(record: object) -> State:
    raise NotImplementedError(type(record))


@state_of.register
def _model(model: Model) -> State:
    return {
        "description": model.description,
        "min_pass_percent": model.min_pass_percent,
        "keep_versions": model.keep_versions,
        "version": dict(model.versions.values_list("label", "origin")),
        "alias": dict(model.aliases.values_list("name", "version__label")),
    }


def notes_state(version: Version) -> State:
    return {"digest": version.digest, **notes_of(version)}


def settings_state(version: Version) -> State:
    return {"digest": version.digest, **version.stated}


def answer_state(version: Version) -> State:
    """Returns what the version's answers depend on."""
    session = version.serving and session_settings(version.serving)
    return {**settings_state(version), "session": session}


@state_of.register
def _version(version: Version) -> State:
    return {
        **notes_state(version),
        "stated": version.stated,
        "session": version.serving and session_settings(version.serving),
        "aliases": aliases_needing(version),
    }


@state_of.register
def _session(session: Session) -> State:
    return session_settings(session)


@state_of.register
def _alias(alias: Alias) -> State:
    return aliases.describe(alias) | {"previous": alias.previous and alias.previous.label}


@state_of.register
def _preset(preset: Preset) -> State:
    return {"description": preset.description, **preset.options}


@state_of.register
def _example(example: Example) -> State:
    return examples.describe(example)


@state_of.register
def _key(key: ApiKey) -> State:
    return keys.describe(key) | {"revoked": key.revoked_at is not None}


@state_of.register
def _optimisation(job: Optimisation) -> State:
    return {"ended": job.finished_at is not None}


@state_of.register
def _person(subject: User | Group) -> State:
    return people.describe(subject)


def password_state(user: User) -> State:
    """A page holds its state in the clear, so nothing here is derived from the password."""
    last = Change.objects.filter(action="change password", target=user.username).first()
    return {"username": user.username, "password changed at": last and last.at.isoformat()}
