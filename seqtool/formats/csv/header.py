"""Finds the separator and the header of CSV or TSV in its first lines, unless options give them."""

import csv
import re
from itertools import islice
from typing import NamedTuple

from seqtool.errors import DataError, plural
from seqtool.formats.options import CsvOptions
from seqtool.formats.text.stream import TextInput, blocks
from seqtool.layouts.columns import TEXT_NAMES

SEPARATORS = "\t,;|"
_SAMPLE_ROWS = 20
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|.+")
_USUAL_NAMES = frozenset({"id", "path", *TEXT_NAMES})
_ONE_WORD = re.compile(r" ?[^\W\d][\w.-]*")
_FEW_WORDS = re.compile(r"(?![\d.+\[{-]|.* .*[.?!]$)\S+( \S+){0,3}")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
# A whole cell in quotes, whichever the separator is.
_QUOTED = re.compile(f'(?<![^{SEPARATORS}])"(?:[^"]|"")*+"(?![^{SEPARATORS}])')
_STATED_SEPARATOR = re.compile(r'"?sep=([\t -~])"?[,;\t]*\s*', re.IGNORECASE)  # For Excel.
_NEVER_A_NAME = re.compile(
    r"\[[-\d\[\]]|-?\d+\.\d{2,}$|.*\.(wav|flac|mp3|ogg|npy|pt)$", re.IGNORECASE
)


class NoHeaderError(DataError):
    """No header was found, so the text may not be a table at all."""


