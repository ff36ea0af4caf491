"""Encodes a column of integers or of number sequences as Parquet pages.

pyarrow spends 10 ns per value on the lists' levels. Here they cost time only per list.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import sizing
from seqtool.arrow.buffers import is_number, to_numpy
from seqtool.arrow.lists import stored_lists
from seqtool.arrow.nest import Level, NestedLists, drop_values_under_nulls
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding, MetaField, PageField, PageKind, StatisticsField
from seqtool.formats.parquet.methods import (
    WORTHWHILE,
    Method,
    MethodKind,
    as_stored,
    best_method,
    method_like,
)
from seqtool.formats.parquet.native import address, ffi, library
from seqtool.formats.parquet.zstd import compressed

_UNCOMPRESSED, _ZSTD = 0, 6
_LEAST_PAGE_BYTES, _MOST_PAGE_BYTES = 64, 1 << 30
_FEW_INTEGERS = 1 << 14
_STRIPS, _STRIP_BYTES = 16, 4096


class ColumnChunk(NamedTuple):
    """A Parquet column in one row group."""

    parts: list[Any]  # The bytes of its pages.
    meta: thrift.Struct

    @property
    def size(self) -> int:
        return int(self.meta[MetaField.STORED_BYTES][1])


def can_encode(type_: pa.DataType) -> bool:
    """Whether the type is integers, or plain lists of numbers."""
    if pa.types.is_integer(type_):
        return True
    type_, depth = getattr(type_, "storage_type", type_), 0
    while isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        type_, depth = type_.value_type, depth + 1
    return is_number(type_) and 0 < depth <= library.MAX_DEPTH


def _levels(nest: NestedLists, nullable: list[bool], open_lists: int = 0) -> tuple[Array, int]:
    """Return a page's repetition and definition levels, and their count: one per value, and one per
    empty or null list. `nullable` has a flag for each depth of list, and then for the values."""
    depth = len(nest.levels)
    rows = len(nest.levels[0].offsets) - 1 if depth else len(nest.values)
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
    room = np.empty(count + 16, np.uint8)

    def written(size: int) -> bytes:
        return size.to_bytes(4, "little") + room[:size].tobytes()

    out, bits = address(room), depth.bit_length()
    levels = b""
    if depth:
        levels += written(library.write_repetition(out, bits, items, depth, rows, open_lists))
    if defined:
        levels += written(library.write_definition(out, defined.bit_length(), items, rows))
    return np.frombuffer(levels, np.uint8), count


def _flattened(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the rows, then their entries, and so on down to the values."""
    yield array
    if array.type.num_fields:
        yield from _flattened(array.flatten())


def _page_parts(array: pa.Array, whole_row_bytes: int = 0) -> Iterator[tuple[pa.Array, int]]:
    """Split the array into parts of about a batch's size. Each comes with the number of nested
    lists that the previous part has left open. A row of up to `whole_row_bytes` is not split."""
    count = math.ceil(array.nbytes / max(sizing.BATCH_BYTES, _LEAST_PAGE_BYTES))
    if count <= 1 or (len(array) == 1 and array.nbytes <= whole_row_bytes):
        yield array, 0
    elif len(array) > 1:
        step = max(1, len(array) // count)
        for start in range(0, len(array), step):
            yield from _page_parts(array.slice(start, step), whole_row_bytes)
    elif not len(entries := array.flatten()):
        yield array, 0
    else:
        for index, (part, open_lists) in enumerate(_page_parts(entries)):
            yield Level(np.array([0, len(part)])).wrap(part), open_lists + (index > 0)


def _flat_page_parts(array: pa.Array) -> Iterable[tuple[pa.Array, int]]:
    """Split flat lists into pages. fastparquet, which reads only flat lists, needs a row to start
    in each page but the last. So rows stay whole, except that a lone row is cut in two, which
    halves the memory that encoding takes."""
    if len(array) > 1 or array.nbytes > 2 * _MOST_PAGE_BYTES or len(entries := array.flatten()) < 2:
        return _page_parts(array, _MOST_PAGE_BYTES)
    halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    return [
        (Level(np.array([0, len(half)])).wrap(half), index) for index, half in enumerate(halves)
    ]


def _shrinks(parts: list[Array]) -> bool:
    """Estimate whether compression pays, from strips all over, since repeats may be anywhere."""
    size = 0.0
    for part in filter(len, parts):
        step = max(_STRIP_BYTES, len(part) // _STRIPS)
        strips = np.concatenate([part[at : at + _STRIP_BYTES] for at in range(0, len(part), step)])
        size += len(part) * min(1, len(compressed(strips, 1)) / len(strips))
    return size < WORTHWHILE * sum(map(len, parts))


class _Page(NamedTuple):
    parts: list[Any]  # The page's bytes, starting with its header.
    stored_bytes: int
    bytes: int  # Before compression.
    entries: int


def _page(kind: PageKind, inner_fields: list[int], stored: list[Array], size: int) -> _Page:
    checksum = 0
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
            inner: (thrift.STRUCT, dict(enumerate(map(thrift.i32, inner_fields), 1))),
        }
    )
    return _Page([header, *stored], len(header) + stored_size, len(header) + size, inner_fields[0])


