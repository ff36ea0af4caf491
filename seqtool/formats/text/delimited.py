"""CSV and TSV. pyarrow splits them into cells of text, and `cells` finds their types."""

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
from seqtool.formats.base import InputFile, Learnt, OpenTable
from seqtool.formats.text import cells, escapes
from seqtool.formats.text.cells import Findings
from seqtool.formats.text.header import Header, find_header
from seqtool.formats.text.json_values import text_array
from seqtool.formats.text.passes import open_parsed
from seqtool.formats.text.quotes import Quotes, is_quoted
from seqtool.formats.text.stream import Block, Text, blocks, end_of_lines
from seqtool.layouts.columns import USUAL_NAMES

_PIPE_FAILED = "did the command before this one fail?"


class _Finding(NamedTuple):
    columns: list[Findings]
    foreign: set[int]  # The columns with a cell that seqtool would have written otherwise.
    rows: int
    first_number: int | None  # If the first column has no name, and counts up from that.


def _with_nulls(column: pa.Array, valid: Array | None) -> pa.Array:
    parts = [buffers.bitmap(valid), *column.buffers()[1:]]
    return pa.Array.from_buffers(column.type, len(column), parts)


def _is_filled(column: pa.Array) -> Array:
    filled: Array = np.diff(buffers.view(column.buffers()[1], "i4", 0, len(column) + 1)) > 0
    return filled


