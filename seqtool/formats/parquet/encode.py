"""Encodes a column of number sequences as Parquet pages.

pyarrow spends 10 ns a value on the lists' levels, which here cost something only for each list.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import stored_nest
from seqtool.arrow.nest import Nest, without_hidden
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding, MetaField, PageField, PageKind, StatisticsField
from seqtool.formats.parquet.methods import (
    WORTHWHILE,
    Method,
    best_method,
    compressed,
    plain_method,
)
from seqtool.formats.parquet.native import address, ffi, library

_UNCOMPRESSED, _ZSTD = 0, 6
# A chunk is one page. A larger one is left to pyarrow, which splits it.
_MAX_BYTES = 64 << 20
_STRIPS, _STRIP_BYTES = 16, 4096


class Chunk(NamedTuple):
    """A Parquet column in one row group."""

    parts: list[Any]  # Its pages' bytes.
    meta: thrift.Struct

    @property
    def size(self) -> int:
        return int(self.meta[MetaField.STORED_BYTES][1])


def can_encode(type_: pa.DataType) -> bool:
    """Whether the type is plain lists of numbers."""
    type_, depth = getattr(type_, "storage_type", type_), 0
    while isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        type_, depth = type_.value_type, depth + 1
    return is_number(type_) and 0 < depth <= library.MAX_DEPTH


def _levels(nest: Nest, nullable: list[bool]) -> tuple[bytes, int]:
    """The page's repetition and definition levels, and their count: one for each value, and one for
    each list that has none. `nullable` is for each depth of list, and then for the values."""
    depth, rows = len(nest.levels), len(nest.levels[0].offsets) - 1
    items, defined, count = ffi.new("Items[]", depth + 1), -1, len(nest.values)
    masks = [*(level.valid for level in nest.levels), nest.valid]
    for item, valid, may_be_null in zip(items, masks, nullable, strict=True):
        item.defined = defined = defined + 1 + may_be_null
        item.valid = ffi.NULL if valid is None else address(valid)
    for item, level in zip(items, nest.levels, strict=False):
        item.offsets = address(level.offsets, "int64_t")
        if level.size and level.valid is None:
            item.size = level.size
        else:
            count += int(np.count_nonzero(level.lengths == 0))
    room, parts = np.empty(count + 16, np.uint8), []
    for write, highest in ((library.write_repetition, depth), (library.write_definition, defined)):
        size = write(address(room), highest.bit_length(), items, depth, rows)
        parts += [size.to_bytes(4, "little"), room[:size].tobytes()]
    return b"".join(parts), count


def _as_bytes(data: Any) -> Array:
    return np.frombuffer(data, np.uint8)


def _shrinks(parts: list[Array]) -> bool:
    """Judged by strips from all over, since what repeats may be elsewhere than in the middle."""
    size = 0.0
    for part in filter(len, parts):
        step = max(_STRIP_BYTES, len(part) // _STRIPS)
        strips = np.concatenate([part[at : at + _STRIP_BYTES] for at in range(0, len(part), step)])
        size += len(part) * min(1, len(compressed(strips, 1)) / len(strips))
    return size < WORTHWHILE * sum(map(len, parts))


class _Page(NamedTuple):
    parts: list[Any]  # With its header.
    stored_bytes: int
    bytes: int  # Before compression.


def _page(kind: PageKind, described: list[int], parts: list[Array], level: int) -> _Page:
    size, checksum = sum(map(len, parts)), 0
    stored = [compressed(np.concatenate(parts), level)] if level else parts
    for part in stored:
        checksum = zlib.crc32(part.data, checksum)
    stored_size = sum(map(len, stored))
    inner = PageField.DATA if kind == PageKind.DATA else PageField.DICTIONARY
    header = thrift.encode(
        {
            PageField.KIND: thrift.i32(kind),
            PageField.BYTES: thrift.i32(size),
            PageField.STORED_BYTES: thrift.i32(stored_size),
            # Thrift's integers are signed.
            PageField.CHECKSUM: thrift.i32(int(np.uint32(checksum).view(np.int32))),
            inner: (thrift.STRUCT, dict(enumerate(map(thrift.i32, described), 1))),
        }
    )
    return _Page([header, *stored], len(header) + stored_size, len(header) + size)


class _Habit(NamedTuple):
    """How plain values did in the first row group, if a quick level was best there."""

    level: int
    share: float  # Of their size, once stored.


class ColumnEncoder:
    """Encodes one column's chunks: the first alone, and then on many threads. `named` has their
    type and path."""

    def __init__(self, nullable: bool, named: thrift.Struct, compact: bool) -> None:
        self._nullable, self._named, self._compact = nullable, named, compact
        self._habit: _Habit | None = None

    def _data_page(self, levels: Array, count: int, method: Method) -> tuple[_Page, Method]:
        parts = [levels, _as_bytes(method.encode(slice(None)))]
        if not method.level and _shrinks(parts):
            method = method._replace(level=1)
        described = [count, method.encoding, Encoding.RLE, Encoding.RLE]
        return _page(PageKind.DATA, described, parts, method.level), method

    def _best_page(self, levels: Array, count: int, values: Array) -> tuple[_Page, Method]:
        """Samples cost a third as much as the page, so they are spared while nothing changes."""
        page = used = None
        if self._habit:
            page, used = self._data_page(levels, count, plain_method(values, self._habit.level))
            if 0.95 < page.stored_bytes / page.bytes / self._habit.share < 1.05:
                return page, used
        method, expected = best_method(values, self._compact)
        if not page or not used or (used.encoding, used.level) != (method.encoding, method.level):
            page, used = self._data_page(levels, count, method)
        # The fastest level finds overlaps only once it has stumbled on one.
        is_larger_than_sampled = page.stored_bytes > 1.3 * expected * len(values)
        if (method.encoding, method.level) == (Encoding.PLAIN, 1) and is_larger_than_sampled:
            return self._data_page(levels, count, method._replace(level=3))
        return page, used

    def encode(self, arrays: list[pa.Array], is_first: bool) -> Chunk | None:
        """None if these are better left to pyarrow."""
        arrays = [getattr(array, "storage", array) for array in arrays]
        stored = stored_nest(arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays))
        nest = without_hidden(stored)
        allowed = [self._nullable, *(x.entry.nullable for x in stored.levels if x.entry)]
        masks = [*(level.valid for level in nest.levels), nest.valid]
        forbidden = any(m is not None and not may for m, may in zip(masks, allowed, strict=True))
        if nest.values.nbytes > _MAX_BYTES or forbidden:
            return None
        levels, count = _levels(nest, allowed)
        values = nest.values if nest.valid is None else nest.values[nest.valid]
        page, method = self._best_page(_as_bytes(levels), count, values)
        is_quick = method.encoding == Encoding.PLAIN and method.level <= 1
        if is_first and is_quick and len(values) and not self._compact:
            self._habit = _Habit(method.level, page.stored_bytes / page.bytes)
        return self._chunk(page, method, count, count - len(values))

    def _chunk(self, data: _Page, method: Method, count: int, nulls: int) -> Chunk:
        pages = [data]
        # Any start will do: the chunk is moved later.
        offsets: thrift.Struct = {MetaField.DATA_OFFSET: thrift.i64(1)}
        if method.dictionary is not None:
            described = [len(method.dictionary), Encoding.PLAIN]
            entries = [_as_bytes(method.dictionary)]
            pages.insert(0, _page(PageKind.DICTIONARY, described, entries, 1))
            offsets[MetaField.DICTIONARY_OFFSET] = thrift.i64(1)
            offsets[MetaField.DATA_OFFSET] = thrift.i64(1 + pages[0].stored_bytes)
        encodings = sorted({Encoding.PLAIN, Encoding.RLE, method.encoding})
        meta: thrift.Struct = {
            **self._named,
            **offsets,
            MetaField.ENCODINGS: (thrift.LIST, (thrift.I32, encodings)),
            MetaField.CODEC: thrift.i32(_ZSTD if method.level else _UNCOMPRESSED),
            MetaField.VALUES: thrift.i64(count),
            MetaField.BYTES: thrift.i64(sum(page.bytes for page in pages)),
            MetaField.STORED_BYTES: thrift.i64(sum(page.stored_bytes for page in pages)),
            # Tells a reader how much room null lists of a fixed size will take.
            MetaField.STATISTICS: (thrift.STRUCT, {StatisticsField.NULLS: thrift.i64(nulls)}),
        }
        return Chunk([part for page in pages for part in page.parts], meta)
