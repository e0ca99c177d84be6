"""Calls a server over HTTP. It touches no data folder."""

import json
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import httpx2

from inference import VERSION
from inference.errors import BadRequest, ServerError
from ortsite.client.base import Addition, Client, Response, Unreachable, encode_query, model_path
from ortsite.client.output import counted

# A reply may have to wait for a large model to be stored, loaded and checked.
PATIENCE = httpx2.Timeout(3600, connect=10)
CERTIFICATE_ADVICE = "To trust a private authority, name its certificate in SSL_CERT_FILE"


class RemoteClient(Client):
    """It is safe from any thread, and never sends a request twice."""

    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"User-Agent": f"ortsite/{VERSION}", "Accept-Encoding": "identity"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        self._url, self._has_key = url, bool(api_key)
        # The server closes an idle connection after some seconds, and a request could meet that.
        limits = httpx2.Limits(keepalive_expiry=1)
        # Reading the authorities' certificates is slow, so plain HTTP gets a context without any.
        is_plain = url.lower().startswith("http:")
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else httpx2.create_ssl_context()
        self._http = httpx2.Client(headers=headers, timeout=PATIENCE, limits=limits, verify=trust)

    def exchange(
        self,
        method: str,
        path: str,
        query: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes],
    ) -> Response:
        url = f"{self._url}{path}?{query}".removesuffix("?")
        with self._failures_explained():
            return self._response(self._http.request(method, url, headers=headers, content=body))

    @contextmanager
    def download(self, path: str) -> Iterator[tuple[int, Iterable[bytes]]]:
        with self._failures_explained(), self._http.stream("GET", self._url + path) as reply:
            if reply.status_code != 200:
                raise self._response(reply).error()
            yield int(reply.headers.get("content-length", 0)), reply.iter_bytes()

    def add(self, addition: Addition) -> Any:
        from ortsite.client.packing import packed  # No other command needs its imports.

        path = model_path(addition.name, "versions", addition.label)
        if addition.replace:
            raise BadRequest(
                "--replace works only on the server's own host, as an uploaded version never "
                "changes; use a new version"
            )
        # A wrong address or key is found before a model is fetched, converted or sent.
        if (known := self.send("GET", path)).status != 404:
            known.json()
        with packed(addition.source, addition.may_install) as (size, blocks, source):
            details = {**addition.stated, **addition.notes} | ({"source": source} if source else {})
            start = json.dumps(details).encode() if details else b""
            query = encode_query({"preset": addition.preset, "json_length": len(start) or None})
            headers = {
                "Content-Type": "application/octet-stream",
                "Content-Length": str(len(start) + size),
            }
            body = chain([start], counted(blocks, size, "Uploading"))
            return self.exchange("PUT", path, query, headers, body).json()

    def _response(self, reply: httpx2.Response) -> Response:
        response = Response(reply.status_code, dict(reply.headers), reply.read())
        if response.status == 401 and not self._has_key:
            error = response.error()
            error.args = ("the server needs a key: give --api-key, or set ONNX_SERVER_API_KEY",)
            return Response(401, response.headers, json.dumps(error.as_json()).encode())
        return response

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            advice = CERTIFICATE_ADVICE if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise Unreachable(f"cannot connect to {self._url}: {error}").adding(advice) from None
        except httpx2.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise Unreachable(f"no whole reply came from {self._url}: {reason}") from None
        except httpx2.InvalidURL as error:
            raise ServerError(f"cannot call {self._url}: {error}") from None
