"""Writes JSON Lines, a JSON array, TSV and CSV."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow import sizing
from seqtool.arrow.categories import categories_in
from seqtool.arrow.json_text import TEXT, each, is_text, joined, json_texts, objects, scalar_texts
from seqtool.arrow.nest import Level
from seqtool.arrow.plain import plain
from seqtool.arrow.sizing import slices
from seqtool.errors import DataError, printable
from seqtool.formats.base import Options, Sink, Writer, as_text_of
from seqtool.formats.metadata import coded_kind
from seqtool.formats.text import escapes


class Lines(NamedTuple):
    text: pa.Buffer
    ending: int  # Without that many of its last bytes, a reader can tell that it is cut short.


def _concatenated(lines: pa.Array) -> pa.Buffer:
    whole = Level.fixed(1, len(lines))._replace(size=None, large=True).wrap(lines)
    return pc.binary_join(whole, pa.scalar("", lines.type))[0].as_buffer()


def _texts(batch: pa.RecordBatch, spell: Callable[[pa.Array, str], pa.Array]) -> Iterator[pa.Array]:
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if kind := coded_kind(field):
            raise DataError(
                f"column {field.name!r} is of type {kind}, for which seqtool has no text",
                "cast it to text in the program that wrote it, or leave it out with `drop=`",
            )
        with as_text_of(field.name):
            yield spell(column, field.name)


def _spelt_out_bytes(batch: pa.RecordBatch) -> int:
    """About what the rows' categories take once they are no longer codes."""
    found = (part.dictionary for part in categories_in(*batch.columns))
    return sum(len(batch) * each.get_total_buffer_size() // max(1, len(each)) for each in found)


def _encoded(table: pa.Table, lines: Callable[[pa.RecordBatch], Lines]) -> Iterable[Lines]:
    """Text takes ten times the memory of its numbers while it is put together."""
    parts: list[pa.RecordBatch] = []
    spelt_out = 0
    for batch in table.to_batches():
        size = _spelt_out_bytes(batch)
        spelt_out += size
        step = max(1, len(batch) // (1 + size // sizing.BATCH_BYTES))
        for start in range(0, len(batch), step):
            parts += slices(batch.slice(start, step), sizing.BATCH_BYTES / 8)
    texts = map(lines, filter(len, parts))
    # Long categories may make gigabytes of a small batch; those are spelt as they are written.
    return texts if spelt_out > 4 * sizing.BATCH_BYTES else list(texts)


class _TextWriter(Writer):
    """A line's last bytes wait for the next line or a good end. A failed run thus ends inside a
    line, and a reader of the pipe cannot take it for a shorter result."""

    _waiting = b""

    def _spelt(self, batch: pa.RecordBatch) -> Lines:
        raise NotImplementedError

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        return _encoded(table, self._spelt)

    def write(self, encoded: Iterable[Lines]) -> None:
        for text, ending in encoded:
            end = len(text) - (0 if self.sink.is_terminal else ending)
            self.sink.write(self._waiting)
            self.sink.write(text[:end])
            self._waiting = text[end:].to_pybytes()

    def finish(self) -> None:
        self.sink.write(self._waiting)


def _objects(batch: pa.RecordBatch, end: str) -> pa.Buffer:
    members = _texts(batch, lambda column, _: json_texts(column))
    return _concatenated(objects(batch.schema.names, list(members), end))


class JsonLinesWriter(_TextWriter):
    def _spelt(self, batch: pa.RecordBatch) -> Lines:
        return Lines(_objects(batch, "\n"), len(b"}\n"))


class JsonArrayWriter(Writer):
    _before = b"[\n"

    def encode(self, table: pa.Table) -> Iterable[Lines]:
        return _encoded(table, lambda batch: Lines(_objects(batch, ",\n"), len(b",\n")))

    def write(self, encoded: Iterable[Lines]) -> None:
        for text, ending in encoded:
            self.sink.write(self._before)
            self.sink.write(text[: len(text) - ending])
            self._before = b",\n"

    def finish(self) -> None:
        self.sink.write(b"\n]\n" if self._before == b",\n" else b"[]\n")


def _respelt(cells: pa.Array, pattern: str, spell: Callable[[str], str]) -> pa.Array:
    """Python sees only the few cells that match."""
    matches = pc.match_substring_regex(cells, pattern)
    if not matches.true_count:
        return cells
    return pc.replace_with_mask(cells, matches, each(cells.filter(matches), spell))


class _DelimitedWriter(_TextWriter):
    """A header, then one line a row. Lists are JSON, and a null is an empty cell."""

    _delimiter: str

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        names = self._quoted(self._escaped(pa.array(schema.names, TEXT), ""))
        self._waiting = (self._delimiter.join(names.to_pylist()) + "\n").encode()

    def _escaped(self, texts: pa.Array, name: str) -> pa.Array:
        raise NotImplementedError

    def _quoted(self, cells: pa.Array) -> pa.Array:
        return cells

    def _cells(self, column: pa.Array, name: str) -> pa.Array:
        column = plain(column)
        if pa.types.is_nested(column.type):
            texts = json_texts(column)
            cells = pc.if_else(pc.equal(texts, "null"), None, texts)
        else:
            cells = scalar_texts(column)
        cells = cells.fill_null("")
        if is_text(column.type):
            return self._quoted(self._escaped(cells, name))
        return self._quoted(cells) if pa.types.is_nested(column.type) else cells

    def _columns(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return list(_texts(batch, self._cells))

    def _spelt(self, batch: pa.RecordBatch) -> Lines:
        columns = self._columns(batch)
        parts = [part for cells in columns for part in (cells, self._delimiter)]
        # A line that lacks only its break is whole, so the last cell waits too.
        last_cell = columns[-1][-1].as_buffer().size + 1 if len(columns) > 1 else 0
        return Lines(_concatenated(joined(*parts[:-1], "\n")), last_cell + 1)


class TsvWriter(_DelimitedWriter):
    _delimiter = "\t"

    def _escaped(self, texts: pa.Array, name: str) -> pa.Array:
        return _respelt(texts, escapes.MAY_BE_ESCAPED, partial(escapes.escaped, column=name))


class CsvWriter(_DelimitedWriter):
    _delimiter = ","

    def _escaped(self, texts: pa.Array, name: str) -> pa.Array:
        if self.sink.is_terminal:
            texts = each(texts, printable)
        return _respelt(texts, escapes.FORMULA, escapes.guarded)

    def _quoted(self, cells: pa.Array) -> pa.Array:
        is_needed = pc.match_substring_regex(cells, escapes.NEEDS_QUOTES)
        if not is_needed.true_count:
            return cells
        return pc.if_else(
            is_needed, joined('"', pc.replace_substring(cells, '"', '""'), '"'), cells
        )

    def _columns(self, batch: pa.RecordBatch) -> list[pa.Array]:
        first, *others = columns = super()._columns(batch)
        # Readers skip a row that is wholly empty.
        is_empty = reduce(pc.and_, (pc.equal(cells, "") for cells in columns))
        return [pc.if_else(is_empty, '""', first), *others]
