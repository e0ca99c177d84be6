"""What the two clients share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http.client import responses
from typing import Any, NoReturn
from urllib.parse import parse_qs, quote, urlencode

from inference import wording
from inference.errors import BadRequest, ServerError, Unavailable

PAGE = 200
NEXT_PAGE = re.compile(r'<[^>?]*\?([^>]*)>; *rel="next"')


class Unreachable(Unavailable):
    """No whole reply came. The server may have acted on the request, or not."""


class Fields(dict[str, Any]):
    """An object in a reply."""

    def __missing__(self, name: str) -> NoReturn:
        raise ServerError(f"the server's reply has no {name!r}; if it is an older one, upgrade it")


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    body: bytes

    def error(self) -> ServerError:
        """Returns what the server raised, or else what a proxy or another server has answered."""
        try:
            said = json.loads(self.body)
            message, kind = str(said["error"]), str(said["error_type"])
        except ValueError, TypeError, KeyError:
            message, kind = self._foreign(), ServerError.error_type
        error = Unavailable(message) if self.status in (429, 503) else ServerError(message)
        error.status, error.error_type = self.status, kind
        if isinstance(error, Unavailable) and self.headers.get("retry-after", "").isdecimal():
            error.retry_after = int(self.headers["retry-after"])
        return error

    def json(self) -> Any:
        if self.status >= 300:
            raise self.error()
        try:
            return None if self.status == 204 else json.loads(self.body, object_hook=Fields)
        except ValueError:
            raise ServerError(self._foreign()) from None

    def _foreign(self) -> str:
        answer = f"the answer was {self.status} {responses.get(self.status, '')}".rstrip()
        if place := self.headers.get("location"):
            # To follow it would send the key to an address that the user has not named.
            return f"{answer}, which leads to {wording.quote(place)}; correct --url"
        return f"{answer}, and is not ortsite's; check --url, and any proxy on the way"


@dataclass(frozen=True)
class Addition:
    """What `ortsite add` is to store."""

    name: str
    label: str
    source: str  # a path, or hf:OWNER/REPO
    preset: str | None
    stated: Mapping[str, object]
    notes: Mapping[str, object]
    replace: bool
    may_install: bool


class Client(ABC):
    @abstractmethod
    def exchange(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> Response: ...

    @abstractmethod
    def download(self, path: str) -> AbstractContextManager[tuple[int, Iterable[bytes]]]:
        """Gives the length of a long reply, and its blocks."""

    @abstractmethod
    def add(self, addition: Addition) -> Any:
        """Returns the version, as the API describes it."""

    def why_unserved(self) -> str:
        """Says, if it is so, that no server will act on a change."""
        return ""

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] = {},
        headers: Mapping[str, str] = {},
        body: bytes = b"",
    ) -> Response:
        return self.exchange(method, path, encode_query(query), headers, body)

    def call(self, method: str, path: str, json_body: object = None, **query: object) -> Any:
        """Returns the reply's JSON, or raises its error."""
        body = b"" if json_body is None else json.dumps(json_body).encode()
        return self.send(method, path, query, {"Content-Type": "application/json"}, body).json()

    def each(self, path: str, limit: int | None = None, **filters: object) -> Iterator[Any]:
        """Yields a list's items, or its first `limit`, and asks for them a page at a time."""
        after = None
        while limit != 0:
            paging = {"limit": min(limit or PAGE, PAGE), "after": after}
            response = self.send("GET", path, filters | paging)
            page = response.json()
            # An older server would give the whole list as if all of it had matched.
            if ignored := response.headers.get("x-ignored"):
                raise BadRequest(f"the server ignores {wording.quote(ignored)}; upgrade it")
            yield from page
            if not (link := NEXT_PAGE.search(response.headers.get("link", ""))):
                return
            after, limit = parse_qs(link[1])["after"][0], limit and limit - len(page)


def encode_query(query: Mapping[str, object]) -> str:
    """Leaves out what is None or False."""
    given = {
        name: "true" if value is True else value
        for name, value in query.items()
        if value is not None and value is not False
    }
    return urlencode(given, doseq=True, errors="replace")


def model_path(*parts: str) -> str:
    """An empty name, a slash or two dots would turn a call into one about something else."""
    for part in parts:
        if not part or part.startswith(".") or "/" in part or not part.isprintable():
            raise BadRequest(f"{wording.quote(part)} cannot name a model, a version or an alias")
    return "/".join(["/api/models", *map(quote, parts)])
