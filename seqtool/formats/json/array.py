"""Rewrites a JSON array as JSON Lines, one item per line, so that one parser reads both."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError
from seqtool.formats.text.stream import Block, TextInput, refuse_long_row

_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class Splitter:
    """Follows strings and brackets from chunk to chunk, so that each byte is looked at once."""

    def __init__(self) -> None:
        self._depth, self._is_in_string, self._is_escaped = 0, False, False
        self.has_ended = False

    def _marks(self, data: bytes) -> Array:
        """The offsets of the brackets, commas and line breaks that lie outside strings."""
        if self._is_escaped:
            data = b" " + data[1:]
        if b"\\" in data:
            data = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        self._is_escaped = data.endswith(b"\\")
        codes = np.frombuffer(data, np.uint8)
        is_mark = codes == ord('"')
        for mark in b"[]{},\r\n":
            is_mark |= codes == mark
        places = np.flatnonzero(is_mark)
        is_quote = codes[places] == ord('"')
        is_inside = np.logical_xor.accumulate(is_quote) ^ self._is_in_string
        self._is_in_string ^= bool(np.count_nonzero(is_quote) % 2)
        outside: Array = places[~is_quote & ~is_inside]
        return outside

    def as_lines(self, data: bytes) -> tuple[bytes, Array]:
        """Returns the next chunk with line breaks only after items, and those breaks' offsets."""
        places = self._marks(data)
        codes = np.frombuffer(data, np.uint8).copy()
        marks = codes[places]
        depths = np.cumsum(_DEPTH_CHANGE[marks], dtype=np.int64) + self._depth
        self._depth = int(depths[-1]) if len(depths) else self._depth
        ends = places[(depths == 0) & (marks == ord(","))]
        closings = places[(depths < 0) & (marks == ord("]"))][:1]
        if len(closings):
            ends, self.has_ended = np.append(ends[ends < closings[0]], closings), True
        codes[places[(marks == ord("\n")) | (marks == ord("\r"))]] = ord(" ")
        codes[ends] = ord("\n")
        return codes.tobytes(), ends


def items(text: TextInput) -> Iterator[Block]:
    chunks, splitter = text.chunks(skip=text.start.index(b"[") + 1), Splitter()
    waiting, size, first = list[bytes](), 0, 1
    while not splitter.has_ended:
        if not (chunk := next(chunks, b"")):
            raise DataError(f"its JSON array is cut short, or item {first} is never closed")
        lines, ends = splitter.as_lines(chunk)
        refuse_long_row(size + (ends[0] if len(ends) else len(lines)), f"item {first}")
        if len(ends):
            yield Block(b"".join([*waiting, lines[: ends[-1] + 1]]), first, "item")
            waiting, size, lines, first = [], 0, lines[ends[-1] + 1 :], first + len(ends)
        waiting.append(lines)
        size += len(lines)
    if any(rest.strip() for rest in chain(waiting, chunks)):
        raise DataError("more follows its JSON array", "give each array as a file of its own")
