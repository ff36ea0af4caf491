"""Writes CSV and TSV."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import printable
from seqtool.formats.base import Remark, Sink
from seqtool.formats.csv import escapes
from seqtool.formats.options import WriteOptions
from seqtool.formats.text import printing
from seqtool.formats.text.printing import Printable
from seqtool.formats.text.values import (
    as_json,
    each,
    is_text,
    joined,
    json_texts,
    scalar_texts,
    scalars,
)
from seqtool.formats.text.writer import Lines, LineWriter, printable_columns

# In many countries a spreadsheet splits CSV at semicolons. seqtool may split it at bars.
_ANY_SEPARATOR_OR_QUOTE = '",;|\t\r\n'


def _filled_cells(column: pa.Array) -> Array | None:
    if pa.types.is_union(column.type):  # Only its members know their nulls.
        return buffers.to_numpy(pc.not_equal(json_texts(column), "null"))
    return buffers.validity(column)


class _DelimitedWriter(LineWriter):
    """Writes a header, then one line per row. Lists are JSON, a null is an empty cell, and empty
    text is `""`. Cells are quoted as Python's `csv` and pandas expect."""

    _separator: str
    _quoted_for: str  # The characters for which a cell is put in quotes.

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._has_escapes = options.csv_escapes and self._separator == "\t"
        guarded: list[Remark] = []
        names = self._guard_formulas(buffers.from_texts(schema.names), "the header", guarded)
        # Quote a name that holds any separator, so that no reader takes it for two names.
        is_named = np.array(list(map(bool, schema.names)))
        cells = self._cells(scalars(names, False), is_named, _ANY_SEPARATOR_OR_QUOTE).texts()
        self._waiting = (self._separator.join(cells.to_pylist()) + "\n").encode()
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
        texts = texts.cast(pa.large_string())
        return pc.if_else(is_formula, joined("\\", texts), texts)

    def _cells(self, content: Printable, valid: Array | None, quoted_for: str) -> Printable:
        return printing.cells(content, valid, None if self._has_escapes else quoted_for)

    def _lines(self, batch: pa.RecordBatch) -> Lines:
        guarded: list[Remark] = []
        masks: list[Array | None] = []

        def cells(column: pa.Array, name: str) -> Printable:
            column = unwrapped(column)
            masks.append(valid := _filled_cells(column))
            if pa.types.is_nested(column.type):
                return self._cells(as_json(column), valid, self._quoted_for)
            if not is_text(column.type):
                return scalars(column, is_json=False)
            texts = self._guard_formulas(scalar_texts(column), f"column {name!r}", guarded)
            return self._cells(scalars(texts, is_json=False), valid, self._quoted_for)

        columns = printable_columns(batch, cells)
        if not self._has_escapes and all(mask is not None for mask in masks):
            # Readers skip a row that is wholly empty.
            first = columns[0].texts(np.logical_or.reduce(np.array(masks))).fill_null('""')
            columns[0] = scalars(first, is_json=False)
        around = ["", *[self._separator] * (len(columns) - 1), "\n"]
        text, _, last_cell = printing.records(around, columns, len(batch)).printed()
        # Other readers accept a last line without its break, so the last cell is held back too.
        return Lines(text, len(self._separator) + last_cell if len(columns) > 1 else 1, guarded)


class TsvWriter(_DelimitedWriter):
    _separator = "\t"
    _quoted_for = "\t\r\n"


class CsvWriter(_DelimitedWriter):
    _separator = ","
    _quoted_for = _ANY_SEPARATOR_OR_QUOTE
