"""JSON Lines and TSV."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.errors import printable
from seqtool.tables.json_text import each, is_text, joined, json_texts, objects, scalar_texts
from seqtool.tables.nest import Level
from seqtool.tables.plain import plain
from seqtool.tables.readers.base import BATCH_BYTES, slices
from seqtool.tables.writers.base import Sink, Writer

# A spreadsheet would run the first two as a formula, and a CSV reader takes a leading quote as the
# start of a field that spans lines.
_ACTED_ON = re.compile(r'=|[-+@].*[(|!]|"')


def _concatenated(lines: pa.Array) -> pa.Buffer:
    whole = Level.fixed(1, len(lines))._replace(size=None, large=True).wrap(lines)
    return pc.binary_join(whole, pa.scalar("", lines.type))[0].as_buffer()


def _small_batches(table: pa.Table) -> list[pa.RecordBatch]:
    """Text takes ten times the memory of its numbers while it is put together."""
    return [part for batch in table.to_batches() for part in slices(batch, BATCH_BYTES / 8)]


class JsonLinesWriter(Writer):
    """A line's last bytes wait for the next line or a good end. A failed run thus ends inside a
    line, and a reader of the pipe cannot take it for a shorter result."""

    _ending = b""

    def encode(self, table: pa.Table) -> list[pa.Buffer]:
        batches = _small_batches(table)
        return [_concatenated(objects(self.schema.names, b.columns, "\n")) for b in batches]

    def write(self, encoded: list[pa.Buffer]) -> None:
        for lines in filter(len, encoded):
            held = 0 if self.sink.is_terminal else len(b"}\n")
            self.sink.write(self._ending)
            self.sink.write(lines[: len(lines) - held])
            self._ending = lines[len(lines) - held :].to_pybytes()

    def finish(self) -> None:
        self.sink.write(self._ending)


def _escaped(text: str) -> str:
    return "\\" * bool(_ACTED_ON.match(text)) + printable(text.replace("\\", "\\\\"))


def _cells(column: pa.Array) -> pa.Array:
    column = plain(column)
    if pa.types.is_nested(column.type):
        cells = pc.if_else(column.is_valid(), json_texts(column), None)
    else:
        cells = scalar_texts(column)
    return (each(cells, _escaped) if is_text(column.type) else cells).fill_null("")


class TsvWriter(Writer):
    """A header, then one line a row. Lists are JSON, and a null is an empty cell."""

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        sink.write(("\t".join(map(_escaped, schema.names)) + "\n").encode())

    def encode(self, table: pa.Table) -> list[pa.Buffer]:
        encoded = []
        for batch in _small_batches(table):
            parts = [part for column in batch.columns for part in (_cells(column), "\t")]
            encoded.append(_concatenated(joined(*parts[:-1], "\n")))
        return encoded

    def write(self, encoded: list[pa.Buffer]) -> None:
        for lines in encoded:
            self.sink.write(lines)
