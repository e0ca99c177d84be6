"""The texts in a request, and the limits on them that every text task shares."""

import re
from typing import Any

from inference.errors import EmptyInput, WrongTask
from inference.schema.option_kinds import Option, Schema, refusal
from inference.tasks.text.tokens import Item
from inference.wording import is_unicode

MOST_TEXTS = 2048  # as OpenAI allows
LARGEST_BODY = 16 * 2**20
_STRING: Schema = {"type": "string"}
# A data URL, or the base64 of how a JPEG, a PNG, a WebP, or an AVIF or a HEIC starts.
IMAGE = re.compile(
    r"(?:(?i:data:image/[^,]{0,200};base64,)|/9j/|iVBORw0KGgo|UklGR|AAAA..Z0eXB)[\w+/=\r\n-]{32,}+",
    re.ASCII,
)


class OneText(Option):
    def clean(self, value: Any, where: str) -> str:
        if not isinstance(value, str) or not is_unicode(value):
            raise refusal(where, "a string of Unicode text", value)
        if IMAGE.fullmatch(value):  # Its letters would get an answer that means nothing.
            raise WrongTask(f"{where} is an image, where text is expected")
        return value

    def value_schema(self) -> Schema:
        return dict(_STRING)


class Texts(Option):
    """One text, or an array of them. It is cleaned to a list."""

    def clean(self, value: Any, where: str) -> list[str]:
        texts = check_count([value] if isinstance(value, str) else value, where)
        return [ONE_TEXT.clean(text, f"{where}[{at}]") for at, text in enumerate(texts)]

    def value_schema(self) -> Schema:
        return {"oneOf": [_STRING, {"type": "array", "items": _STRING, "maxItems": MOST_TEXTS}]}


ONE_TEXT = OneText()


def check_count(items: Any, where: str) -> list[Any]:
    if not isinstance(items, list):
        raise refusal(where, "a string or an array of strings", items)
    if not items:
        raise EmptyInput(f"{where}: expected 1 to {MOST_TEXTS} texts, got 0")
    if len(items) > MOST_TEXTS:
        raise refusal(where, f"1 to {MOST_TEXTS} texts", len(items))
    return items


def read_items(inputs: Any, where: str) -> list[Item]:
    """Reads texts and pairs as transformers takes them: one, or an array."""
    items = check_count([inputs] if isinstance(inputs, str | dict) else inputs, where)
    return [_read_item(item, f"{where}[{at}]") for at, item in enumerate(items)]


def _read_item(item: Any, where: str) -> Item:
    match item:
        case str():
            return ONE_TEXT.clean(item, where)
        case [first, second]:
            return ONE_TEXT.clean(first, f"{where}[0]"), ONE_TEXT.clean(second, f"{where}[1]")
        case {"text": first, **rest} if rest.keys() <= {"text_pair"}:
            text, second = ONE_TEXT.clean(first, f"{where}.text"), rest.get("text_pair")
            if second in (None, ""):  # transformers takes an empty one as no pair.
                return text
            return text, ONE_TEXT.clean(second, f"{where}.text_pair")
    raise refusal(where, 'a string, two strings, or {"text", "text_pair"}', item)
