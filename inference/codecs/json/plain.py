"""Parses a JSON body into ordinary Python values, keeping what other parsers would lose."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any, Self

from inference.errors import BadRequest
from inference.wording import describe, quote

NOT_AN_OBJECT = "the body must be a JSON object"
TOO_DEEP = "the body's JSON is nested too deeply"
SEND_RECORDS = 'send the rows as df.to_json(orient="records"), or with orient="split"'
# From here on, a float may be the rounding of another integer than the one that was written.
LARGEST_EXACT_FLOAT = 2**53
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789.E", b"0000000000e")


class Token(float):
    """A bare NaN, Infinity or -Infinity. A plain float that is infinite was a number like 1e999."""


_TOKENS = {word: Token(word) for word in ("NaN", "Infinity", "-Infinity")}


class Rounded(float):
    """A decimal that is not whole, though the nearest float64 is. It prints as it was written."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


class Members(dict[str, Any]):
    """An object in which some key appears twice."""

    repeated: set[str]


def may_have_rounded(body: bytes) -> bool:
    """A float64 keeps 15 digits, so only a longer decimal, or a tiny one, can become whole."""
    outline = body.translate(_DIGITS_TO_ZEROS)
    return b"0" * 16 in outline or b"e-000" in outline


def is_encoded_twice(value: Any) -> bool:
    """`requests.post(json=json.dumps(...))` sends its JSON within a string."""
    return isinstance(value, str) and bool(re.match(r"\s*[{[]", value))


def parse_json(body: bytes, mark_rounded: bool = False, offset: int | None = None) -> Any:
    """`offset` is where the text stands in the body, if it is only a part of that."""
    try:
        value = _loads(body.decode("utf-8-sig"), mark_rounded)
        if offset is None and is_encoded_twice(value):
            value = _loads(value, mark_rounded)
    except UnicodeDecodeError as error:
        raise BadRequest(
            f"the body is not UTF-8 (at byte {error.start + (offset or 0)}); save it as UTF-8"
        ) from None
    except json.JSONDecodeError as error:
        if offset is not None:
            at = offset + len(error.doc[: error.pos].encode())
            raise BadRequest(f"the body is not valid JSON: {error.msg} (byte {at})") from None
        if not body.strip():
            raise BadRequest("the body is empty; expected a JSON object") from None
        hint = "; if it is UTF-16, save it as UTF-8" if b"\0" in body[:4] else ""
        if error.msg == "Extra data" and error.doc.startswith("{", error.pos):
            hint = f"; if it has an object on each line, {SEND_RECORDS}, without lines=True"
        raise BadRequest(f"the body is not valid JSON: {error}{hint}") from None
    except ValueError:
        raise BadRequest("the body holds an integer with thousands of digits") from None
    except RecursionError:
        raise BadRequest(TOO_DEEP) from None
    return value


def parse_object(body: bytes) -> dict[str, Any]:
    value = parse_json(body)
    if not isinstance(value, dict):
        raise BadRequest(f"{NOT_AN_OBJECT}, got {describe(value)}", NOT_AN_OBJECT)
    return value


def parse_strict_object(body: bytes) -> dict[str, Any]:
    """Parses a body of settings, in which no key anywhere may be given twice."""
    document = parse_object(body)
    pending: list[Any] = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, Members):
            raise BadRequest(f"the key {quote(min(value.repeated))} is given more than once")
        if isinstance(value, dict):
            pending.extend(value.values())
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            pending.extend(value)
    return document


def _loads(text: str, mark_rounded: bool) -> Any:
    to_float = _float_or_rounded if mark_rounded else float
    return json.loads(
        text, object_pairs_hook=as_members, parse_constant=_TOKENS.get, parse_float=to_float
    )


def _float_or_rounded(text: str) -> float:
    number = float(text)
    if not number.is_integer() or abs(number) >= LARGEST_EXACT_FLOAT:
        return number
    # A zero's exponent does not matter, and may be larger than Decimal allows.
    written = Decimal(text if number else text.lower().partition("e")[0])
    return number if written == int(number) else Rounded(text)


def as_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    marked = Members(members)
    marked.repeated = {key for key, uses in Counter(key for key, _ in pairs).items() if uses > 1}
    return marked
