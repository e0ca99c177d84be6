"""Acts on this host's data folder and database, whether or not a server is running."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from inference.api.direct import call_view
from ortsite.client.base import Addition, Client, Response, model_path
from ortsite.commands.add import add_source
from ortsite.commands.database import migrate, why_unserved


class LocalClient(Client):
    def __init__(self) -> None:
        migrate()

    def exchange(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        reply = call_view(method, unquote(path), query, body)
        named = {name.lower(): value for name, value in reply.headers}
        return Response(reply.status, named, reply.body)

    @contextmanager
    def download(self, path: str) -> Iterator[tuple[int, Iterable[bytes]]]:
        stream = call_view("GET", unquote(path), "", b"").stream
        assert stream
        yield len(stream), stream

    def add(self, addition: Addition) -> Any:
        name = addition.name
        version = add_source(
            name,
            addition.label,
            addition.source,
            addition.preset,
            addition.stated,
            addition.replace,
            addition.may_install,
            addition.notes,
        )
        return self.call("GET", model_path(name, "versions", version.label))

    def why_unserved(self) -> str:
        return why_unserved()
