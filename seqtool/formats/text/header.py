"""Finds the delimiter and the header of CSV or TSV, from its first lines."""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from typing import NamedTuple

from seqtool.errors import DataError
from seqtool.formats.text.stream import Block, Text, blocks
from seqtool.layouts.columns import TEXT_NAMES

_DELIMITERS = "\t,;|"
_SAMPLE_ROWS = 20
_JOIN = "add transcripts to another table with `join=`"
_NAME = re.compile(r'"?[^\W\d][\w.-]*"?')
_SENTENCE = re.compile(r"\S+( \S+){4}|\w \w.*[.?!]$")
_NEVER_A_NAME = re.compile(
    r"\[[-\d\[\]]|-?\d+\.\d{2,}$|.*\.(wav|flac|mp3|ogg|npy|pt)$", re.IGNORECASE
)


class Header(NamedTuple):
    delimiter: str
    names: list[str]  # Empty where a column has none.
    size: int  # The bytes up to the first row.
    line: int
    next_line: int
    text: str  # As it is written, with its line break.
    has_title: bool


class _Row(NamedTuple):
    cells: list[str]
    start: int  # In the sample's lines.
    end: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def usual_names(self) -> int:
        return len({cell.lower() for cell in self.cells} & {"id", "path", *TEXT_NAMES})

    @property
    def is_named(self) -> bool:
        """Whether each cell is one word, as most headers' are."""
        return all(_NAME.fullmatch(cell) for cell in self.cells if cell)


def _rows(lines: list[str], delimiter: str, start: int) -> Iterator[_Row]:
    """Those that are not empty. Of a long line, only the start is looked at."""
    clipped = (line[: csv.field_size_limit() // 2] for line in lines[start:])
    reader = csv.reader(clipped, delimiter=delimiter, skipinitialspace=True)
    begin = start
    try:
        for cells in reader:
            row = _Row(cells, begin, start + reader.line_num)
            begin = row.end
            if row.filled:
                yield row
    except csv.Error:
        return


def _goes_on_with_title(rows: list[_Row], index: int) -> bool:
    """As a date of export does. The header then follows, and is wider, or has usual names."""
    row, later = rows[index], rows[index + 1 : index + 4]
    if index and not row.usual_names and any(each.usual_names > 1 for each in later):
        return True
    if not index or not later or not row.cells[0] or (row.is_named and later[0].start == row.end):
        return False
    wider = next((each for each in later if each.filled > row.filled), None)
    return wider is not None and wider.is_named and wider.filled == len(wider.cells)


def _table(lines: list[str], delimiter: str, start: int) -> list[_Row]:
    """The header and a few rows, or none if no line has two cells. A title starts with one."""
    rows = list(islice(_rows(lines, delimiter, start), _SAMPLE_ROWS))
    for index, row in enumerate(rows):
        if any(cell.strip() for cell in row.cells[1:]) and not _goes_on_with_title(rows, index):
            # Under a lone name, it is rather a value that holds the delimiter.
            is_value = rows[0].is_named and (
                rows[0].cells[0].islower() or (len(rows[0].cells) == 1 and not row.is_named)
            )
            return [] if index and is_value else rows[index:]
    return rows if rows and len(rows[0].cells) > 1 else []


def _is_regular(rows: list[_Row]) -> bool:
    return sum(len(row.cells) == len(rows[0].cells) for row in rows) >= 0.8 * len(rows)


def _is_prose(rows: list[_Row], lines: list[str], delimiter: str) -> bool:
    header = rows[0]
    is_spaced = f"{delimiter} " in lines[header.start]
    if header.is_named and not (is_spaced and header.start):
        return False
    return is_spaced or not _is_regular(rows) or any(map(_SENTENCE.search, header.cells))


def _lacks_header(rows: list[_Row]) -> bool:
    """Whether the first row is like the next, as utt1 is like utt2."""
    first = rows[0].cells
    if [cell for cell in first if cell] == list(map(str, range(rows[0].filled))):
        return False  # pandas numbers the columns that have no names.
    forms = [re.sub(r"\d+", "0", row.cells[0]) for row in rows[:2]]
    return any(map(_NEVER_A_NAME.match, first)) or ("0" in forms[0] and forms[1:] == forms[:1])


def _one_column(lines: list[str], start: int, suffix: str, is_pipe: bool) -> tuple[str, list[_Row]]:
    rows = list(islice(_rows(lines, ",", start), _SAMPLE_ROWS))
    if not rows:
        raise DataError("it holds no rows with columns")
    is_name = _NAME.fullmatch(lines[rows[0].start].strip())
    if suffix not in ("csv", "tsv") and not (is_pipe and is_name):
        raise DataError("it is plain text, not a table with a header", _JOIN)
    has_quotes = any(line.startswith('"') for line in lines)
    if suffix == "csv" or (suffix != "tsv" and has_quotes):
        return ",", rows
    return "\t", list(islice(_rows(lines, "\t", start), 2))


def _sample(text: Text) -> list[str]:
    data = b""
    for block in blocks(text.chunks()):
        data += block.data
        if len(data) >= len(text.start):
            break
    return list(islice(StringIO(Block(data).decoded(), newline=""), 1000))


def find_header(text: Text, suffix: str, is_pipe: bool) -> Header:
    lines = _sample(text)
    # Excel's way to state the delimiter.
    stated = re.fullmatch(r'"?sep=([\t -~])"?[,;\t]*\s*', lines[0], re.IGNORECASE)
    start = 1 if stated else 0
    tables = {each: _table(lines, each, start) for each in (stated[1] if stated else _DELIMITERS)}
    is_declared = bool(stated) or suffix in ("csv", "tsv")
    first_line = next((n for n in range(start, len(lines)) if lines[n].strip()), start)

    def is_table(delimiter: str, rows: list[_Row]) -> bool:
        if rows[0].start > first_line:  # Rows of one column must not be skipped as a title.
            return len(rows) > 1 and not _is_prose(rows, lines, delimiter)
        return is_declared or not _is_prose(rows, lines, delimiter)

    found = [(each, rows) for each, rows in tables.items() if rows and is_table(each, rows)]

    def merit(candidate: tuple[str, list[_Row]]) -> tuple[bool, int, bool, int]:
        delimiter, rows = candidate
        is_likely = rows[0].is_named or _is_regular(rows)
        return is_likely, -rows[0].start, delimiter == "\t" and suffix != "csv", len(rows[0].cells)

    delimiter, rows = max(found, key=merit) if found else _one_column(lines, start, suffix, is_pipe)
    if _lacks_header(rows):
        raise DataError(
            f"it has no header: line {rows[0].start + 1} holds values, not names",
            f"put the columns' names in a first line, or {_JOIN}",
        )
    header = rows[0]
    written = "".join(lines[header.start : header.end])
    try:
        [names] = csv.reader([written], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise DataError(f"line {header.start + 1} is no header ({error})") from None
    if len(names) == 1 and names[0].endswith(tuple(_DELIMITERS)):
        raise DataError(
            f"line {header.start + 1} may be a title, or a header that lacks names",
            "delete what stands above the header, and name each column",
        )
    size = len("".join(lines[: header.end]).encode())
    has_title = any(line.strip(_DELIMITERS + " \r\n") for line in lines[: header.start])
    names = [name.strip() for name in names]
    return Header(delimiter, names, size, header.start + 1, header.end + 1, written, has_title)
