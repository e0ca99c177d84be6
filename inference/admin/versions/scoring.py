"""Scores a file that is dropped on a version's page, and gives it back with the outputs added."""

import codecs
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from inference.admin.base import actor, sentence
from inference.admin.versions.playground import ReadRequest
from inference.api.http.messages import BINARY
from inference.codecs.exchange import Target
from inference.codecs.table_files import formats
from inference.codecs.table_files.formats import Format
from inference.codecs.table_files.selection import Wanted
from inference.lifecycle.startup import current_worker
from inference.monitoring.access_log import request_id
from inference.serving.call import Failure
from inference.tasks.row_inputs import row_inputs
from inference.wording import plural
from models_app.models import Version

if TYPE_CHECKING:
    from inference.tasks.rows import RowsExchange


@dataclass(frozen=True)
class DroppedFile(ReadRequest):
    form: Format
    options: dict[str, str]

    def decode(self, target: Target) -> RowsExchange:
        # These import pyarrow, which a server that gets no files does without.
        from inference.codecs.table_files.bodies import read_body
        from inference.tasks.rows import RowsExchange

        inputs = row_inputs(target)
        given = (self.options.get(name) or None for name in ("column", "decimal", "encoding"))
        wanted = Wanted(inputs["columns"], None, inputs["takes_texts"], *given)
        batch, ignored = read_body(self.body, self.form, wanted, settings.REQUEST_PAYLOAD_LIMIT)
        rows_per_run = None if inputs["independent_rows"] else 1  # as `ortsite score` does
        exchange = RowsExchange(target, batch, self.form, {}, rows_per_run)
        exchange.ignored = ignored
        return exchange


def score(request: HttpRequest, version: Version) -> HttpResponse:
    """Replies with the file, and a sentence about it in a header. An error is plain text."""
    body, path = request.read(), PurePath(request.GET.get("name", ""))
    is_tsv = path.suffix.lower() in formats.TSV.suffixes
    form = formats.by_start(body) or (formats.TSV if is_tsv else formats.CSV)
    sent = DroppedFile(actor(request), version, body, form, request.GET.dict())
    plane = current_worker().plane
    answer = plane.answer(plane.open(sent, request_id()), sent)
    if isinstance(answer, Failure):
        text = "text/plain; charset=utf-8"
        return HttpResponse(sentence(answer.error), text, answer.error.status)
    exchange = answer.exchange
    rows, escaped = len(exchange.batch), exchange.escaped
    summary = [f"Scored {rows:,} {plural('row', rows)}."]
    summary += [f"Left out {each}." for each in exchange.ignored]
    if escaped:
        cells = f"{escaped:,} {plural('cell', escaped)}"
        summary.append(f"Put an apostrophe before {cells} that a spreadsheet would run.")
    headers = {"X-Summary": " ".join(summary), "X-Suffix": form.suffixes[0]}
    # Without the mark, Excel would take the file for one in the system's own encoding.
    mark = codecs.BOM_UTF8 if form.delimiter and not answer.body.isascii() else b""
    return HttpResponse(mark + answer.body, BINARY, headers=headers)
