"""JSON Lines and TSV."""

import re
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow import sizing
from seqtool.arrow.categories import categories_in
from seqtool.arrow.json_text import each, is_text, joined, json_texts, objects, scalar_texts
from seqtool.arrow.nest import Level
from seqtool.arrow.plain import plain
from seqtool.arrow.sizing import slices
from seqtool.errors import DataError, printable
from seqtool.formats.base import Options, Sink, Writer, as_text_of
from seqtool.formats.metadata import coded_kind

# A spreadsheet would run the first two as a formula, and a CSV reader takes a leading quote as the
# start of a field that spans lines.
_ACTED_ON = re.compile(r'=|[-+@].*[(|!]|"')


def _concatenated(lines: pa.Array) -> pa.Buffer:
    whole = Level.fixed(1, len(lines))._replace(size=None, large=True).wrap(lines)
    return pc.binary_join(whole, pa.scalar("", lines.type))[0].as_buffer()


def _texts(batch: pa.RecordBatch, spell: Callable[[pa.Array], pa.Array]) -> Iterator[pa.Array]:
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if kind := coded_kind(field):
            raise DataError(
                f"column {field.name!r} is of type {kind}, for which seqtool has no text",
                "cast it to text in the program that wrote it, or leave it out with `drop=`",
            )
        with as_text_of(field.name):
            yield spell(column)


def _spelt_out_bytes(batch: pa.RecordBatch) -> int:
    """About what the rows' categories take once they are no longer codes."""
    found = (part.dictionary for part in categories_in(*batch.columns))
    return sum(len(batch) * each.get_total_buffer_size() // max(1, len(each)) for each in found)


def _encoded(table: pa.Table, lines: Callable[[pa.RecordBatch], pa.Array]) -> Iterable[pa.Buffer]:
    """Text takes ten times the memory of its numbers while it is put together."""
    parts: list[pa.RecordBatch] = []
    spelt_out = 0
    for batch in table.to_batches():
        size = _spelt_out_bytes(batch)
        spelt_out += size
        step = max(1, len(batch) // (1 + size // sizing.BATCH_BYTES))
        for start in range(0, len(batch), step):
            parts += slices(batch.slice(start, step), sizing.BATCH_BYTES / 8)
    texts = (_concatenated(lines(part)) for part in parts)
    # Long categories may make gigabytes of a small batch; those are spelt as they are written.
    return texts if spelt_out > 4 * sizing.BATCH_BYTES else list(texts)


def _json_lines(batch: pa.RecordBatch) -> pa.Array:
    return objects(batch.schema.names, list(_texts(batch, json_texts)), "\n")


class JsonLinesWriter(Writer):
    """A line's last bytes wait for the next line or a good end. A failed run thus ends inside a
    line, and a reader of the pipe cannot take it for a shorter result."""

    _ending = b""

    def encode(self, table: pa.Table) -> Iterable[pa.Buffer]:
        return _encoded(table, _json_lines)

    def write(self, encoded: Iterable[pa.Buffer]) -> None:
        for lines in filter(len, encoded):
            held = 0 if self.sink.is_terminal else len(b"}\n")
            self.sink.write(self._ending)
            self.sink.write(lines[: len(lines) - held])
            self._ending = lines[len(lines) - held :].to_pybytes()

    def finish(self) -> None:
        self.sink.write(self._ending)


def _escaped(text: str) -> str:
    escaped = printable(text.replace("\\", "\\\\"))
    return "\\" + escaped if _ACTED_ON.match(text) else escaped


def _cells(column: pa.Array) -> pa.Array:
    column = plain(column)
    if pa.types.is_nested(column.type):
        texts = json_texts(column)
        cells = pc.if_else(pc.equal(texts, "null"), None, texts)
    else:
        cells = scalar_texts(column)
    return (each(cells, _escaped) if is_text(column.type) else cells).fill_null("")


def _tsv_lines(batch: pa.RecordBatch) -> pa.Array:
    parts = [part for cells in _texts(batch, _cells) for part in (cells, "\t")]
    return joined(*parts[:-1], "\n")


class TsvWriter(Writer):
    """A header, then one line a row. Lists are JSON, and a null is an empty cell."""

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        sink.write(("\t".join(map(_escaped, schema.names)) + "\n").encode())

    def encode(self, table: pa.Table) -> Iterable[pa.Buffer]:
        return _encoded(table, _tsv_lines)

    def write(self, encoded: Iterable[pa.Buffer]) -> None:
        for lines in encoded:
            self.sink.write(lines)
