"""Checks quotes in CSV and TSV. pyarrow would let an unclosed quote swallow the later rows."""

import re

import numpy as np

from seqtool.errors import DataError
from seqtool.formats.csv.header import Header
from seqtool.formats.text.stream import Block, TextInput, blocks, end_of_lines

_INSIDE = rb'[^"]*+(?:""[^"]*+)*'


class Quotes:
    """Finds quoted cells, in which quotes are doubled. An unquoted cell may hold any quotes."""

    def __init__(self, separator: str) -> None:
        ends = re.escape(separator.encode()) + rb"\r\n"
        quoted = rb'"(?<![^%s]")%s"(?![^%s])' % (ends, _INSIDE, ends)
        inner = rb'"(?<=[^%s]")' % ends
        self._well_formed = re.compile(rb'[^"]*+(?:(?:%s|%s)[^"]*+)*' % (quoted, inner))
        self.cells = re.compile(quoted).findall
        self._unfinished = re.compile(rb'"%s"?' % _INSIDE)

    def _first_fault(self, data: bytes, end: int) -> int:
        """The offset of the first quote that opens a cell and is not closed by `end`, or `end`."""
        match = self._well_formed.match(data, 0, end) if b'"' in data else None
        return match.end() if match else end

    def is_closed(self, data: bytes) -> bool:
        return self._first_fault(data, len(data)) == len(data)

    def end_of_rows(self, data: bytes) -> int:
        end = end_of_lines(data)
        # If the data ends inside a quoted cell, that cell's whole row is left for the next block.
        while (fault := self._first_fault(data, end)) < end:
            if not self._unfinished.fullmatch(data, fault, end):
                break
            end = end_of_lines(data[: fault + 1])
        return end

    def refuse_stray(self, block: Block) -> None:
        if (fault := self._first_fault(block.data, len(block.data))) < len(block.data):
            raise DataError(
                f"{block.place(fault)} has a quote that opens a cell, and none that ends it",
                "put the whole cell in quotes, and double those within it",
            )


def _has_uneven_line(data: bytes, header: Header) -> bool:
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    bounds = np.concatenate([[0], breaks + 1, [len(data)]])
    counts = np.diff(np.searchsorted(np.flatnonzero(codes == ord(header.separator)), bounds))
    uneven = np.flatnonzero((counts != len(header.names) - 1) & (np.diff(bounds) > 1))
    return any(data[bounds[line] : bounds[line + 1]].strip() for line in uneven)


def is_quoted(text: TextInput, header: Header, may_be_csv: bool) -> bool:
    """Infers whether the quotes in a TSV file enclose cells or are part of the text.

    pandas, Excel and R enclose cells. They leave no quote open, and quote a cell only where they
    must, unless they quote the header too. In Common Voice, quotes are part of the text.
    """
    if header.text.startswith('"') or f'{header.separator}"' in header.text:
        return True
    # Excel, which ends lines in CRLF, also quotes a cell with a comma. seqtool quotes blank cells.
    has_commas = may_be_csv or header.text.endswith("\r\n")
    needs_quotes = re.compile(rb'""|\A" +"\Z' + (rb"|[,;|]" if has_commas else b""))
    quotes, is_needed, needless, spanning = Quotes(header.separator), False, "", ""
    for block in blocks(text.chunks(header.size), header.next_line, quotes.end_of_rows):
        if not quotes.is_closed(block.data):
            return False
        if (cells := quotes.cells(block.data)) and _has_uneven_line(block.data, header):
            return True
        for cell in cells:
            if needs_quotes.search(cell):
                is_needed = True
            elif b"\n" in cell or b"\r" in cell:
                spanning = spanning or block.place(block.data.index(cell))
            elif b"#" not in cell:  # DuckDB quotes a cell that has a #, and others do not.
                needless = needless or block.place(block.data.index(cell))
    remedy = "give `csv_quotes=yes` if quotes enclose cells, or `csv_quotes=no` if they are text"
    if spanning and not (is_needed or needless) and len(header.names) > 1:
        reason = "has a quote that a later line closes, so those lines may be one row or several"
        raise DataError(f"{spanning} {reason}", remedy)
    if is_needed and needless:
        raise DataError(
            f"{needless} has quotes that look like text, but another cell is quoted", remedy
        )
    return not needless
