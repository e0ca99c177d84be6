"""Form fields for the table of options."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from django import forms

from inference.admin.base import sentence
from inference.errors import BadRequest
from inference.schema.option_kinds import (
    Choice,
    Flag,
    Group,
    ListOf,
    Number,
    Numbers,
    Option,
    Table,
    Whole,
)

SEPARATOR = "-"  # between a group's name and its member's
UNSET = ("", "(unset)")
HINTS: Mapping[type[Option], str] = {
    Table: ' One name=value a line. To keep a space at the end, write name="value ".',
    ListOf: " One a line.",
}


class OptionField(forms.CharField):
    """Takes text, and gives the option's value, or None if it is left empty."""

    def __init__(self, name: str, option: Option) -> None:
        self._name, self._option = name, option
        hint = HINTS.get(type(option), "")
        label = name.replace("_", " ").capitalize()
        super().__init__(
            required=False, label=label, help_text=option.help + hint, widget=_widget(option)
        )

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(f"{name}={_quoted(item)}" for name, item in value.items())
        if isinstance(value, list):
            return ("\n" if type(self._option) is ListOf else ", ").join(map(str, value))
        return str(int(value)) if isinstance(value, bool) else value

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return self._option.clean(self._parse(text), self._name) if text else None
        except BadRequest as error:
            raise forms.ValidationError(sentence(error)) from None

    def _parse(self, text: str) -> Any:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if isinstance(self._option, Numbers):
            return [
                forms.FloatField().clean(word) for word in re.split(r"[,\s]+", text.strip("[]() "))
            ]
        if isinstance(self._option, ListOf):
            return lines
        if isinstance(self._option, Table):
            pairs = [line.partition("=") for line in lines]
            table = {name.strip(): _flag_or_text(value.strip()) for name, _, value in pairs}
            if len(table) < len(pairs) or not all(
                name.strip() and equals for name, equals, _ in pairs
            ):
                raise forms.ValidationError("Write one name=value a line, and each name once.")
            return table
        return forms.FloatField().clean(text) if isinstance(self._option, Number) else text


def _quoted(value: object) -> object:
    """A text goes in JSON's quotes unless it would be read back as it is without them."""
    if not isinstance(value, str):
        return value
    if value.isprintable() and _flag_or_text(value.strip()) == value:
        return value
    return json.dumps(value, ensure_ascii=not value.replace("\n", "").isprintable())


def _flag_or_text(text: str) -> bool | str:
    if text[:1] == text[-1:] == '"':
        with suppress(ValueError):
            return str(json.loads(text))
    return {"true": True, "false": False}.get(text.lower(), text)


def _widget(option: Option) -> forms.Widget:
    match option:
        case Flag():
            return forms.Select(choices=[UNSET, ("1", "yes"), ("0", "no")])
        case Choice():
            return forms.Select(choices=[UNSET, *((each, each) for each in option.choices)])
        case Whole():
            return forms.NumberInput({"min": option.lowest, "max": option.highest})
        case Number():
            return forms.NumberInput({"min": option.lowest, "max": option.highest, "step": "any"})
        case ListOf() | Table() if not isinstance(option, Numbers):
            return forms.Textarea({"rows": 2, "cols": 60})
    return forms.TextInput({"class": "vTextField"})


def fields_for(group: Group, prefix: str = "") -> Iterator[tuple[str, OptionField]]:
    for name, option in group.fields.items():
        if isinstance(option, Group):
            yield from fields_for(option, name + SEPARATOR)
        else:
            yield prefix + name, OptionField(name, option)


def flatten(options: Mapping[str, Any], group: Group) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(group.fields[name], Group):
            flat |= {name + SEPARATOR + inner: item for inner, item in value.items()}
        else:
            flat[name] = value
    return flat


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for path, value in values.items():
        group, _, name = path.rpartition(SEPARATOR)
        if value is not None:
            (options.setdefault(group, {}) if group else options)[name] = value
    return options
