"""Reads Kaldi's archives: entries of a key, a space and a matrix or vector, in binary or as text.

Kaldi's own readers, and those for Python, are not used: they run commands or pickles from a file.
"""

import math
import re
import struct
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, damaged
from seqtool.formats.arrays.stored import (
    Shape,
    StoredArray,
    check_shape,
    check_within,
    read_exactly,
)

_KEY_BYTES = 4096
_KEY = re.compile(rb"\s*([^\s\0]+)[ \t]")
_HEADER_BYTES = 32
_FLOATS = {b"F": "<f4", b"D": "<f8"}
# In binary, each integer comes after its size in bytes.
_SIZED = np.dtype([("size", "u1"), ("value", "<i4")])
_PLAIN = re.compile(rb"\0B(?:([FD])M (\x04....\x04....)|([FD])V (\x04....)|(\x04....))", re.DOTALL)
_COMPRESSED = re.compile(rb"\0B(CM[23]?) (.{16})", re.DOTALL)
_TEXT = re.compile(rb"[ \t]*(\[|[-+0-9\r\n]|\Z)")
_NOT_WHOLE = re.compile(rb"[^-+0-9\s]")
_NUMBER_CHARACTERS = b"-+.0123456789 \t\r\neinfatyEINFATY"


def _read_integers(offset: int, count: int, file: pa.NativeFile) -> Array:
    entries = np.frombuffer(read_exactly(file, offset, count * _SIZED.itemsize), _SIZED)
    if (entries["size"] != 4).any():
        raise damaged("its integers are not all of 4 bytes")
    return entries["value"]


def _decode_percentiles(data: bytes, least: float, span: float, shape: Shape) -> Array:
    """Decompress a "CM" matrix. Each column has four percentiles, and one byte per value that
    places the value between two of them."""
    rows, columns = shape
    codes = np.frombuffer(data, "<u2", 4 * columns).reshape(columns, 4)
    marks = np.float32(least) + np.float32(span) * np.float32(1 / 65535) * codes
    byte, bounds = np.arange(256), np.array([0, 64, 192, 255])
    part = np.digitize(byte, bounds[1:3], right=True)
    stored = np.frombuffer(data, np.uint8, offset=8 * columns).reshape(columns, rows)
    shares = ((byte - bounds[part]) / np.diff(bounds)[part]).astype(np.float32)
    low = part[stored] + np.arange(0, 4 * columns, 4)[:, None]
    marks = marks.ravel()
    values: Array = marks[low] + (marks[low + 1] - marks[low]) * shares[stored]
    return values.T


def _read_compressed(
    kind: bytes, header: bytes, offset: int, count: int, file: pa.NativeFile
) -> Array:
    least, span, *shape = struct.unpack("<ffii", header)
    data = read_exactly(file, offset, count)
    with np.errstate(all="ignore"):
        if kind == b"CM":
            return _decode_percentiles(data, least, span, tuple(shape))
        codes = np.frombuffer(data, "<u2" if kind == b"CM2" else "u1").reshape(shape)
        step = np.float32(span / np.iinfo(codes.dtype).max)
        values: Array = np.float32(least) + codes * step
    return values


def _read_plain(offset: int, count: int, type_: str, shape: Shape, file: pa.NativeFile) -> Array:
    return np.frombuffer(read_exactly(file, offset, count), type_).reshape(shape)


def _contiguous_array(
    key: str | None, type_: str, shape: Shape, offset: int
) -> tuple[StoredArray, int]:
    """Describe an array whose values are stored row after row, and return where it ends."""
    check_shape(shape)
    count = math.prod(shape) * np.dtype(type_).itemsize
    read = partial(_read_plain, offset, count, type_, shape)
    return StoredArray(key, np.dtype(type_).newbyteorder("="), shape, read), offset + count


