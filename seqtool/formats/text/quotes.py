"""Quotes in CSV and TSV. pyarrow would let one that is never closed swallow the rows after it."""

import re
from collections.abc import Iterator

from seqtool.errors import DataError
from seqtool.formats.text.header import Header
from seqtool.formats.text.stream import Block, Text, blocks, end_of_lines

_INSIDE = rb'[^"]*+(?:""[^"]*+)*'


class Quotes:
    """A cell may be in quotes, with its own doubled. One that starts otherwise may hold any."""

    def __init__(self, delimiter: str) -> None:
        ends = re.escape(delimiter.encode()) + rb"\r\n"
        quoted = rb'"(?<![^%s]")%s"(?![^%s])' % (ends, _INSIDE, ends)
        inner = rb'"(?<=[^%s]")' % ends
        self._sound = re.compile(rb'[^"]*+(?:(?:%s|%s)[^"]*+)*' % (quoted, inner))
        self._unfinished = re.compile(rb'"%s"?' % _INSIDE)

    def _first_fault(self, data: bytes) -> int:
        """Where a quote opens a cell that does not end with one, or else the length."""
        match = self._sound.match(data) if b'"' in data else None
        return match.end() if match else len(data)

    def end_of_rows(self, data: bytes) -> int:
        end = end_of_lines(data)
        # A cell that is cut off waits for its rest, and so does the row that it is in.
        while (fault := self._first_fault(data[:end])) < end:
            if not self._unfinished.fullmatch(data, fault, end):
                break
            end = end_of_lines(data[: fault + 1])
        return end

    def refuse_stray(self, block: Block) -> None:
        if (fault := self._first_fault(block.data)) < len(block.data):
            raise DataError(
                f"{block.place(fault)} has a quote that opens a cell, and none that ends it",
                "put the whole cell in quotes, and double those within it",
            )


def _cells_with_quotes(data: bytes) -> Iterator[bytes]:
    """In TSV, as if it were quoted."""
    quoted = rb'(?<![^\t\r\n])"%s"(?![^\t\r\n])' % _INSIDE
    return (match[0] for match in re.finditer(rb'%s|"' % quoted, data))


def is_quoted_tsv(text: Text, header: Header) -> bool:
    """Whether quotes were added, as by pandas, Excel or R, or are the text's own, as in Common
    Voice. Those programs leave no quote bare, and add none without need, unless to the header too.
    """
    if header.text.startswith('"') or '\t"' in header.text:
        return True
    tabs = len(header.names) - 1
    is_needed = False
    for block in blocks(text.chunks(header.size), end_of_rows=Quotes("\t").end_of_rows):
        for cell in _cells_with_quotes(block.data) if b'"' in block.data else ():
            inside, lines = cell[1:-1], cell.splitlines()
            if cell == b'"' or (inside and not re.search(rb'["\t\r\n,]', inside)):
                return False
            # Two stray quotes may enclose the end of one row and the start of another.
            if len(lines) > 1 and tabs and cell.count(b"\t") == tabs * (len(lines) - 1):
                return False
            # Only Excel quotes for a comma, and it ends lines as Windows does.
            is_needed |= header.text.endswith("\r\n") or b"," not in inside or b'"' in inside
            is_needed |= len(lines) > 1 or b"\t" in inside
    return is_needed
