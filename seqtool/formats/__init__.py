"""A writer for each output format."""

from importlib import import_module

import pyarrow as pa

from seqtool.formats.base import Sink, Writer

# Imported when chosen: the text formats need modules that are slow to load.
_WRITERS = {
    "parquet": ("parquet.writer", "ParquetWriter"),
    "arrow": ("arrow", "ArrowFileWriter"),
    "arrow-stream": ("arrow", "ArrowStreamWriter"),
    "jsonl": ("text", "JsonLinesWriter"),
    "tsv": ("text", "TsvWriter"),
    "ctm": ("ctm", "CtmWriter"),
    "npz": ("npz", "NpzWriter"),
    "table": ("terminal", "TableWriter"),
}


def open_writer(format_: str, sink: Sink, schema: pa.Schema, compact: bool = False) -> Writer:
    module, name = _WRITERS[format_]
    options = {"compact": True} if compact else {}
    writer: Writer = getattr(import_module(f"{__name__}.{module}"), name)(sink, schema, **options)
    return writer
