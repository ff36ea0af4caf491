"""Writes CSV and TSV."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow.json_text import TEXT, each, is_text, joined, json_texts, scalar_texts
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import printable
from seqtool.formats.base import Remark, Sink
from seqtool.formats.csv import escapes
from seqtool.formats.options import WriteOptions
from seqtool.formats.text.writer import Lines, LineWriter, column_texts, concatenated


class _DelimitedWriter(LineWriter):
    """Writes a header, then one line per row. Lists are JSON, a null is an empty cell, and empty
    text is `""`. Cells are quoted as Python's `csv` and pandas expect."""

    _separator: str
    _needs_quotes: str  # A pattern that matches the cells to quote.

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._has_escapes = options.csv_escapes and self._separator == "\t"
        guarded: list[Remark] = []
        names = self._guard_formulas(pa.array(schema.names, TEXT), "the header", guarded)
        # Quote a name that holds any separator, so that no reader takes it for two names.
        names = self._quoted(names, r'["\t,;|\r\n]')
        self._waiting = (self._separator.join(names.to_pylist()) + "\n").encode()
        self._count(guarded)

    def _guard_formulas(self, texts: pa.Array, place: str, guarded: list[Remark]) -> pa.Array:
        if self._has_escapes:
            texts = escapes.escaped(texts)
        if self.sink.is_terminal:
            texts = each(texts, printable)
        pattern = f"^{escapes.FORMULA}" if self._has_escapes else escapes.NEEDS_GUARD
        is_formula = pc.match_substring_regex(texts, pattern)
        if not (count := is_formula.true_count):
            return texts
        text = "written after a backslash, so that no spreadsheet runs a formula"
        guarded.append(Remark(text, count, place, "cell"))
        return pc.if_else(is_formula, joined("\\", texts), texts)

    def _quoted(self, cells: pa.Array, pattern: str) -> pa.Array:
        if self._has_escapes or not (needs := pc.match_substring_regex(cells, pattern)).true_count:
            return cells
        return pc.if_else(needs, joined('"', pc.replace_substring(cells, '"', '""'), '"'), cells)

    def _lines(self, batch: pa.RecordBatch) -> Lines:
        guarded: list[Remark] = []

        def cells(column: pa.Array, name: str) -> pa.Array:
            column = unwrapped(column)
            if pa.types.is_nested(column.type):
                texts = json_texts(column)
                texts = pc.if_else(pc.equal(texts, "null"), None, texts)
            elif is_text(column.type):
                texts = self._guard_formulas(scalar_texts(column), f"column {name!r}", guarded)
            else:
                return scalar_texts(column)
            return self._quoted(texts, self._needs_quotes)

        columns = list(column_texts(batch, cells))
        if not self._has_escapes and all(column.null_count for column in columns):
            # Readers skip a row that is wholly empty.
            is_empty = reduce(pc.and_, (column.is_null() for column in columns))
            columns[0] = pc.if_else(is_empty, pa.scalar('""', TEXT), columns[0])
        columns = [column.fill_null("") for column in columns]
        parts = [part for column in columns for part in (column, self._separator)]
        # Other readers accept a last line without its break, so the last cell is held back too.
        last_cell = columns[-1][-1].as_buffer().size + 1 if len(columns) > 1 else 0
        return Lines(concatenated(joined(*parts[:-1], "\n")), last_cell + 1, guarded)


class TsvWriter(_DelimitedWriter):
    _separator = "\t"
    _needs_quotes = r'^ *$|^"|[\t\r\n]'


class CsvWriter(_DelimitedWriter):
    _separator = ","
    # In many countries a spreadsheet splits CSV at semicolons. seqtool may split it at bars.
    _needs_quotes = r'^ *$|[",;|\t\r\n]'