def _binary_array(key: str, head: bytes, offset: int) -> tuple[StoredArray, int]:
    if match := _COMPRESSED.match(head):
        (kind, header), start = match.groups(), offset + match.end()
        rows, columns = shape = struct.unpack("<8xii", header)
        check_shape(shape)
        count = columns * {b"CM": rows + 8, b"CM2": 2 * rows, b"CM3": rows}[kind]
        read = partial(_read_compressed, kind, header, start, count)
        return StoredArray(key, np.dtype("f4"), shape, read), start + count
    match = _PLAIN.match(head)
    if not match:
        raise DataError(f"it is damaged or cut short, or {key!r} is no matrix or vector")
    sizes, start = match[2] or match[4] or match[5], offset + match.end()
    shape = struct.unpack("<" + "xi" * (len(sizes) // 5), sizes)
    if floats := match[1] or match[3]:
        return _contiguous_array(key, _FLOATS[floats], shape, start)
    check_shape(shape)
    read = partial(_read_integers, start, shape[0])
    return StoredArray(key, np.dtype("i4"), shape, read), start + shape[0] * _SIZED.itemsize


def _read_until(marks: bytes, key: str, file: pa.NativeFile, offset: int) -> bytes:
    """Read the text of numbers from `offset` up to any byte of `marks`, or to the file's end."""
    parts, count = [], 4096
    while chunk := file.read_at(count, offset):
        part = chunk
        for mark in marks:
            part = part.partition(bytes([mark]))[0]
        if strays := part.translate(None, _NUMBER_CHARACTERS):
            place = offset + part.index(strays[0])
            raise DataError(
                f"{key!r} is no matrix or vector: byte {place:,} is not part of a number"
            )
        parts.append(part)
        if len(part) < len(chunk):
            break
        offset, count = offset + len(chunk), min(2 * count, 1 << 20)
    return b"".join(parts)


def _read_text(offset: int, count: int, shape: Shape, dtype: str, file: pa.NativeFile) -> Array:
    words = read_exactly(file, offset, count).split()
    try:
        with np.errstate(over="raise"):
            return np.array(list(map(float if dtype == "f4" else int, words)), dtype).reshape(shape)
    except (ValueError, ArithmeticError) as error:
        raise DataError(f"it is not numbers of 32 bits: {error}") from None


def _text_array(
    key: str, file: pa.NativeFile, offset: int, in_brackets: bool
) -> tuple[StoredArray, int]:
    """Describe an array in text, and return where it ends. Integers fill a line. Floats are in
    brackets, with one line per row of a matrix."""
    text = _read_until(b"]" if in_brackets else b"\r\n", key, file, offset)
    end = offset + len(text) + in_brackets
    widths = [len(line.split()) for line in text.splitlines() if line.strip()]
    is_matrix = b"\n" in text or b"\r" in text
    if len(set(widths)) > 1:
        raise DataError(f"the rows of {key!r} have from {min(widths)} to {max(widths)} numbers")
    shape = (len(widths), max(widths, default=0)) if is_matrix else (sum(widths),)
    dtype = "f4" if is_matrix or _NOT_WHOLE.search(text) else "i4"
    read = partial(_read_text, offset, len(text), shape, dtype)
    return StoredArray(key, np.dtype(dtype), shape, read, may_be_floats=dtype == "i4"), end


def array_at(key: str, file: pa.NativeFile, offset: int) -> tuple[StoredArray, int]:
    """Return the array that starts at `offset`, and the offset where it ends."""
    size = file.size()
    check_within(offset + 1, size)
    head = file.read_at(_HEADER_BYTES, offset)
    if head.startswith(b"\0"):
        array, end = _binary_array(key, head, offset)
    elif match := _TEXT.match(head):
        in_brackets = match[1] == b"["
        array, end = _text_array(key, file, offset + in_brackets * match.end(), in_brackets)
    elif head.startswith(b"PKL"):
        raise DataError(f"{key!r} is a pickle, which could run code and is never loaded")
    else:
        raise DataError(f"{key!r} is no matrix or vector: byte {offset:,} starts {head[:4]!r}")
    check_within(end, size)
    return array, end


def list_ark(file: pa.NativeFile) -> Iterator[StoredArray]:
    offset = 0
    while (head := file.read_at(_KEY_BYTES, offset)).strip() or len(head) == _KEY_BYTES:
        match = _KEY.match(head)
        if not match:
            raise DataError(f"it is damaged or cut short: there is no key at byte {offset:,}")
        key = match[1].decode(errors="backslashreplace").removeprefix("\ufeff")
        array, offset = array_at(key, file, offset + match.end())
        yield array