class LongColumnChunk(NamedTuple):
    """A chunk of many pages, which are encoded as they are written, so that few are in memory."""

    pages: Iterator[Callable[[], _Page]]  # Each may be called on any thread.
    describe: Callable[[list[_Page]], thrift.Struct]  # Gives the metadata, once all are known.


class _FirstGroupCompression(NamedTuple):
    """How well the first row group compressed, if a quick method was best there."""

    kind: MethodKind
    share: float  # Stored size divided by uncompressed size.


class _PageContent(NamedTuple):
    levels: Array
    entries: int  # The number of level pairs.
    values: slice  # This page's part of the chunk's non-null values.

    def page(self, method: Method, may_compress: bool = False) -> tuple[_Page, Method]:
        parts = [self.levels, method.encode(self.values)]
        if may_compress and not method.level and _shrinks(parts):
            method = method._replace(level=1)
        inner_fields = [self.entries, method.encoding, Encoding.RLE, Encoding.RLE]
        size = sum(map(len, parts))
        return _page(PageKind.DATA, inner_fields, method.stored(*parts), size), method


def _dictionary_pages(method: Method) -> list[_Page]:
    if method.dictionary is None:
        return []
    inner_fields = [len(method.dictionary), Encoding.PLAIN]
    stored = [compressed(method.dictionary, 1)]
    return [_page(PageKind.DICTIONARY, inner_fields, stored, method.dictionary.nbytes)]


