"""Reads a request's Parquet or Arrow, in a process that has a limit on its memory.

A file says itself how far it inflates, and may lie. It is read by native code, which a damaged
one may crash. The worker gets only plain Arrow that has been checked and weighed.
"""

import json
import os
import pickle
import resource
import socket
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa

from inference.codecs.table_files.arrow_reader import ArrowReader
from inference.codecs.table_files.formats import ARROW_STREAM, BY_MEDIA_TYPE
from inference.codecs.table_files.selection import Wanted
from inference.codecs.table_files.without_pandas import refuse_pandas
from inference.errors import BadRequest, ServerError, TooLarge
from inference.wording import LONGEST_LIST, quote, size_text

SLIGHT = 4096  # bytes
LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)  # A map is a list too.


def main() -> None:
    """Answers with a line of JSON, and then with as many bytes of Arrow as that says.

    A size of 0 means that the body is such Arrow already.
    """
    refuse_pandas()
    channel = socket.socket(fileno=os.dup(0))
    with channel.makefile("rb") as request:
        media_type, wanted, size, limit, allowance = pickle.load(request)
        body = np.empty(size, np.uint8)  # NumPy asks for huge pages, which are quicker to get.
        request.readinto(body.data)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would store the caller's values.
    with suppress(AttributeError, ValueError):  # Only Linux has such a limit.
        most = psutil.Process().memory_info().data + allowance
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    batches: list[pa.RecordBatch] = []
    try:
        answer = _read(pa.py_buffer(body), media_type, wanted, limit, batches)
    except MemoryError:
        batches.clear()
        answer = {"needs_more": True}
    except ServerError as error:
        answer = {"kind": type(error).__name__, "refusal": [error.message, error.without_values]}
    with channel.makefile("wb") as reply:
        reply.write(json.dumps(answer).encode() + b"\n")
        if answer.get("size"):
            _write(reply, batches)


def _read(
    body: pa.Buffer, media_type: str, wanted: Wanted, limit: int, batches: list[pa.RecordBatch]
) -> dict[str, object]:
    form = BY_MEDIA_TYPE[media_type]
    reader = ArrowReader(pa.BufferReader(body), form, wanted)
    too_large = TooLarge(
        f"the file inflates past the limit of {size_text(limit)} (--request-payload-limit). "
        "`ortsite score` takes a file of any length"
    )
    if (reader.total_rows or 0) * len(reader.selection.used) > limit:
        raise too_large
    weight = 0
    for records in reader.records():
        weight += sum(map(_weigh, records.columns, records.schema.names, strict=True))
        if weight > limit:
            raise too_large
        batches.append(records)
    if len(batches) > 1:  # Each batch costs the worker some Python, and may have only one row.
        batches[:] = pa.Table.from_batches(batches).combine_chunks().to_batches()
    counter = pa.MockOutputStream()
    _write(counter, batches)
    # Such a body needs no copy, as reading it again will take nothing but what it took here.
    is_plain = (
        form is ARROW_STREAM
        and pa.default_memory_pool().max_memory() < SLIGHT
        and abs(len(body) - counter.size()) < SLIGHT
    )
    ignored = reader.selection.ignored[: 20 * LONGEST_LIST]
    return {"size": 0 if is_plain else counter.size(), "ignored": ignored}


def _write(sink: object, batches: list[pa.RecordBatch]) -> None:
    options = pa.ipc.IpcWriteOptions(use_threads=False)
    with pa.ipc.new_stream(sink, batches[0].schema, options=options) as writer:
        for records in batches:
            writer.write_batch(records)


def _weigh(cells: pa.Array, name: str) -> int:
    """Returns its bytes, with one at least for each value. Only types that hide none are taken."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return _weigh(cells.storage, name)
    if isinstance(kind, LISTS):
        return 4 * len(cells) + _weigh(cells.values, name)
    if pa.types.is_struct(kind):
        return len(cells) + sum(_weigh(cells.field(at), name) for at in range(kind.num_fields))
    if kind.num_fields or pa.types.is_dictionary(kind) or "view" in str(kind):
        raise BadRequest(f"column {quote(name)}: the type {quote(str(kind))} cannot be read")
    return max(len(cells), int(cells.nbytes))
