"""Reads a whole table from a request's body, within the limits and the memory account."""

import io
import json
import os
import pickle
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from inference.codecs.table_files.arrow_reader import ArrowReader
from inference.codecs.table_files.batches import Batch, join
from inference.codecs.table_files.csv_reader import BLOCK, CsvReader
from inference.codecs.table_files.formats import ARROW_STREAM, Format
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest, MissingColumns, TooLarge
from inference.system import memory
from inference.system.fork_server import ForkServer
from inference.wording import plural, size_text

CHILD = "inference.codecs.table_files.child"
CHILD_SECONDS = 30
LEAST_ALLOWANCE = 24 * 2**20
GROWTH = 4  # how many times its bytes a table may take, while it is read and once it is typed
BLOCK_GROWTH = 40  # for a block of short cells, each of which becomes a Python object
REFUSALS = {kind.__name__: kind for kind in (MissingColumns, TooLarge)}  # that a child may give

fork_server = ForkServer(f"{CHILD}:main", preload=CHILD, idle_seconds=60)


def read_body(body: bytes, form: Format, wanted: Wanted, limit: int) -> tuple[Batch, list[str]]:
    """Returns the rows, and what in the file has been ignored. `limit` is that for a body."""
    reader: ArrowReader | CsvReader
    if form.delimiter:
        held = len(body)
        work = BLOCK_GROWTH * min(held, 2 * BLOCK)
        with memory.working(work):
            reader = CsvReader(io.BytesIO(body), wanted)
        ignored = reader.selection.ignored
    else:
        plain, ignored = _read_in_child(body, form, wanted, limit)
        held = len(body) + plain.size
        work = GROWTH * plain.size
        reader = ArrowReader(pa.BufferReader(plain), ARROW_STREAM, wanted)
    batches: list[Batch] = []
    rows, size = iter(reader), 0
    while True:
        with memory.working(work):
            batch = next(rows, None)
        if batch is None:
            break
        batches.append(batch)
        if (size := size + batch.memory()) > GROWTH * limit:
            raise _too_large(GROWTH * limit)
        memory.hold(held + size)
    with memory.working(size):
        whole = join(batches)
    if not len(whole):
        raise BadRequest("the file has no rows")
    if reader.empty_rows:
        ignored.insert(0, f"{reader.empty_rows} empty {plural('row', reader.empty_rows)}")
    return whole, ignored


def _read_in_child(
    body: bytes, form: Format, wanted: Wanted, limit: int
) -> tuple[pa.Buffer, list[str]]:
    """The child's memory is taken from the account first. One that needs more starts again."""
    most = GROWTH * limit + LEAST_ALLOWANCE
    allowance = min(most, GROWTH * len(body) + LEAST_ALLOWANCE)
    while True:
        call = form.media_type, wanted, len(body), limit, allowance
        # The child has a copy of the body, and the worker gets one of the result.
        with memory.working(len(body) + allowance + min(allowance, limit)):
            answer, plain = _ask_child(call, body)
        if "size" in answer:
            memory.hold(len(body) + plain.size)
            return plain if plain.size else pa.py_buffer(body), answer["ignored"]
        if "refusal" in answer:
            raise REFUSALS.get(answer["kind"], BadRequest)(*answer["refusal"])
        if allowance == most:
            if "needs_more" in answer:
                raise _too_large(most)
            raise BadRequest(f"the file is damaged or too large: it crashed {form.name}'s reader")
        allowance = min(most, GROWTH * allowance)  # Native code may also end for lack of memory.


def _ask_child(call: Sequence[object], body: bytes) -> tuple[dict[str, Any], pa.Buffer]:
    """The answer is empty if the child has ended without giving a whole one."""
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        child = fork_server.fork([theirs.fileno(), nowhere.fileno(), nowhere.fileno()])
        try:
            theirs.close()
            ours.settimeout(CHILD_SECONDS)
            with suppress(ConnectionError, json.JSONDecodeError), ours.makefile("rb") as reply:
                ours.sendall(pickle.dumps(call))
                ours.sendall(body)
                answer = json.loads(reply.readline())
                plain = reply.read(answer.get("size", 0))
                if len(plain) == answer.get("size", 0):
                    return answer, pa.py_buffer(plain)
        except TimeoutError:
            raise TooLarge(f"reading the file took more than {CHILD_SECONDS} seconds") from None
        finally:
            child.kill()
    return {}, pa.py_buffer(b"")


def _too_large(most: int) -> TooLarge:
    return TooLarge(
        f"reading the file would take more than {size_text(most)} of memory, which follows from "
        "--request-payload-limit. `ortsite score` takes a file of any length"
    )