def _first_number(column: pa.Array) -> int | None:
    try:
        numbers = buffers.to_numpy(column.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    return int(numbers[0]) if not column.null_count and (np.diff(numbers) == 1).all() else None


class _Parser:
    def __init__(self, text: Text, header: Header, file: InputFile) -> None:
        self._text, self._header, self._is_pipe = text, header, not file.is_file
        self._is_replaced = file.options.get("in_place", False)
        self._text_columns = file.options.get("text_columns", ())
        self.format = "tsv" if header.delimiter == "\t" else "csv"
        has_quotes = header.delimiter not in "\t|" or is_quoted(text, header)
        self._quotes = Quotes(header.delimiter) if has_quotes else None
        if self._quotes:
            self._quotes.refuse_stray(Block(header.text.encode(), header.line))
        self._is_spaced = header.text.count(f"{header.delimiter} ") == len(header.names) - 1 > 0
        self._escape, self._unescape, self._may_be_escaped = (
            (escapes.escaped, escapes.unescaped, escapes.MAY_BE_ESCAPED)
            if self.format == "tsv"
            else (escapes.guarded, escapes.unguarded, escapes.FORMULA)
        )
        has_commas = header.delimiter == ";"
        self._columns = [
            Findings(() if name in self._text_columns else cells.possible_forms(name, has_commas))
            for name in header.names
        ]
        self._numbers = list(map(str, range(len(header.names))))  # Names may be empty or repeated.
        self._foreign: set[int] = set()
        self._rows = 0
        self._first_numbers: set[int | None] = set()
        # Of each file, the numbers in its first column, or None if they do not count up.
        self._counts: set[range | None] = set()
        # These are known once all rows are.
        self._final: list[Findings] = []
        self._places: dict[str, int] = {}
        self._undoes_escapes = False
        if self._is_replaced and (habit := self._foreign_habit()):
            raise _not_in_place(habit)

    def _foreign_habit(self) -> str:
        """What the file has that seqtool does not write."""
        header = self._header
        if self.format == "tsv":
            has_more_quotes = bool(self._quotes)
        else:
            has_more_quotes = '"' in header.text and not re.search(
                escapes.NEEDS_QUOTES, "".join(header.names)
            )
        habits = {
            "title or sep= line": header.has_title,
            f"{header.delimiter!r} between cells": header.delimiter not in ",\t",
            "byte order mark": self._text.has_byte_order_mark,
            "CRLF line ends": "\r" in header.text,
            "quotes": has_more_quotes,
            "column without a name": not all(header.names),
            "spaces around names": any(
                cell != cell.strip() for cell in header.text.rstrip("\r\n").split(header.delimiter)
            ),
        }
        return next((habit for habit, has in habits.items() if has), "")

    def blocks(self) -> Iterator[Block]:
        end_of_rows = self._quotes.end_of_rows if self._quotes else end_of_lines
        return blocks(self._text.chunks(self._header.size), self._header.next_line, end_of_rows)

    def _split(self, block: Block) -> pa.Table:
        delimiter, uneven = self._header.delimiter, []

        def on_uneven(row: csv.InvalidRow) -> str:
            if not row.text.strip(delimiter + " "):
                return "skip"
            uneven.append(row)
            return "error"

        try:
            return csv.read_csv(
                # pyarrow takes a block that starts like a byte order mark to have one.
                pa.BufferReader(b"\n" + block.data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block.data) + 2,
                    column_names=self._numbers,
                    skip_rows=1,
                ),
                csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if self._quotes else False,
                    newlines_in_values=bool(self._quotes),
                    ignore_empty_lines=not self._has_blank_nulls,
                    invalid_row_handler=on_uneven,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(self._numbers, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            if not uneven:
                raise
            raise self._uneven(block, uneven[0]) from None

    @property
    def _has_blank_nulls(self) -> bool:
        """One column of TSV has no other way to write a null."""
        return len(self._columns) == 1 and not self._quotes

    def _uneven(self, block: Block, row: csv.InvalidRow) -> DataError:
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
        elif row.actual_columns > row.expected_columns:
            remedy = f"put a cell that holds {self._header.delimiter!r} in quotes"
        else:
            is_cut = self._is_pipe and block.data.endswith(line)
            remedy = _PIPE_FAILED if is_cut else ""
        return DataError(
            f"{block.place(max(found, 0))} has {plural(row.actual_columns, 'cell')}, but the "
            f"header in line {self._header.line} has {row.expected_columns}",
            remedy,
        )

    def _cells(self, block: Block) -> list[pa.Array]:
        """Without empty rows. An empty cell is null; in quotes, it makes its row count."""
        table = self._split(block)
        if not self._has_blank_nulls and all(column.null_count for column in table.columns):
            is_used = reduce(pc.or_, (column.is_valid() for column in table.columns))
            if self._is_replaced and not pc.all(is_used).as_py():
                raise _not_in_place("empty rows")
            table = table.filter(is_used)
        if not table.num_rows:
            return []
        columns = [column.combine_chunks() for column in table.columns]
        if self._is_spaced:
            columns = [pc.ascii_ltrim(column, " ") for column in columns]
        nulled = [_with_nulls(column, _is_filled(column)) for column in columns]
        if self._is_replaced and nulled != columns:
            raise _not_in_place('difference between "" and an empty cell')
        return nulled

    def _refuse_repeated_header(self, block: Block) -> None:
        names, header = self._header.names, self._header.text.rstrip("\r\n").encode()
        # A column of words may well hold its own name.
        if (len(names) == 1 and names[0] not in ("id", *USUAL_NAMES)) or header not in block.data:
            return
        line = rb"(?<![^\r\n])(?:%s)?%s(?![^\r\n])" % (BOM_UTF8, re.escape(header))
        for start in (match.start() for match in re.finditer(line, block.data)):
            if not self._quotes or self._quotes.is_closed(block.data[:start]):
                raise DataError(
                    f"{block.place(start)} repeats the header, as in files that were joined",
                    "delete that line, or give the files one after another",
                )

    def parse(self, block: Block) -> tuple[list[pa.RecordBatch], _Finding | None]:
        if not block.data.isascii():
            block.decoded()
        if self._quotes:
            self._quotes.refuse_stray(block)
        self._refuse_repeated_header(block)
        if self._is_pipe and len(self._columns) == 1 and block.data[-1] not in b"\r\n":
            raise DataError("its last line has no end", _PIPE_FAILED)
        if not (columns := self._cells(block)):
            return [], None
        found = [
            cells.examine(column, known, self._is_replaced)
            for column, known in zip(columns, self._columns, strict=True)
        ]
        foreign = {
            index
            for index, column in enumerate(columns)
            if found[index].form in ("text", "json") and self._is_foreign(column, index)
        }
        first = None if self._header.names[0] else _first_number(columns[0])
        batch = pa.record_batch(columns, names=self._numbers)
        return [batch], _Finding(found, foreign, len(batch), first)

    def _is_foreign(self, column: pa.Array, index: int) -> bool:
        if index in self._foreign:
            return True
        name = self._header.names[index]
        suspects = cells.matching(column, self._may_be_escaped).to_pylist()
        return any(self._escape(self._unescape(cell), name) != cell for cell in suspects)

    def learn(self, finding: _Finding | None) -> None:
        if finding:
            self._columns = list(map(Findings.merged, self._columns, finding.columns))
            self._foreign |= finding.foreign
            first = finding.first_number
            self._first_numbers.add(None if first is None else first - self._rows)
            self._rows += finding.rows

    def _own_count(self) -> set[range | None]:
        is_one_count = len(self._first_numbers) == 1
        return {
            range(first, first + self._rows) if is_one_count and first is not None else None
            for first in self._first_numbers
        }

    def _is_row_number(self) -> bool:
        """pandas counts from 0, R from 1, and a slice of a table from the end of another."""
        counts = self._counts | self._own_count()
        starts = {0, 1, *(count.stop for count in counts if count)}
        return all(count and count.start in starts for count in counts)

    def share(self, learnt: Learnt) -> Hashable:
        keys = [name or index for index, name in enumerate(self._header.names)]
        kind = frozenset(keys), self._header.delimiter == ";"
        known, self._counts = learnt.setdefault(kind, ({}, set()))
        for key, found in zip(keys, self._columns, strict=True):
            known[key] = known.get(key, found).merged(found)
        self._columns = [known[key] for key in keys]
        self._counts |= self._own_count()
        return kind

    def _is_escaped(self) -> bool:
        """Whether seqtool could have written it. JSON has escapes of its own."""
        if any(self._columns[index].form == "text" for index in self._foreign):
            return False
        names = self._header.names
        is_plain = all(self._escape(self._unescape(name)) == name for name in names)
        return is_plain and (self.format == "csv" or not self._foreign_habit())

    def schema(self) -> pa.Schema:
        self._undoes_escapes = self._is_escaped()
        if self._is_replaced and not self._undoes_escapes:
            raise _not_in_place("spelling, since seqtool escapes backslashes, quotes and formulas")
        has_commas = self._header.delimiter == ";"
        self._final = cells.without_thousands(self._columns) if has_commas else self._columns
        fields = []
        for index, (name, found) in enumerate(zip(self._header.names, self._final, strict=True)):
            if not name and (found.is_empty or (index == 0 and self._is_row_number())):
                continue
            if not name and index:
                raise DataError(f"column {index + 1} has no name", "give it one in the header")
            name = (self._unescape(name) if self._undoes_escapes else name) or "index"
            self._places[name] = index
            fields.append(pa.field(name, found.type()))
        return pa.schema(fields)

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        index = self._places[name]
        column, found = batch.column(index), self._final[index]
        if found.form != "text":
            return cells.converted(column, found, name)
        if self._undoes_escapes and pc.match_substring_regex(column, r"\\").true_count:
            column = text_array([cell and self._unescape(cell) for cell in column.to_pylist()])
        return _with_nulls(column, None) if name in self._text_columns else column

    def typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        return pa.record_batch([self._column(batch, name) for name in schema.names], schema=schema)


def _not_in_place(habit: str) -> DataError:
    return DataError(f"in place, it would lose its {habit}", "write another file")


def open_delimited(text: Text, file: InputFile, suffix: str) -> OpenTable:
    parser = _Parser(text, find_header(text, suffix, not file.is_file), file)
    return open_parsed(parser.format, parser, file.options)
