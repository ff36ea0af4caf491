"""Writes JSON Lines, a JSON array, TSV and CSV."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from select import PIPE_BUF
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
from seqtool.formats.base import Counted, CsvOptions, Options, Sink, Writer, as_text_of
from seqtool.formats.metadata import coded_kind
from seqtool.formats.text import escapes


class Lines(NamedTuple):
    text: pa.Buffer
    ending: int  # Without that many of its last bytes, a reader can tell that it is cut short.
    guarded: Sequence[Counted] = ()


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
        for text, ending, guarded in encoded:
            end = len(text) - (0 if self.sink.is_terminal else ending)
            if self.sink.is_pipe:
                self._write_in_pieces(self._waiting + text[:end])
            else:
                self.sink.write(self._waiting)
                self.sink.write(text[:end])
            self._waiting = text[end:].to_pybytes()
            self._count(guarded)

    def _write_in_pieces(self, text: bytes) -> None:
        """A pipe takes so few bytes whole or not at all, and none of these pieces ends a row. A
        longer write could be cut at the end of one, when the process is killed."""
        start = 0
        while start < len(text):
            piece = text[start : start + PIPE_BUF]
            if start + PIPE_BUF < len(text):
                piece = piece.rstrip(b"}\r\n") or piece
            start += self.sink.write(piece)

    def _count(self, guarded: Sequence[Counted]) -> None:
        if found := [*self.counted, *guarded]:
            self.counted = [found[0]._replace(total=sum(each.total for each in found))]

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
        for text, ending, _ in encoded:
            self.sink.write(self._before)
            self.sink.write(text[: len(text) - ending])
            self._before = b",\n"

    def finish(self) -> None:
        self.sink.write(b"\n]\n" if self._before == b",\n" else b"[]\n")


class _DelimitedWriter(_TextWriter):
    """A header, then one line a row. Lists are JSON, a null is an empty cell, and empty text is
    `""`. Quotes are as Python's `csv` and pandas read them."""

    _separator: str
    _needs_quotes: str  # A pattern.

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        self._has_escapes = options.get("csv", CsvOptions()).escapes and self._separator == "\t"
        guarded: list[Counted] = []
        names = self._guarded(pa.array(schema.names, TEXT), "the header", guarded)
        # A name must not pass for two, whichever separator a reader tries.
        names = self._quoted(names, r'["\t,;|\r\n]')
        self._waiting = (self._separator.join(names.to_pylist()) + "\n").encode()
        self._count(guarded)

    def _guarded(self, texts: pa.Array, place: str, guarded: list[Counted]) -> pa.Array:
        if self._has_escapes:
            texts = escapes.escaped(texts)
        if self.sink.is_terminal:
            texts = each(texts, printable)
        pattern = f"^{escapes.FORMULA}" if self._has_escapes else escapes.NEEDS_GUARD
        is_formula = pc.match_substring_regex(texts, pattern)
        if not (count := is_formula.true_count):
            return texts
        text = "written after a backslash, so that no spreadsheet runs a formula"
        guarded.append(Counted(text, count, place, "cell"))
        return pc.if_else(is_formula, joined("\\", texts), texts)

    def _quoted(self, cells: pa.Array, pattern: str) -> pa.Array:
        if self._has_escapes or not (needs := pc.match_substring_regex(cells, pattern)).true_count:
            return cells
        return pc.if_else(needs, joined('"', pc.replace_substring(cells, '"', '""'), '"'), cells)

    def _spelt(self, batch: pa.RecordBatch) -> Lines:
        guarded: list[Counted] = []

        def cells(column: pa.Array, name: str) -> pa.Array:
            column = plain(column)
            if pa.types.is_nested(column.type):
                texts = json_texts(column)
                texts = pc.if_else(pc.equal(texts, "null"), None, texts)
            elif is_text(column.type):
                texts = self._guarded(scalar_texts(column), f"column {name!r}", guarded)
            else:
                return scalar_texts(column)
            return self._quoted(texts, self._needs_quotes)

        columns = list(_texts(batch, cells))
        if not self._has_escapes and all(column.null_count for column in columns):
            # Readers skip a row that is wholly empty.
            is_empty = reduce(pc.and_, (column.is_null() for column in columns))
            columns[0] = pc.if_else(is_empty, pa.scalar('""', TEXT), columns[0])
        columns = [column.fill_null("") for column in columns]
        parts = [part for column in columns for part in (column, self._separator)]
        # Other readers take a line that lacks only its break for whole, so the last cell waits too.
        last_cell = columns[-1][-1].as_buffer().size + 1 if len(columns) > 1 else 0
        return Lines(_concatenated(joined(*parts[:-1], "\n")), last_cell + 1, guarded)


class TsvWriter(_DelimitedWriter):
    _separator = "\t"
    _needs_quotes = r'^ *$|^"|[\t\r\n]'


class CsvWriter(_DelimitedWriter):
    _separator = ","
    # In many countries a spreadsheet splits CSV at semicolons. seqtool may split it at bars.
    _needs_quotes = r'^ *$|[",;|\t\r\n]'
