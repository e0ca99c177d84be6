"""Takes a body of CSV, Parquet or Arrow, on the routes that take rows."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from inference.api.http.ignored import report_ignored
from inference.api.http.inference_view import InferenceView
from inference.api.http.messages import PAYLOAD_LIMIT, ApiRequest, Reply, json_reply
from inference.api.tasks.model_views import ModelView
from inference.catalogue.catalogue import Catalogue
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.budget import parse_settings
from inference.codecs.table_files import formats
from inference.codecs.table_files.formats import Format
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Choice, Group, Text, refusal
from inference.serving.call import Address, Answer
from inference.tasks.row_inputs import row_inputs, takes_rows

REVISION_HEADER = "X-Model-Revision"
LIKE_CSV = re.compile(rb"[^{[\w]*+\w[^{[\n]*+\n")
CHARSET = re.compile(r'(?i);\s*charset="?([^\s";]+)')
OPTIONS = Group(
    fields={
        "keep": Text("For a table's file: the columns to copy to the reply, with commas between."),
        "column": Text("For a table's file: the column that has the texts."),
        "decimal": Choice("For a table's file: its numbers' decimal mark.", ("point", "comma")),
        "parameters": Text("For a file of texts: the task's parameters, as JSON."),
        "rows_per_run": Text("For a table's file: how many rows the model is given at once."),
    }
)


class TakesTableFiles(InferenceView[Exchange]):
    """A subclass's `decode` calls `decode_table_file` first."""

    table_format: Format | None = None  # as the Content-Type says
    _reply_format: Format | None = None
    _unused: Sequence[str] = ()  # the options for a file that have come with another body

    def address(self, catalogue: Catalogue) -> Address:
        address = super().address(catalogue)
        self.table_format = formats.by_content_type(self.request.META.get("CONTENT_TYPE", ""))
        # A file's size does not say what it will cost, and the loop may not wait for a child.
        return (*address[:3], None) if self.table_format else address

    def decode_table_file(
        self,
        target: Target,
        body: bytes,
        write: Callable[[Target, Sequence[Any]], bytes],
        memory_to_write: Callable[[Sequence[Any]], int],
    ) -> Exchange | None:
        """Returns None for JSON, whatever its Content-Type. `write` is for a reply in JSON."""
        if body[:1] == b"{" and not self.request.META.get("QUERY_STRING"):
            return None
        found = formats.by_start(body)
        if not self.table_format or body[:1] == b"{" or body[:2] == b"[{":
            self._note_other_body(target, body, found)
            return None
        # These import pyarrow, which a server that gets no files does without.
        from inference.codecs.table_files.bodies import read_body
        from inference.tasks.rows import JsonReply, RowsExchange

        meta, query, inputs = self.request.META, self.request.query(), row_inputs(target)
        options = OPTIONS.clean(
            {key: query[key] for key in OPTIONS.fields if key in query}, "query"
        )
        keep = options["keep"].split(",") if "keep" in options else []
        self._reply_format = formats.accepted(meta.get("HTTP_ACCEPT", ""))
        if not self._reply_format and (keep or inputs["takes_texts"]):
            # The route's JSON has no place for either.
            self._reply_format = found or self.table_format
        wanted = Wanted(
            inputs["columns"],
            keep,
            inputs["takes_texts"],
            options.get("column"),
            options.get("decimal"),
            next(iter(CHARSET.findall(meta["CONTENT_TYPE"])), None),
        )
        with blaming("parameters"):
            parameters = parse_settings(options.get("parameters", "{}").encode())
        rows_per_run = _rows_per_run(options.get("rows_per_run"))
        batch, ignored = read_body(body, found or self.table_format, wanted, PAYLOAD_LIMIT)
        reply = self._reply_format or JsonReply(write, memory_to_write)
        exchange = RowsExchange(target, batch, reply, parameters, rows_per_run)
        exchange.ignored = ignored
        return exchange

    def _note_other_body(self, target: Target, body: bytes, found: Format | None) -> None:
        if form := found or (LIKE_CSV.match(body[:4096]) and takes_rows(target) and formats.CSV):
            raise BadRequest(
                f"the body is not valid JSON. If it is {form.name}, send Content-Type: "
                f"{form.media_types[0]}"
            )
        if self.request.META.get("QUERY_STRING"):
            self._unused = [name for name in self.request.query() if name in OPTIONS.fields]

    def reply_to_answer(self, answer: Answer[Exchange]) -> Reply:
        if not self._reply_format:
            reply = Reply(answer.body)
            return report_ignored(reply, self._unused) if self._unused else reply
        reply = Reply(answer.body, self._reply_format.media_type)
        reply.headers.append((REVISION_HEADER, answer.version.revision))
        return reply


class Columns(ModelView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        named = {"model": served.model, "version": served.label, "digest": served.record.digest}
        return json_reply(named | {"revision": served.revision} | row_inputs(served.target))


def _rows_per_run(text: str | None) -> int | None:
    if text is None:
        return None
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise refusal("rows_per_run", "a whole number from 1 up", text)
    return int(text)
