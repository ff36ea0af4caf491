"""A JSON array as JSON Lines, which is how it is parsed: an item a line."""

from collections.abc import Iterator

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError
from seqtool.formats.text.stream import Block, Text, refuse_long_row

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def _marks(data: bytes) -> Array:
    """Where the brackets, commas and line breaks are that lie outside strings."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    codes = np.frombuffer(data, np.uint8)
    is_mark = codes == ord('"')
    for mark in b"[]{},\r\n":
        is_mark |= codes == mark
    places = np.flatnonzero(is_mark)
    is_quote = codes[places] == ord('"')
    outside: Array = places[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    return outside


def _as_lines(data: bytes) -> tuple[bytes, int, bool]:
    """The whole items that it starts with, their number, and whether the array ends after them."""
    places = _marks(data)
    codes = np.frombuffer(data, np.uint8).copy()
    marks = codes[places]
    depths = np.cumsum(_STEPS[marks], dtype=np.int32)
    ends = places[(depths == 0) & (marks == ord(","))]
    closings = places[(depths < 0) & (marks == ord("]"))][:1]
    if len(closings):
        ends = np.append(ends[ends < closings[0]], closings)
    codes[places[(marks == ord("\n")) | (marks == ord("\r"))]] = ord(" ")
    codes[ends] = ord("\n")
    return codes[: ends[-1] + 1 if len(ends) else 0].tobytes(), len(ends), bool(len(closings))


def items(text: Text) -> Iterator[Block]:
    chunks = text.chunks(skip=text.start.index(b"[") + 1)
    rest, first, has_ended = b"", 1, False
    while not has_ended:
        # A long item is searched again only when it has doubled.
        more, size = [], 0
        while size <= len(rest) and (chunk := next(chunks, b"")):
            more.append(chunk)
            size += len(chunk)
        if not more:
            raise DataError(f"its JSON array is cut short, or item {first} is never closed")
        rest = b"".join([rest, *more])
        lines, count, has_ended = _as_lines(rest)
        rest = rest[len(lines) :]
        if count:
            yield Block(lines, first, "item")
        first += count
        refuse_long_row(len(rest), f"item {first}")
    if rest.strip() or any(chunk.strip() for chunk in chunks):
        raise DataError("more follows its JSON array", "give each array as a file of its own")
