"""Tables as the bytes of files."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

PARQUET, ARROW = "application/vnd.apache.parquet", "application/vnd.apache.arrow.stream"


def parquet(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue()


def arrow(columns, opening=pa.ipc.new_stream, **options):
    table, sink = pa.table(columns), io.BytesIO()
    with opening(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()
