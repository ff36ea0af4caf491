"""Reads CSV and TSV. pyarrow splits them into cells of text, and `cell_types` infers the types."""

import re
from codecs import BOM_UTF8
from collections.abc import Hashable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import DataError, plural
from seqtool.formats.base import InputFile, OpenTable, Remark, SharedEvidence
from seqtool.formats.csv import cell_types, escapes
from seqtool.formats.csv.cell_types import ColumnEvidence
from seqtool.formats.csv.header import SEPARATORS, find_header
from seqtool.formats.csv.quotes import Quotes, is_quoted
from seqtool.formats.text.stream import Block, TextInput, blocks, end_of_lines
from seqtool.formats.text.two_passes import open_parsed
from seqtool.layouts.columns import USUAL_NAMES


class _BlockEvidence(NamedTuple):
    columns: list[ColumnEvidence]
    counted: list[Remark]
    rows: int
    first_number: int | None  # The first value of an unnamed first column, if it counts up by one.


def _is_valid(column: pa.Array) -> Array:
    return buffers.to_numpy(column.is_valid())


def _first_number(column: pa.Array) -> int | None:
    try:
        numbers = buffers.to_numpy(column.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    return int(numbers[0]) if not column.null_count and (np.diff(numbers) == 1).all() else None


class _Parser:
    """The `two_passes.Parser` for CSV and TSV."""

    def __init__(self, text: TextInput, file: InputFile, suffix: str) -> None:
        given = file.options.csv
        self._text, self._is_pipe = text, file.is_pipe
        self._header = header = find_header(text, suffix, not file.is_file, given)
        self._never_null = file.options.never_null_columns
        self.format = "tsv" if header.separator == "\t" else "csv"
        self._has_escapes = given.escapes and self.format == "tsv"
        self._guard_pattern = escapes.GUARDED_WITH_ESCAPES if given.escapes else escapes.GUARDED
        has_quotes = given.quotes
        if has_quotes is None and not self._has_escapes:
            may_be_csv = len(header.names) == 1 and suffix != "tsv"
            has_quotes = header.separator not in "\t|" or is_quoted(text, header, may_be_csv)
        self._quotes = Quotes(header.separator) if has_quotes else None
        if self._quotes:
            self._quotes.refuse_stray(Block(header.text.encode(), header.line))
        # A program that quotes even the header writes "" for a null too.
        self._quotes_all = header.text.startswith(f'"{header.names[0]}"') and not re.search(
            f"[{SEPARATORS}\r\n]", header.names[0]
        )
        texts, has_commas = file.options.text_columns, header.separator == ";"
        self._columns = [
            ColumnEvidence(() if name in texts else cell_types.possible_forms(name, has_commas))
            for name in header.names
        ]
        # Real names may be empty or repeat.
        self._position_names = list(map(str, range(len(header.names))))
        self._counted: list[Remark] = []
        if title := header.title_lines:
            self._counted = [
                Remark("above the header skipped", len(title), f"line {title[0]}", "line")
            ]
        self._rows = 0
        self._first_numbers: set[int | None] = set()
        # For each file, the range of numbers in its first column, or None if they do not count up.
        self._index_ranges: set[range | None] = set()
        # `schema` sets these, after the first pass.
        self._final_columns: list[ColumnEvidence] = []
        self._position_of: dict[str, int] = {}

    def blocks(self) -> Iterator[Block]:
        end_of_rows = self._quotes.end_of_rows if self._quotes else end_of_lines
        return blocks(self._text.chunks(self._header.size), self._header.next_line, end_of_rows)

    def _split(self, block: Block) -> pa.Table:
        separator, uneven = self._header.separator, []

        def on_uneven(row: csv.InvalidRow) -> str:
            if not row.text.strip(separator + " "):
                return "skip"
            uneven.append(row)
            return "error"

        # pyarrow takes a block that starts like a byte order mark to have one.
        before = b"\n" * block.data.startswith(BOM_UTF8)
        try:
            return csv.read_csv(
                pa.BufferReader(before + block.data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block.data) + 2,
                    column_names=self._position_names,
                    skip_rows=len(before),
                ),
                csv.ParseOptions(
                    delimiter=separator,
                    quote_char='"' if self._quotes else False,
                    newlines_in_values=bool(self._quotes),
                    ignore_empty_lines=len(self._columns) > 1,  # Else a remark counts them.
                    invalid_row_handler=on_uneven,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(self._position_names, pa.string()),
                    null_values=["", "\\N"] if self._has_escapes else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            if not uneven:
                raise
            raise self._uneven_row_error(block, uneven[0]) from None

    def _uneven_row_error(self, block: Block, row: csv.InvalidRow) -> DataError:
        line = row.text.encode()
        found = (b"\n" + block.data.replace(b"\r", b"\n") + b"\n").find(
            b"\n%s\n" % line.replace(b"\r", b"\n")
        )
        has_row_name = self._header.text.startswith('"') and row.text.startswith('"')
        if row.actual_columns == row.expected_columns + 1 and (
            (block.first, found) == (self._header.next_line, 0)
            and (has_row_name or self.format == "tsv")
        ):
            remedy = (
                "if R's write.table put row names first, give it row.names=FALSE; else add the "
                "missing name to the header"
            )
        else:
            remedy = "for another header or separator, give `csv_header=` or `csv_separator=`"
            if row.actual_columns > row.expected_columns:
                remedy = f"put a cell that holds {self._header.separator!r} in quotes; {remedy}"
        first = "header" if self._header.text else "row"
        return DataError(
            f"{block.place(max(found, 0))} has {plural(row.actual_columns, 'cell')}, but the "
            f"{first} in line {self._header.line} has {row.expected_columns}",
            remedy,
        )

    def _without_empty_rows(self, table: pa.Table, block: Block) -> tuple[pa.Table, list[Remark]]:
        """Drops all-null rows, which spreadsheets leave between tables. A row with `""` stays."""
        if self._has_escapes or not all(column.null_count for column in table.columns):
            return table, []
        kept = table.filter(reduce(pc.or_, (column.is_valid() for column in table.columns)))
        if not (count := table.num_rows - kept.num_rows):
            return table, []
        empty = re.escape(self._header.separator * (table.num_columns - 1)).encode()
        line = re.search(rb"(?:^|\n|\r(?!\n))(%s)(?![^\r\n])" % empty, block.data)
        return kept, [Remark("skipped as empty", count, block.place(line.start(1) if line else 0))]

    def _cells(self, table: pa.Table) -> list[pa.Array]:
        """The columns as text. An empty cell is null, and `""` is empty text.

        The exception is a `""` that starts an otherwise empty row: it only keeps that row of nulls
        from being skipped.
        """
        columns = table.combine_chunks().to_batches()[0].columns
        if self._header.is_spaced:
            columns = [pc.ascii_ltrim(column, " ") for column in columns]
        if self._header.is_spaced or self._quotes_all:
            return list(map(cell_types.without_empty_text, columns))
        first, *others = columns
        if all(column.null_count for column in others):
            is_used = reduce(np.logical_or, map(_is_valid, others), cell_types.is_filled(first))
            first = cell_types.with_nulls(first, is_used & _is_valid(first))
        return [first, *others]

    def _count_guards(self, columns: list[pa.Array], block: Block) -> list[Remark]:
        if self._has_escapes or b"\\" not in block.data:
            return []
        text = "read without the backslash that guards a formula"
        counts = (len(cell_types.matching(column, self._guard_pattern)) for column in columns)
        named = zip(self._header.names, counts, strict=True)
        return [Remark(text, count, f"column {name!r}", "cell") for name, count in named if count]

    def _refuse_repeated_header(self, block: Block) -> None:
        names, header = self._header.names, self._header.text.rstrip("\r\n").encode()
        # In a file with a single column of words, a cell may well equal the column's name.
        if (len(names) == 1 and names[0] not in ("id", *USUAL_NAMES)) or not (
            header and header in block.data
        ):
            return
        line = rb"(?<![^\r\n])(?:%s)?%s(?![^\r\n])" % (BOM_UTF8, re.escape(header))
        for start in (match.start() for match in re.finditer(line, block.data)):
            if not self._quotes or self._quotes.is_closed(block.data[:start]):
                raise DataError(
                    f"{block.place(start)} repeats the header, as in files that were joined",
                    "delete that line, or give the files one after another",
                )

    def parse(self, block: Block) -> tuple[list[pa.RecordBatch], _BlockEvidence]:
        # Compressed text needs no such check, since decompression fails if it is cut short.
        if self._is_pipe and not self._text.codec and block.data[-1] not in b"\r\n":
            raise DataError(
                "its last line has no line break, so it may be cut short",
                "did the command before this one fail? If it is whole, give it as a file",
            )
        if not block.data.isascii():
            block.decoded()
        if self._quotes:
            self._quotes.refuse_stray(block)
        self._refuse_repeated_header(block)
        table, counted = self._without_empty_rows(self._split(block), block)
        if not table.num_rows:
            return [], _BlockEvidence([], counted, 0, None)
        columns = self._cells(table)
        counted += self._count_guards(columns, block)
        found = list(map(cell_types.examine, columns, self._columns))
        first = None if self._header.names[0] else _first_number(columns[0])
        batch = pa.record_batch(columns, names=self._position_names)
        return [batch], _BlockEvidence(found, counted, len(batch), first)

    def learn(self, evidence: _BlockEvidence) -> None:
        self._counted += evidence.counted
        if evidence.rows:
            self._columns = list(map(ColumnEvidence.merged, self._columns, evidence.columns))
            first = evidence.first_number
            self._first_numbers.add(None if first is None else first - self._rows)
            self._rows += evidence.rows

    def counted(self) -> list[Remark]:
        return self._counted

    def _own_index_ranges(self) -> set[range | None]:
        is_one_count = len(self._first_numbers) == 1
        return {
            range(first, first + self._rows) if is_one_count and first is not None else None
            for first in self._first_numbers
        }

    def _is_row_number(self) -> bool:
        """Whether the first column only numbers the rows. pandas counts from 0, R from 1, and a
        slice of a table from where another file ended."""
        counts = self._index_ranges | self._own_index_ranges()
        starts = {0, 1, *(count.stop for count in counts if count)}
        return all(count and count.start in starts for count in counts)

    def share(self, shared_evidence: SharedEvidence) -> Hashable:
        keys = [name or index for index, name in enumerate(self._header.names)]
        kind = frozenset(keys), self._header.separator == ";"
        known, self._index_ranges = shared_evidence.setdefault(kind, ({}, set()))
        for key, found in zip(keys, self._columns, strict=True):
            known[key] = known.get(key, found).merged(found)
        self._columns = [known[key] for key in keys]
        self._index_ranges |= self._own_index_ranges()
        return kind

    def _decoded(self, texts: pa.Array) -> pa.Array:
        if self._has_escapes:
            return escapes.unescaped(texts)
        return escapes.unguarded(texts, self._guard_pattern)

    def schema(self) -> pa.Schema:
        self._final_columns = self._columns
        if self._header.separator == ";":
            self._final_columns = list(map(cell_types.without_thousands, self._columns))
        names, fields = self._decoded(buffers.from_texts(self._header.names)).to_pylist(), []
        for index, (name, found) in enumerate(zip(names, self._final_columns, strict=True)):
            if not name and (found.is_empty or (index == 0 and self._is_row_number())):
                continue
            if not name and index:
                raise DataError(
                    f"column {index + 1} has no name in line {self._header.line}",
                    "give it one, or if that line is a title, give `csv_header=` the header's line",
                )
            self._position_of[name or "index"] = index
            fields.append(pa.field(name or "index", found.type()))
        return pa.schema(fields)

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        index = self._position_of[name]
        column, found = batch.column(index), self._final_columns[index]
        if found.form != "text":
            return cell_types.converted(column, found, name)
        column = self._decoded(column)
        return column.fill_null("") if name in self._never_null else column

    def typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        return pa.record_batch([self._column(batch, name) for name in schema.names], schema=schema)


def open_delimited(text: TextInput, file: InputFile, suffix: str) -> OpenTable:
    parser = _Parser(text, file, suffix)
    return open_parsed(parser.format, parser, file.options)