class ColumnEncoder:
    """Encodes one column's chunks. The first chunk must be encoded alone, and the rest may be
    encoded on many threads. `type_and_path` goes into each chunk's metadata."""

    def __init__(self, field: pa.Field, type_and_path: thrift.Struct, compact: bool) -> None:
        self._type_and_path, self._compact = type_and_path, compact
        # For the rows, for each depth within them, and for the values.
        self._nullable, self._list_size = [field.nullable], 0
        type_ = getattr(field.type, "storage_type", field.type)
        while type_.num_fields:
            self._nullable.append(type_.value_field.nullable)
            self._list_size, type_ = getattr(type_, "list_size", 0), type_.value_type
        self._first_compression: _FirstGroupCompression | None = None

    def _best_page(self, content: _PageContent, values: Array) -> tuple[_Page, Method]:
        """Encode a page by the best method. Sampling costs a third as much as the page, so it is
        skipped while the values compress as they did in the first row group."""
        page = used = None
        if (first := self._first_compression) and (alike := method_like(first.kind, values)):
            page, used = content.page(alike, True)
            if math.isclose(
                page.stored_bytes / page.bytes, first.share, rel_tol=0.05, abs_tol=0.005
            ):
                return page, used
        method, expected = best_method(values, self._list_size, self._compact)
        if not page or not used or used.kind != method.kind:
            page, used = content.page(method, True)
        # zstd's fastest level finds overlapping windows only after it has hit one by chance.
        is_larger_than_sampled = page.stored_bytes > 1.3 * expected * len(values[content.values])
        if (method.encoding, method.level) == (Encoding.PLAIN, 1) and is_larger_than_sampled:
            return content.page(method._replace(level=3))
        return page, used

    def encode(
        self, arrays: list[pa.Array], is_first: bool
    ) -> ColumnChunk | LongColumnChunk | None:
        """Encode a chunk. Returns None to leave it to pyarrow, which is quicker for a few integers,
        and reports a null that the type forbids."""
        is_flat = pa.types.is_integer(arrays[0].type)
        if is_flat and sum(map(len, arrays)) < _FEW_INTEGERS:
            return None
        arrays = [getattr(array, "storage", array) for array in arrays]
        array = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
        allowed = self._nullable
        if array.nbytes > sizing.LARGE_BATCHES * max(sizing.BATCH_BYTES, _LEAST_PAGE_BYTES):
            return None if is_flat else self._long_chunk(array, allowed)
        nest = drop_values_under_nulls(stored_lists(array))
        masks = [*(level.valid for level in nest.levels), nest.valid]
        if any(mask is not None and not may for mask, may in zip(masks, allowed, strict=True)):
            return None
        values = nest.values if nest.valid is None else nest.values[nest.valid]
        page, method = self._best_page(_PageContent(*_levels(nest, allowed), slice(None)), values)
        if is_first and method.level <= 1 and len(values) and not self._compact:
            share = page.stored_bytes / page.bytes
            self._first_compression = _FirstGroupCompression(method.kind, share)
        pages = [*_dictionary_pages(method), page]
        parts = [part for each in pages for part in each.parts]
        meta = self._metadata(method, len(values), pages)
        if is_flat and len(values):  # Readers skip row groups by these.
            distinct = (
                values if method.dictionary is None else method.dictionary.astype(values.dtype)
            )
            ends = as_stored(np.array([distinct.min(), distinct.max()]))
            for field, end in zip((StatisticsField.MIN, StatisticsField.MAX), ends, strict=True):
                meta[MetaField.STATISTICS][1][field] = thrift.BINARY, end.tobytes()
        return ColumnChunk(parts, meta)

    def _long_chunk(self, array: pa.Array, allowed: list[bool]) -> LongColumnChunk | None:
        depths = list(_flattened(array))
        if any(each.null_count and not may for each, may in zip(depths, allowed, strict=True)):
            return None
        values = to_numpy(depths[-1].drop_null() if depths[-1].null_count else depths[-1])

        def content(part: pa.Array, open_lists: int, span: slice) -> _PageContent:
            levels = _levels(drop_values_under_nulls(stored_lists(part)), allowed, open_lists)
            return _PageContent(*levels, span)

        def parts() -> Iterator[tuple[pa.Array, int, slice]]:
            end = 0
            for part, open_lists in (_flat_page_parts if len(depths) == 2 else _page_parts)(array):
                *_, leaf = _flattened(part)
                yield part, open_lists, slice(end, end := end + len(leaf) - leaf.null_count)

        rest = parts()
        first, method = self._best_page(content(*next(rest)), values)
        done = [partial(lambda page: page, each) for each in (*_dictionary_pages(method), first)]
        later = (partial(lambda part: content(*part).page(method)[0], part) for part in rest)
        return LongColumnChunk(chain(done, later), partial(self._metadata, method, len(values)))

    def _metadata(self, method: Method, values: int, pages: list[_Page]) -> thrift.Struct:
        # Any start will do: the chunk is moved later.
        offsets: thrift.Struct = {MetaField.DATA_OFFSET: thrift.i64(1)}
        if has_dictionary := method.dictionary is not None:
            offsets[MetaField.DICTIONARY_OFFSET] = thrift.i64(1)
            offsets[MetaField.DATA_OFFSET] = thrift.i64(1 + pages[0].stored_bytes)
        count = sum(page.entries for page in pages[has_dictionary:])
        encodings = sorted({Encoding.PLAIN, Encoding.RLE, method.encoding})
        nulls = {StatisticsField.NULLS: thrift.i64(count - values)}
        return {
            **self._type_and_path,
            **offsets,
            MetaField.ENCODINGS: (thrift.LIST, (thrift.I32, encodings)),
            MetaField.CODEC: thrift.i32(_ZSTD if method.level else _UNCOMPRESSED),
            MetaField.VALUES: thrift.i64(count),
            MetaField.BYTES: thrift.i64(sum(page.bytes for page in pages)),
            MetaField.STORED_BYTES: thrift.i64(sum(page.stored_bytes for page in pages)),
            # Tells a reader how much room null lists of a fixed size will take.
            MetaField.STATISTICS: (thrift.STRUCT, nulls),
        }
