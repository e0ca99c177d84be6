"""Checks names that users give, and finds the records that they name."""

import re

from inference.errors import BadRequest, NotFound
from inference.schema.option_kinds import String
from inference.wording import is_unicode, quote, suggestion
from models_app.defaults import default_names, latest, why_no_default
from models_app.models import (
    LATEST,
    LONGEST_NAME,
    NAME,
    NAME_RULE,
    Model,
    Preset,
    Version,
)

LONGEST_DESCRIPTION = 10_000
A_NAME = String(constraints={"pattern": f"^{NAME}$", "maxLength": LONGEST_NAME})


def check_name(name: str, what: str, nested: bool = False) -> str:
    pattern = rf"{NAME}(/{NAME})*" if nested else NAME
    if len(name) > LONGEST_NAME or not re.fullmatch(pattern, name):
        raise BadRequest(f"{quote(name)} cannot be {what}: use up to {LONGEST_NAME} {NAME_RULE}")
    return name


def check_label(label: str, nested: bool = False) -> str:
    if label == LATEST:
        raise BadRequest(f"'{LATEST}' always means the latest version, so it cannot name one")
    return check_name(label, "a version", nested)


def check_description(text: str) -> str:
    if len(text) > LONGEST_DESCRIPTION or "\0" in text or not is_unicode(text):
        raise BadRequest(
            f"a description is up to {LONGEST_DESCRIPTION} characters, none of them NUL"
        )
    return text


def get_model(name: str) -> Model:
    model = Model.objects.filter(name=check_name(name, "a model's name")).first()
    if model is None:
        raise NotFound(f"there is no model {quote(name)}")
    return model


def find_version(name: str, label: str) -> Version | None:
    versions = Version.objects.select_related("model", "session__preset")
    return versions.filter(model__name=name, label=label).first()


def get_version(name: str, label: str) -> Version:
    """Finds it by its label, by an alias, or as `latest`, which is the latest that is served."""
    model = get_model(name)
    check_name(label, "a version", nested=True)
    if alias := model.aliases.filter(name=label).first():
        label = alias.version.label
    elif label == LATEST and (served := model.versions.filter(session__isnull=False)):
        label = latest(served.values_list("label", flat=True))
    version = find_version(name, label)
    if version is None:
        raise NotFound(f"{quote(name)} has no version {quote(label)}")
    return version


def find_default(name: str) -> Version | None:
    """Returns the version that answers callers who name none."""
    label = default_names(Model.objects.filter(name=name)).get(name)
    return get_version(name, label) if label else None


def default_version(name: str) -> Version:
    version = find_default(get_model(name).name)
    if version is None:
        raise NotFound(why_no_default(name))
    return version


def version_or_default(name: str, label: str | None) -> Version:
    return default_version(name) if label is None else get_version(name, label)


def get_preset(name: str, error: type[BadRequest | NotFound] = BadRequest) -> Preset:
    preset = Preset.objects.filter(name=check_name(name, "a preset's name")).first()
    if preset is None:
        known = Preset.objects.values_list("name", flat=True)
        raise error(f"there is no preset {quote(name)}; {suggestion(name, known)}")
    return preset
