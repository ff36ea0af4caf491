"""Writes JSON Lines, or a JSON array."""

from collections.abc import Iterable

import pyarrow as pa

from seqtool.arrow.json_text import json_texts, objects
from seqtool.formats.base import Writer
from seqtool.formats.text.writer import (
    Lines,
    LineWriter,
    column_texts,
    concatenated,
    encode_in_parts,
)


def _objects(batch: pa.RecordBatch, end: str) -> pa.Buffer:
    members = column_texts(batch, lambda column, _: json_texts(column))
    return concatenated(objects(batch.schema.names, list(members), end))


class JsonLinesWriter(LineWriter):
    def _lines(self, batch: pa.RecordBatch) -> Lines:
        return Lines(_objects(batch, "\n"), len(b"}\n"))


class JsonArrayWriter(Writer):
    _before = b"[\n"

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        return encode_in_parts(table, lambda batch: Lines(_objects(batch, ",\n"), len(b",\n")))

    def write(self, encoded: Iterable[Lines]) -> None:
        for text, ending, _ in encoded:
            self.sink.write(self._before)
            self.sink.write(text[: len(text) - ending])
            self._before = b",\n"

    def finish(self) -> None:
        self.sink.write(b"\n]\n" if self._before == b",\n" else b"[]\n")
