"""Writes JSON Lines, or a JSON array."""

from collections.abc import Iterable

import pyarrow as pa

from seqtool.formats.base import Writer
from seqtool.formats.text.values import as_json, objects
from seqtool.formats.text.writer import (
    Lines,
    LineWriter,
    encode_in_parts,
    printable_columns,
)


def _objects(batch: pa.RecordBatch, end: str) -> pa.Buffer:
    members = printable_columns(batch, lambda column, _: as_json(column))
    return objects(batch.schema.names, members, len(batch), end=end).printed().text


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