class Header(NamedTuple):
    separator: str
    names: list[str]  # Empty where a column has none.
    text: str  # As it is written, with its line break. Empty if the file has no header.
    line: int  # The header's line number, or the first row's if there is no header.
    next_line: int
    size: int  # The number of bytes before the first row.
    title_lines: list[int]  # The numbers of the lines above it that are not blank.

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each separator."""
        unquoted = re.sub(r'"[^"]*"', "x", self.text)
        return unquoted.count(f"{self.separator} ") == len(self.names) - 1 > 0


class _Row(NamedTuple):
    cells: list[str]
    start: int  # The row covers `lines[start:end]`.
    end: int

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def usual_names(self) -> int:
        return len(_USUAL_NAMES.intersection(cell.strip().lower() for cell in self.cells))

    @property
    def may_be_names(self) -> bool:
        return all(_FEW_WORDS.fullmatch(cell) for cell in self.cells if cell)


def _rows(lines: list[str], separator: str, start: int) -> list[_Row]:
    """The first few non-empty rows from line `start` on. Only the start of a long line is read."""
    clipped = (line[: csv.field_size_limit() // 2] for line in lines[start:])
    reader, rows, end = csv.reader(clipped, delimiter=separator), list[_Row](), start
    try:
        while len(rows) < _SAMPLE_ROWS:
            row = _Row(next(reader), end, end := start + reader.line_num)
            rows += [row] if row.width else []
    except (csv.Error, StopIteration):
        pass
    return rows


def _have_same_length(rows: list[_Row]) -> bool:
    return all(len(row.cells) == len(rows[0].cells) for row in rows)


def _first_widest(rows: list[_Row]) -> int:
    return max(range(len(rows)), key=lambda index: rows[index].width)


def _without_title(rows: list[_Row]) -> list[_Row]:
    """Drops leading narrow rows as a title, if the first full row is unmistakably a header."""
    index = _first_widest(rows)
    title, header, body = rows[:index], rows[index], rows[index + 1 :]
    if not title or any(row.usual_names for row in title):
        return rows
    if header.usual_names:
        return rows[index:]
    for later, row in enumerate(body[:3], index + 1):  # The title may have a full row too.
        if row.usual_names:
            return rows[later:] if row.usual_names > 1 else rows
    if not (body and header.may_be_names and all(row.width == 1 for row in title)):
        return rows
    is_set_off = title[-1].end < header.start
    is_from_a_spreadsheet = len(title) == 1 and len(title[0].cells) == len(header.cells) > 2
    columns = zip(*(row.cells for row in body), strict=False)
    has_number_column = any(all(map(_NUMBER.fullmatch, column)) for column in columns)
    return rows[index:] if is_set_off or is_from_a_spreadsheet or has_number_column else rows


def _separator(tables: dict[str, list[_Row]]) -> str | None:
    """The separator that splits the header, or None for a single column. `tables` holds the first
    rows as each candidate splits them."""
    headers = {each: _QUOTED.sub("", each.join(rows[0].cells)) for each, rows in tables.items()}
    splitting = [
        each for each in tables if len(tables[each][0].cells) > 1 and each in headers[each]
    ]
    if "\t" in splitting:  # Column names never hold a tab, so it must be the separator.
        return "\t"
    even = [each for each in splitting if _have_same_length(tables[each])]
    if len(even) > 1:
        raise DataError(
            f"its cells may be separated by {even[0]!r} or by {even[1]!r}",
            f"give `csv_separator={even[0]!r}` or `csv_separator={even[1]!r}`",
        )
    # Uneven rows are refused when they are read, with the number of their line.
    return max(even or splitting, key=lambda each: len(tables[each][0].cells), default=None)


def _refuse_possible_title(rows: list[_Row], separator: str) -> None:
    """Fails if a first line of one cell may be either a title or the header of a single column."""
    first, (wide, *body) = rows[0], rows[_first_widest(rows) :]
    is_alone = wide.width > first.width == 1 and not first.usual_names
    if is_alone and body and wide.may_be_names and _have_same_length([wide, *body]):
        raise DataError(
            f"line {wide.start + 1} has {plural(wide.width, 'cell')} between {separator!r}, but "
            f"line {first.start + 1} has one, and may be a title or the header",
            f"give `csv_header={wide.start + 1}` if the table starts there, or `csv_separator=tab` "
            "if each line is one cell",
        )


def _refuse_values_as_names(rows: list[_Row]) -> None:
    """Fails if the first row looks like data, for example utt1 above utt2."""
    first, line = rows[0].cells, rows[0].start + 1
    if list(filter(None, first)) == list(map(str, range(sum(map(bool, first))))):
        return  # pandas numbers the columns that have no names.
    forms = [re.sub(r"\d+", "0", row.cells[0]) for row in rows[:2]]
    pairs = zip(first, rows[1].cells if rows[1:] and not rows[0].usual_names else (), strict=False)
    has_numbers = any(all(map(_NUMBER.fullmatch, pair)) for pair in pairs)
    has_similar_ids = "0" in forms[0] and forms[1:] == forms[:1]
    if has_numbers or has_similar_ids or any(map(_NEVER_A_NAME.match, first)):
        raise NoHeaderError(
            f"it has no header: line {line} holds values, not names",
            f"give `csv_header=none`, or `csv_header={line}` if they are names",
        )


def _sample(text: TextInput, least_lines: int) -> list[str]:
    lines, size = list[str](), 0
    for block in blocks(text.chunks()):
        lines += islice(_LINE.findall(block.decoded()), max(0, least_lines + 1000 - len(lines)))
        if (size := size + len(block.data)) >= len(text.start) and block.first >= least_lines:
            break
    return lines


def _refuse_plain_text(rows: list[_Row], separator: str | None, is_pipe: bool) -> None:
    """Fails unless the text looks like a table. It is for inputs not named .csv or .tsv."""
    is_words = all(_ONE_WORD.fullmatch(cell) for cell in rows[0].cells if cell)
    if separator is None:
        is_table = is_pipe and is_words
    else:
        is_table = (
            separator == "\t" or is_words or (_have_same_length(rows) and rows[0].may_be_names)
        )
    if not is_table:
        raise NoHeaderError(
            "it is plain text, not a table with a header",
            "add transcripts to another table with `join=`; for a table, give `csv_header=1` or "
            "`csv_header=none`",
        )


def _separator_and_rows(
    lines: list[str], suffix: str, is_pipe: bool, given: CsvOptions
) -> tuple[str, list[_Row]]:
    """The separator, and the first rows from the header on."""
    stated = _STATED_SEPARATOR.fullmatch(lines[0])
    separators = given.separator or (stated[1] if stated else SEPARATORS)
    start = given.header - 1 if given.header else int(bool(stated))
    tables = {each: rows for each in separators if (rows := _rows(lines, each, start))}
    if given.header and all(rows[0].start > start for rows in tables.values()):
        raise DataError(f"line {given.header} is empty, so it is not the header")
    if len(tables) < len(separators):
        raise DataError("it holds no rows with columns")
    if given.header is None:
        tables = {each: _without_title(rows) for each, rows in tables.items()}
    found = _separator(tables)
    separator = found or ("," if suffix == "csv" and "," in tables else separators[0])
    if given.header is None:
        for each in found or ("" if suffix == "tsv" else separators):
            _refuse_possible_title(tables[each], each)
        if len(separators) > 1 and suffix not in ("csv", "tsv"):
            _refuse_plain_text(tables[separator], found, is_pipe)
        _refuse_values_as_names(tables[separator])
    return separator, tables[separator]


def find_header(text: TextInput, suffix: str, is_pipe: bool, given: CsvOptions) -> Header:
    lines = _sample(text, given.header or 0)
    separator, (first, *_) = _separator_and_rows(lines, suffix, is_pipe, given)
    written, line = "".join(lines[first.start : first.end]), first.start + 1
    if given.header == 0:
        # Python's reader refuses a long cell, so quoted ones are taken out and the rest counted.
        count = re.sub(r'"[^"]*"', "", written).count(separator) + 1
        names = [f"column_{n + 1}" for n in range(count)]
        start = int(bool(_STATED_SEPARATOR.fullmatch(lines[0])))
        return Header(separator, names, "", line, 1 + start, len(lines[0].encode()) * start, [])
    try:
        [names] = csv.reader([written], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise DataError(f"line {line} is no header ({error})") from None
    above = enumerate(lines[: first.start], 1)
    title = [number for number, each in above if each.strip(SEPARATORS + " \r\n")]
    size = len("".join(lines[: first.end]).encode())
    names = [name.strip() for name in names]
    return Header(separator, names, written, line, first.end + 1, size, title)
