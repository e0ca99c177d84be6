"""The kinds of value that an option or a body's field can hold: their checks, and their schemas."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from inference.errors import BadRequest, unexpected
from inference.wording import describe, quote, suggestion

LONGEST_TEXT = 1024
type Schema = dict[str, object]  # in OpenAPI's dialect of JSON Schema


def refusal(where: str, expected: str, value: object) -> BadRequest:
    return unexpected(where, expected, describe(value))


@dataclass(frozen=True)
class Option(ABC):
    help: str = ""
    # What a null for it means in a Group: that it is not set, that it is set to null, or an error.
    null: Literal["unset", "kept", "refused"] = field(default="unset", kw_only=True)

    @abstractmethod
    def clean(self, value: Any, where: str) -> Any:
        """Returns the value in its one normal form, or raises BadRequest naming `where`."""

    @abstractmethod
    def value_schema(self) -> Schema: ...

    def schema(self) -> Schema:
        schema = self.value_schema()
        if self.help:
            schema["description"] = self.help
        if self.null == "kept":
            schema["nullable"] = True
        return schema


class Flag(Option):
    def clean(self, value: Any, where: str) -> bool:
        # ONNX Runtime's own documentation writes provider flags as "0" and "1".
        if value not in (True, False, "1", "0"):
            raise refusal(where, "true or false", value)
        return value in (True, "1")

    def value_schema(self) -> Schema:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Whole(Option):
    lowest: int = 0
    highest: int = 2**31 - 1

    def clean(self, value: Any, where: str) -> int:
        if isinstance(value, str) and value.isdecimal() and len(value) <= 20:
            value = int(value)
        if type(value) is not int or not self.lowest <= value <= self.highest:
            raise refusal(where, f"an integer from {self.lowest} to {self.highest}", value)
        return value

    def value_schema(self) -> Schema:
        return {"type": "integer", "minimum": self.lowest, "maximum": self.highest}


@dataclass(frozen=True)
class Number(Option):
    lowest: float = 0
    highest: float = 1e9

    def clean(self, value: Any, where: str) -> float:
        if type(value) not in (int, float) or not self.lowest <= value <= self.highest:
            raise refusal(where, f"a number from {self.lowest:g} to {self.highest:g}", value)
        return float(value)

    def value_schema(self) -> Schema:
        return {"type": "number", "minimum": self.lowest, "maximum": self.highest}


class Text(Option):
    def clean(self, value: Any, where: str) -> str:
        if isinstance(value, int):
            value = str(int(value))  # The runtime's settings are all text, with "1" for true.
        elif isinstance(value, float):
            value = str(value)
        if not isinstance(value, str) or not value.isprintable() or len(value) > LONGEST_TEXT:
            raise refusal(where, f"one line of text, up to {LONGEST_TEXT} characters", value)
        return value

    def value_schema(self) -> Schema:
        return {"type": "string", "maxLength": LONGEST_TEXT}


@dataclass(frozen=True)
class String(Option):
    """Any string. Whatever uses it checks the rest, which `constraints` can describe."""

    constraints: Mapping[str, object] = field(default_factory=dict)

    def clean(self, value: Any, where: str) -> str:
        if not isinstance(value, str):
            raise refusal(where, "a string", value)
        return value

    def value_schema(self) -> Schema:
        return {"type": "string", **self.constraints}


class Moment(Option):
    def clean(self, value: Any, where: str) -> datetime:
        try:
            moment = datetime.fromisoformat(value)
            if moment.tzinfo:
                return moment.astimezone(UTC)
        except TypeError, ValueError, OverflowError:
            pass
        raise refusal(where, "a time with its zone, such as 2030-01-31T12:00:00Z", value)

    def value_schema(self) -> Schema:
        return {"type": "string", "format": "date-time"}


@dataclass(frozen=True)
class AnyJson(Option):
    """A value that only a model's signature can check. It is passed on as it is."""

    described_by: Mapping[str, object] = field(default_factory=dict)

    def clean(self, value: Any, where: str) -> Any:
        return value

    def value_schema(self) -> Schema:
        return dict(self.described_by)


