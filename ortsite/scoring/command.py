"""ortsite score NAME[:VERSION] IN OUT"""

import gc
import os
import sys
import time
from argparse import Namespace
from contextlib import closing

from inference.codecs.json.plain import parse_strict_object
from inference.codecs.table_files.formats import Format
from inference.codecs.table_files.selection import Wanted
from inference.codecs.table_files.without_pandas import refuse_pandas
from inference.codecs.table_files.writing import TableWriter
from inference.errors import BadRequest, blaming
from inference.system.resources import tune_allocator
from inference.wording import plural
from ortsite.client.output import progress, report
from ortsite.client.signals import unwind_on_signals
from ortsite.scoring.files import Source, output_format, reading, replacing
from ortsite.scoring.scorer import RunSettings, Scorer
from ortsite.scoring.streaming import score_all

ROW_BY_ROW = (
    "Each row gets a run of its own, which is slow, because the model's graph does not show that "
    "a row's answer is independent of the others. If it is, give --rows-per-run 8192."
)


def run(arguments: Namespace) -> None:
    started = time.perf_counter()
    unwind_on_signals()
    refuse_pandas()
    tune_allocator()
    form = output_format(arguments.output, arguments.input)
    with blaming("--parameters"):
        parameters = parse_strict_object(os.fsencode(arguments.parameters))
    scorer = _scorer(arguments)
    gc.freeze()  # No collection, the last one included, need look at what has been imported.
    pinned, rows_per_run = scorer.pinned, arguments.rows_per_run
    if not (pinned.independent_rows or rows_per_run):
        print(ROW_BY_ROW, file=sys.stderr)
        rows_per_run = 1
    wanted = Wanted(
        pinned.columns,
        None if arguments.keep_all else arguments.keep,
        pinned.takes_texts,
        arguments.column,
        arguments.decimal,
        arguments.encoding,
    )
    with reading(arguments.input, wanted) as source:
        rows, writer = _write(
            arguments, form, source, scorer, RunSettings(parameters, rows_per_run)
        )
    seconds, empty, escaped = (
        time.perf_counter() - started,
        source.reader.empty_rows,
        writer.escaped,
    )
    result = {
        "model": pinned.model,
        "version": pinned.version,
        "digest": pinned.digest,
        "output": str(arguments.output),
        "rows": rows,
        "columns": writer.schema.names,
        "ignored_columns": source.reader.selection.ignored,
        "ignored_parameters": sorted(scorer.ignored),
        "empty_rows": empty,
        "escaped_cells": escaped,
        "retries": scorer.retries,
        "seconds": round(seconds, 3),
    }
    lines = [
        f"Scored {rows:,} {plural('row', rows)} with {pinned.model}/{pinned.version} in "
        f"{seconds:.1f} s, and wrote {arguments.output}"
    ]
    if scorer.ignored:
        lines.append(f"Ignored: {', '.join(sorted(scorer.ignored))}")
    if empty:
        lines.append(f"Left out {empty:,} empty {plural('row', empty)}")
    if escaped:
        lines.append(
            f"Put an apostrophe before {escaped:,} {plural('cell', escaped)} that a spreadsheet "
            "would run as a formula. For the exact text, write Parquet, or give --allow-formulas"
        )
    report(arguments, result, *lines)


def _scorer(arguments: Namespace) -> Scorer:
    """Each kind is imported only if it is used: one needs Django, and the other an HTTP client."""
    if arguments.url:
        from ortsite.client.remote import RemoteClient
        from ortsite.scoring.remote import RemoteScorer

        client = RemoteClient(arguments.url, arguments.api_key)
        return RemoteScorer(client, arguments.name, arguments.retry_seconds)
    from ortsite.scoring.local import LocalScorer

    model, _, version = arguments.name.partition(":")
    return LocalScorer(model, version or None)


def _write(
    arguments: Namespace, form: Format, source: Source, scorer: Scorer, settings: RunSettings
) -> tuple[int, TableWriter]:
    """Only Parquet says how many rows it has. Any other file's progress is in bytes."""
    rows, shown, total = 0, 0, source.reader.total_rows
    with (
        replacing(arguments.output) as file,
        TableWriter(file, form, escapes=not arguments.allow_formulas) as writer,
        closing(score_all(source.reader, scorer, settings)) as tables,
        progress(total or source.size, "Scoring", " rows" if total else "B") as advance,
    ):
        for table in tables:
            writer.write(table)
            rows += table.num_rows
            done = rows if total else source.position()
            advance(done - shown)
            shown = done
        if not rows:
            raise BadRequest("the file has no rows")
    return rows, writer
