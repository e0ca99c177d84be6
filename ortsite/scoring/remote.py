"""Has a server score the rows, which travel as Arrow. The kept columns never leave this machine."""

import json
import random
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from urllib.parse import quote, unquote

import pyarrow as pa

from inference.codecs.table_files.batches import Batch
from inference.codecs.table_files.formats import ARROW_STREAM
from inference.codecs.table_files.outputs import as_arrow
from inference.codecs.table_files.writing import dump_table
from inference.errors import BadRequest, Conflict, RateLimited, ServerError, TimedOut, TooLarge
from ortsite.client.base import Response, Unreachable
from ortsite.client.output import plain
from ortsite.client.remote import RemoteClient
from ortsite.scoring.scorer import Pinned, RunSettings

HEADERS = dict.fromkeys(("Content-Type", "Accept"), ARROW_STREAM.media_type)
WORTH_RETRYING = {429, 502, 503}  # A proxy answers 502 while the server behind it restarts.
WORTH_HALVING = {TooLarge.status, TimedOut.status}
ABOUT_ROWS = {BadRequest.status, TooLarge.status}
FIRST_WAIT, LONGEST_WAIT = 0.1, 10


class RemoteScorer:
    # While one call is on its way or is being read, the others keep the server's cores busy.
    at_once = 4

    def __init__(self, client: RemoteClient, name: str, patience: float) -> None:
        """`patience` is the seconds for which a server may go on refusing every call."""
        self._client, self._patience = client, patience
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._one_at_a_time = threading.Lock()
        self._turn: AbstractContextManager[object] = nullcontext()
        self._refused_since: float | None = None
        self._most_rows = sys.maxsize  # that the server has not found too many
        self.retries = 0
        self.ignored: set[str] = set()
        described = self._call(
            "GET", f"/models/{quote(name, safe=':', errors='replace')}/columns"
        ).json()
        self.pinned = Pinned(**{each.name: described[each.name] for each in fields(Pinned)})
        self._path = f"/api/sessions/{quote(self.pinned.model)}/{quote(self.pinned.version)}"

    def score(self, batch: Batch, settings: RunSettings) -> pa.Table:
        if len(batch) <= self._most_rows:
            reply = self._post(batch, settings)
            if reply.status == 200:
                return self._read(reply, len(batch))
            if reply.status not in WORTH_HALVING or len(batch) == 1:
                raise batch.locate(reply.error()) if reply.status in ABOUT_ROWS else reply.error()
            self._most_rows = min(self._most_rows, len(batch) - 1)
        half = len(batch) // 2
        halves = batch.part(0, half), batch.part(half, len(batch))
        return pa.concat_tables(self.score(each, settings) for each in halves)

    def stop(self) -> None:
        self._stopped.set()

    def _post(self, batch: Batch, settings: RunSettings) -> Response:
        table = pa.table({name: as_arrow(values) for name, values in batch.columns.items()})
        query = {
            "parameters": json.dumps(settings.parameters) if settings.parameters else None,
            "rows_per_run": settings.rows_per_run,
        }
        body, _ = dump_table(table, ARROW_STREAM)
        return self._call("POST", self._path, query=query, headers=HEADERS, body=body)

    def _read(self, reply: Response, rows: int) -> pa.Table:
        pinned = self.pinned
        if reply.headers.get("x-model-revision", pinned.revision) != pinned.revision:
            raise Conflict(
                f"the content, settings or steps of {pinned.model}/{pinned.version} have changed "
                "meanwhile, so the later rows would get other answers"
            )
        try:
            scored = pa.ipc.open_stream(reply.body).read_all()
            scored.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            raise ServerError(f"the server's reply is not Arrow: {error}") from None
        if scored.num_rows != rows:
            raise ServerError(f"the server has answered {scored.num_rows} of {rows} rows")
        self.ignored.update(
            map(unquote, filter(None, reply.headers.get("x-ignored", "").split(",")))
        )
        return scored

    def _call(self, method: str, path: str, **request: object) -> Response:
        """Scoring changes nothing, so a call may be repeated even if its fate is unknown."""
        wait = FIRST_WAIT
        while True:
            try:
                with self._turn:
                    reply = self._client.send(method, path, **request)  # type: ignore[arg-type]
            except Unreachable as unreachable:
                if method == "GET":  # The address is more likely wrong than the server down.
                    raise
                error: ServerError = unreachable
                asked = 0
            else:
                if reply.status not in WORTH_RETRYING:
                    self._refused_since = None
                    return reply
                if reply.status == RateLimited.status:  # Our own calls may be what fills the limit.
                    self._turn = self._one_at_a_time
                error, given = reply.error(), reply.headers.get("retry-after", "")
                asked = int(given) if given.isdecimal() else 0
            # The threads that were refused together should not come back together.
            self._wait(error, max(asked, wait) * random.uniform(1, 1.2))
            wait = min(2 * wait, LONGEST_WAIT)

    def _wait(self, error: ServerError, seconds: float) -> None:
        with self._lock:
            since = self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() + seconds - since > self._patience:
                raise error.adding(f"Gave up within {self._patience:g} seconds (--retry-seconds)")
            if not self.retries:
                print(f"Trying again, as {plain(error.message)}", file=sys.stderr)
            self.retries += 1
        if self._stopped.wait(seconds):
            raise error
