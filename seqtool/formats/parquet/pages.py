"""Reads any range of rows from a large column chunk, so that many threads can decode one.

The pages that hold those rows are put into a small file of their own, in memory, for pyarrow.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import (
    MAGIC,
    ChunkField,
    Encoding,
    GroupField,
    MetaField,
    PageField,
    ending,
    pages_in,
    pages_start,
)

# Fields of the headers within a page's header, and of the offset index.
_VALUES, _ENCODING, _V2_ROWS, _V2_ENCODING = 1, 2, 3, 4
_LOCATIONS, _LOCATION_OFFSET, _LOCATION_FIRST_ROW = 1, 1, 3


class DataPage(NamedTuple):
    start: int
    end: int
    values: int
    rows: int | None  # Only the second version of the header says.
    uses_dictionary: bool


def _data_pages(file: pa.NativeFile, meta: thrift.Struct) -> list[DataPage]:
    pages = []
    for header, start, _, end in pages_in(file, pages_start(meta), meta[MetaField.STORED_BYTES][1]):
        if PageField.DICTIONARY not in header:
            v2 = PageField.DATA_V2 in header
            inner = header[PageField.DATA_V2 if v2 else PageField.DATA][1]
            encoding = inner[_V2_ENCODING if v2 else _ENCODING][1]
            indexed = encoding in (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)
            pages.append(
                DataPage(start, end, inner[_VALUES][1], inner[_V2_ROWS][1] if v2 else None, indexed)
            )
    return pages


def _first_rows(
    file: pa.NativeFile, chunk: thrift.Struct, pages: list[DataPage], rows: int
) -> list[int] | None:
    """Each page's first row, and then the number of rows. None if the file does not say."""
    if all(page.rows is not None for page in pages):
        return list(accumulate((page.rows or 0 for page in pages), initial=0))
    if ChunkField.OFFSET_INDEX not in chunk:
        return None
    size = min(max(0, chunk[ChunkField.OFFSET_INDEX_BYTES][1]), file.size())
    index = file.read_at(size, chunk[ChunkField.OFFSET_INDEX][1])
    locations = thrift.items(thrift.Decoder(index).struct(), _LOCATIONS)
    if [location[_LOCATION_OFFSET][1] for location in locations] != [page.start for page in pages]:
        return None
    return [*(location[_LOCATION_FIRST_ROW][1] for location in locations), rows]


def _framed(file: pa.NativeFile, spans: list[tuple[int, int]], footer: bytes) -> pa.Buffer:
    """Those spans of the file between the magic and the footer, read straight into their place."""
    whole = pa.allocate_buffer(len(MAGIC) + sum(end - start for start, end in spans) + len(footer))
    memory, at = memoryview(whole).cast("B"), len(MAGIC)
    memory[:at], memory[-len(footer) :] = MAGIC, footer
    for start, end in spans:
        count = file.get_stream(start, end - start).readinto(memory[at : at + end - start])
        if count != end - start:
            raise DataError("it is cut short")
        at += count
    return whole


class PagedChunk(NamedTuple):
    file: pa.NativeFile
    footer: thrift.Struct  # Without its row groups.
    chunks: list[bytes]  # All of the group's, encoded.
    leaf: int
    meta: thrift.Struct
    pages: list[DataPage]
    first_rows: list[int]

    def file_with(self, start: int, end: int) -> tuple[pa.BufferReader, int, int, int]:
        """A file in which this column has those rows, with the numbers of its first row and of the
        one after its last, and its count of values."""
        first, last = bisect_right(self.first_rows, start) - 1, bisect_left(self.first_rows, end)
        pages = self.pages[first:last]
        spans = [(pages[0].start, pages[-1].end)]
        if any(page.uses_dictionary for page in pages):
            spans.insert(0, (pages_start(self.meta), self.pages[0].start))
        size = sum(to - from_ for from_, to in spans)
        values = sum(page.values for page in pages)
        meta = {
            field: self.meta[field] for field in range(MetaField.TYPE, MetaField.STORED_BYTES)
        } | {
            MetaField.VALUES: thrift.i64(values),
            MetaField.STORED_BYTES: thrift.i64(size),
            MetaField.DATA_OFFSET: thrift.i64(len(MAGIC)),
        }
        own = {ChunkField.OFFSET: thrift.i64(0), ChunkField.METADATA: (thrift.STRUCT, meta)}
        rows = self.first_rows[last] - self.first_rows[first]
        group = {
            GroupField.CHUNKS: thrift.structs(
                [*self.chunks[: self.leaf], own, *self.chunks[self.leaf + 1 :]]
            ),
            GroupField.BYTES: thrift.i64(size),
            GroupField.ROWS: thrift.i64(rows),
        }
        whole = _framed(self.file, spans, ending(self.footer, rows, [group]))
        return pa.BufferReader(whole), self.first_rows[first], self.first_rows[last], values


def paged_chunk(
    file: pa.NativeFile, footer: thrift.Struct, group: thrift.Struct, leaf: int, most_values: int
) -> PagedChunk | None:
    """None unless the pages are known to start at rows, and none has more than `most_values`."""
    chunks, rows = thrift.items(group, GroupField.CHUNKS), group[GroupField.ROWS][1]
    try:
        meta = chunks[leaf][ChunkField.METADATA][1]
        pages = _data_pages(file, meta)
        first_rows = _first_rows(file, chunks[leaf], pages, rows)
    except thrift.MALFORMED:
        return None  # Damage is for pyarrow to find and name.
    if first_rows is None or (first_rows[0], first_rows[-1]) != (0, rows):
        return None
    values = [page.values for page in pages]
    if (
        any(a >= b for a, b in pairwise(first_rows))
        or sum(values) != meta[MetaField.VALUES][1]
        or max(values) > most_values
        or pages[-1].end > file.size()
    ):
        return None
    return PagedChunk(file, footer, list(map(thrift.encode, chunks)), leaf, meta, pages, first_rows)
