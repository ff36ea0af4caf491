"""Reads a text input any number of times, decompressed, and cuts it into blocks of whole rows."""

import io
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.errors import DataError, byte_size
from seqtool.formats.base import InputFile
from seqtool.storage.compression import codec_of, decompressed
from seqtool.storage.temporary import Spool

# Do not import these by name: a test that patches them here must affect every user.
BLOCK_BYTES = 1 << 20
MAX_ROW_BYTES = 10**9
_START_BYTES = 1 << 16
_COUNTED_AT_ONCE = 1 << 20


class _Rejoined(io.RawIOBase):
    """A pipe, with the bytes that were already read from it put back in front."""

    def __init__(self, file: InputFile) -> None:
        self._start, self._rest = io.BytesIO(file.start), file.rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        start = self._start.read(size)
        return start + self._rest.read(size - len(start))


class TextInput:
    """A text file or pipe that can be read repeatedly. A pipe's bytes are kept in a spool."""

    def __init__(self, file: InputFile) -> None:
        self.codec = codec_of(file.start)
        self._file = file
        self._spool = Spool()
        self._spooled: list[Callable[[], bytes]] = []
        self._pipe = None if file.is_file else self._read(pa.PythonFile(_Rejoined(file), "r"))
        start = next(self._chunks(), b"")
        self._has_byte_order_mark = start.startswith(BOM_UTF8)
        self.start = start.removeprefix(BOM_UTF8)

    def _read(self, raw: pa.NativeFile) -> Iterator[bytes]:
        with raw, decompressed(raw, self.codec) as stream:
            size = _START_BYTES
            while chunk := stream.read(size):
                yield chunk
                size = BLOCK_BYTES

    def _chunks(self) -> Iterator[bytes]:
        if self._pipe is None:
            yield from self._read(self._file.seekable())
            return
        yield from (read() for read in self._spooled)
        for chunk in self._pipe:
            self._spooled.append(self._spool.add(chunk))
            yield chunk

    def chunks(self, skip: int = 0) -> Iterator[bytes]:
        """Yields the text from its start, leaving out a byte order mark and then `skip` bytes."""
        skip += len(BOM_UTF8) * self._has_byte_order_mark
        for chunk in self._chunks():
            for start in range(skip, len(chunk), BLOCK_BYTES):
                yield chunk[start : start + BLOCK_BYTES]
            skip = max(0, skip - len(chunk))


def count(data: bytes, byte: bytes) -> int:
    """Counts one byte value. It is ten times as fast as `bytes.count`, and releases the GIL."""
    codes = np.frombuffer(data, np.uint8)
    parts = (
        codes[start : start + _COUNTED_AT_ONCE] for start in range(0, len(data), _COUNTED_AT_ONCE)
    )
    return sum(int(np.count_nonzero(part == ord(byte))) for part in parts)


def count_lines(data: bytes) -> int:
    return count(data, b"\n") or count(data, b"\r")


class Block(NamedTuple):
    """A stretch of the text that holds only whole rows."""

    data: bytes
    first: int = 1  # The number of its first line, or of its first item in a JSON array.
    unit: str = "line"

    def place(self, offset: int) -> str:
        return f"{self.unit} {self.first + count_lines(self.data[:offset])}"

    def decoded(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise DataError(f"{self.place(error.start)} is not UTF-8", "save it as UTF-8") from None


def end_of_lines(data: bytes) -> int:
    # A carriage return at the very end may be half of a CRLF.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def refuse_long_row(size: int, place: str) -> None:
    if size > MAX_ROW_BYTES:
        raise DataError(f"{place} starts a row of over {byte_size(MAX_ROW_BYTES)}")


def blocks(
    chunks: Iterator[bytes], first: int = 1, end_of_rows: Callable[[bytes], int] = end_of_lines
) -> Iterator[Block]:
    """Regroups chunks into blocks. `end_of_rows` finds where the last complete row ends."""
    waiting: list[bytes] = []
    size, tried, may_end = 0, 0, False
    for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        may_end = may_end or b"\n" in chunk or b"\r" in chunk
        if not may_end:  # Joining would double the memory of a row that is about to be refused.
            refuse_long_row(size, f"line {first}")
        # A long row is searched again only when it has doubled.
        if not may_end or size < min(2 * tried, MAX_ROW_BYTES):
            continue
        data = b"".join(waiting)
        end = end_of_rows(data)
        waiting, size = [data[end:]], len(data) - end
        tried, may_end = 0 if end else size, data.endswith(b"\r")
        refuse_long_row(tried, f"line {first}")
        if end:
            data = data[:end]
            yield Block(data, first)
            first += count_lines(data)
    if size:
        yield Block(b"".join(waiting), first)
