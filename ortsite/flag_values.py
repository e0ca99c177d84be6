"""Reads the text of a flag. Each function raises ValueError, which says what it expected."""

import ipaddress
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from inference.admin.sign_on.config import is_protected

UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
OWN_PATHS = re.compile(
    r"api|v1|v2|(admin|static|health|metrics|models"
    r"|api/(changes|keys|models|presets|schema|sessions|version|versions)"
    r"|v1/(embeddings|models|rerank)"
    r"|v2/((cuda|system)sharedmemory|health|logging|models|repository|rerank|trace))(/.*)?"
)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)(i?)(b?)", text.lower())
    if not match or not float(match[1]):
        raise ValueError("expected a size above zero, such as 512MiB, 2GB or 1048576")
    decimal = match[4] and not match[3]
    unit = 1000 ** list(UNITS).index(match[2]) if decimal else UNITS[match[2]]
    return int(float(match[1]) * unit)


def whole(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            raise ValueError(f"expected an integer from {lowest} to {highest}")
        return int(text)

    return parse


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,7}(\.\d+)?", text) or not float(text):
        raise ValueError("expected a number of seconds above zero")
    return float(text)


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return text.lower()

    return parse


def path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def networks(text: str) -> list[str]:
    return [word if word == "*" else str(ipaddress.ip_network(word)) for word in words(text)]


def url_path(text: str) -> str:
    if not re.fullmatch(r"(/?[\w.-]+)+/?", text, re.ASCII):
        raise ValueError("expected a URL path, such as /api-docs")
    if OWN_PATHS.fullmatch(text.strip("/")):
        raise ValueError("expected a path that the server does not use already")
    return text.strip("/")


def bucket_url(text: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[\w-][\w.-]*)*/?", text, re.ASCII):
        raise ValueError("expected s3://BUCKET or s3://BUCKET/FOLDER")
    return text.rstrip("/")


def server_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", text, re.IGNORECASE):
        raise ValueError("expected the server's address, such as https://models.example.com")
    return text.rstrip("/")


def issuer_url(text: str) -> str:
    if not is_protected(text) or re.search(r"[\s?#]|/\.well-known/", text):
        raise ValueError("expected the provider's issuer, such as https://login.example.com")
    return text


def group_names(text: str) -> list[str]:
    """A name may have spaces. One with commas, as from LDAP, needs the form of a JSON list."""
    if not text.startswith("[") and not re.search(r",\s*\w+=", text):
        return [name.strip() for name in text.split(",") if name.strip()]
    with suppress(ValueError):
        names = json.loads(text)
        if isinstance(names, list) and all(name and isinstance(name, str) for name in names):
            return names
    raise ValueError('expected names with commas between, or a list such as ["cn=ml,dc=example"]')


def api_key(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("expected an API key, which is one word that begins with ort_")
    return text


port = whole(0, 65535)
