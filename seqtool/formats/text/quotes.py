"""Quotes in CSV and TSV. pyarrow would let one that is never closed swallow the rows after it."""

import re

import numpy as np

from seqtool.errors import DataError
from seqtool.formats.text.header import Header
from seqtool.formats.text.stream import Block, Text, blocks, end_of_lines

_INSIDE = rb'[^"]*+(?:""[^"]*+)*'
_QUOTED = re.compile(rb'"%s"' % _INSIDE)
_CELL_WITH_QUOTES = rb'(?<![^ENDS])[^ENDS"]*+"[^ENDS]*'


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

    def is_closed(self, data: bytes) -> bool:
        return self._first_fault(data) == len(data)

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


def _has_uneven_line(data: bytes, header: Header) -> bool:
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    bounds = np.concatenate([[0], breaks + 1, [len(data)]])
    counts = np.diff(np.searchsorted(np.flatnonzero(codes == ord(header.delimiter)), bounds))
    uneven = np.flatnonzero((counts != len(header.names) - 1) & (np.diff(bounds) > 1))
    return any(data[bounds[line] : bounds[line + 1]].strip() for line in uneven)


def is_quoted(text: Text, header: Header) -> bool:
    """Whether quotes were added, as by pandas, Excel or R, or are the text's own, as in Common
    Voice. Those programs leave no quote bare, and add none without need, unless to the header too.
    """
    if header.text.startswith('"') or f'{header.delimiter}"' in header.text:
        return True
    # Only Excel quotes for a comma, and it ends lines as Windows does.
    is_from_windows = header.text.endswith("\r\n")
    ends = re.escape(header.delimiter.encode()) + rb"\r\n"
    cell_with_quotes = re.compile(_CELL_WITH_QUOTES.replace(b"ENDS", ends))
    is_needed = is_own = is_open = is_uneven = False
    for block in blocks(text.chunks(header.size)):
        is_uneven = is_uneven or _has_uneven_line(block.data, header)
        if (is_open and is_own) or b'"' not in block.data:
            continue
        for cell in cell_with_quotes.findall(block.data):
            if not _QUOTED.fullmatch(cell):
                is_open = True
            elif b'""' in cell or (b"," in cell and is_from_windows):
                is_needed = True
            elif b"," not in cell:
                is_own = True
    # Lines do not match the header where a cell in quotes holds the delimiter or a line break.
    return is_open if is_uneven else is_needed and not (is_open or is_own)