@dataclass(frozen=True)
class Choice(Option):
    choices: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def clean(self, value: Any, where: str) -> str:
        if not isinstance(value, str):
            raise refusal(where, f"one of {', '.join(self.choices)}", value)
        known = {choice.lower(): choice for choice in self.choices} | dict(self.synonyms)
        if value.lower() not in known:
            hint = suggestion(value, self.choices)
            raise BadRequest(f"{where}: unknown value {quote(value)}; {hint}")
        return known[value.lower()]

    def value_schema(self) -> Schema:
        return {"type": "string", "enum": [*self.choices, *self.synonyms]}


@dataclass(frozen=True)
class ListOf(Option):
    item: Option = Text()  # noqa: RUF009 (immutable)
    longest: int = 64

    def clean(self, value: Any, where: str) -> list[Any]:
        if not isinstance(value, list) or len(value) > self.longest:
            raise refusal(where, f"an array of up to {self.longest} items", value)
        return [self.item.clean(item, f"{where}[{index}]") for index, item in enumerate(value)]

    def value_schema(self) -> Schema:
        return {"type": "array", "items": self.item.schema(), "maxItems": self.longest}


@dataclass(frozen=True)
class Numbers(ListOf):
    """A list of numbers, or one alone."""

    def clean(self, value: Any, where: str) -> list[Any]:
        return super().clean(value if isinstance(value, list) else [value], where)


@dataclass(frozen=True)
class Table(Option):
    """Names of the user's choosing, each with a value of one kind."""

    item: Option = Text()  # noqa: RUF009 (immutable)

    def clean(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise refusal(where, "an object", value)
        return {
            Text().clean(name, where): self.item.clean(item, f"{where}[{quote(name)}]")
            for name, item in value.items()
        }

    def value_schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.item.schema()}


@dataclass(frozen=True)
class Group(Option):
    """Known names, each with its own kind."""

    fields: Mapping[str, Option] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)  # for a name, why it cannot be on
    required: tuple[str, ...] = ()
    takes_others: bool = False  # Other names are then kept as they are, for the caller to report.

    NOUN = "option"

    def clean(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise refusal(where, "an object", value)
        cleaned = {}
        for name, item in value.items():
            option, place = self.fields.get(name), self._place(where, name)
            if name in self.refused:
                if item not in (None, False, "0"):
                    raise BadRequest(f"{place} is not allowed: {self.refused[name]}")
            elif option is None and not self.takes_others:
                hint = suggestion(name, self.fields)
                raise BadRequest(f"{where}: unknown {self.NOUN} {quote(name)}; {hint}")
            elif option is None or (item is None and option.null == "kept"):
                cleaned[name] = item
            elif item is not None or option.null == "refused" or name in self.required:
                cleaned[name] = option.clean(item, place)
        for name in self.required:
            if name not in cleaned:
                raise BadRequest(f"{where} needs `{name}`")
        return cleaned

    def others(self, cleaned: Iterable[str]) -> list[str]:
        return [name for name in cleaned if name not in self.fields]

    def _place(self, where: str, name: str) -> str:
        return f"{where}.{name}"

    def value_schema(self) -> Schema:
        schema: Schema = {
            "type": "object",
            "properties": {name: option.schema() for name, option in self.fields.items()},
            "additionalProperties": self.takes_others,
        }
        return schema | {"required": list(self.required)} if self.required else schema


@dataclass(frozen=True)
class Body(Group):
    """A request's whole JSON body. Its check, its OpenAPI schema and its sample come from this."""

    example: Mapping[str, object] | None = None
    may_be_empty: bool = False  # No body at all is then taken as {}.
    largest: int | None = 2**20  # in bytes; it becomes Python objects, at many times that size

    NOUN = "key"

    def _place(self, where: str, name: str) -> str:
        return name

    def value_schema(self) -> Schema:
        schema = super().value_schema()
        return schema | {"example": self.example} if self.example else schema
