"""Finds, reads, verifies and decompresses the pages of a column chunk of numbers."""

import zlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrays import Array
from seqtool.errors import DataError, damaged
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding, Page, PageField, PageKind, pages_in

# Hadoop's LZ4 is left to pyarrow, which calls it UNKNOWN.
PAGE_CODECS = {
    "UNCOMPRESSED": "",
    "SNAPPY": "snappy",
    "GZIP": "gzip",
    "BROTLI": "brotli",
    "LZ4": "lz4_raw",
    "ZSTD": "zstd",
}
HUGE_PAGE_BYTES = 16 << 20  # DuckDB's pages reach 100 MB.
INDEXED = Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY
_ENCODINGS = Encoding.PLAIN, Encoding.BYTE_STREAM_SPLIT, *INDEXED
_V2_IS_COMPRESSED = 7


class PageHeader(NamedTuple):
    kind: int
    entries: int  # The number of level pairs, or of values in a dictionary page.
    encoding: int
    start: int  # Where the page's body starts in the file.
    end: int
    size: int  # The size of the body once decompressed.
    checksum: int | None
    codec: str
    # A version 2 data page stores its levels before the values, uncompressed.
    repetition_bytes: int = 0
    definition_bytes: int = 0


class Body(NamedTuple):
    """A decompressed page, split into its repetition levels, definition levels and values."""

    header: PageHeader
    repetition: Array
    definition: Array
    values: Array


def _counts(struct: thrift.Struct, *fields: int) -> list[int]:
    if any(struct[f][0] != thrift.I32 or not 0 <= struct[f][1] < 1 << 31 for f in fields):
        raise ValueError
    return [struct[field][1] for field in fields]


def _header(page: Page, codec: str) -> PageHeader:
    """Parse a page's header. Raises one of `thrift.MALFORMED` unless we can decode the page."""
    fields, levels = page.header, [0, 0]
    kind, size, stored = _counts(fields, PageField.KIND, PageField.BYTES, PageField.STORED_BYTES)
    if kind == PageKind.DICTIONARY:
        count, encoding = _counts(fields[PageField.DICTIONARY][1], 1, 2)
        is_known = encoding in (Encoding.PLAIN, Encoding.PLAIN_DICTIONARY)
    elif kind == PageKind.DATA:
        count, encoding, *level_encodings = _counts(fields[PageField.DATA][1], 1, 2, 3, 4)
        is_known = encoding in _ENCODINGS and level_encodings == [Encoding.RLE] * 2
    else:
        inner = fields[PageField.DATA_V2][1]
        count, encoding, *levels = _counts(inner, 1, 4, 6, 5)
        is_known = encoding in _ENCODINGS and kind == PageKind.DATA_V2
        if _V2_IS_COMPRESSED in inner and inner[_V2_IS_COMPRESSED][0] == thrift.FALSE:
            codec = ""
    if not is_known or sum(levels) > min(size, stored) or (size != stored and not codec):
        raise ValueError
    checksum = fields[PageField.CHECKSUM][1] & 0xFFFFFFFF if PageField.CHECKSUM in fields else None
    return PageHeader(kind, count, encoding, page.body, page.end, size, checksum, codec, *levels)


def find_pages(
    file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, most_pages: float, small_bytes: float
) -> tuple[pa.NativeFile, list[PageHeader]] | None:
    """Return the file to read a chunk's pages from, and their headers. A small chunk is read at
    once, and the file is then that copy in memory.

    Returns None to leave the chunk to pyarrow, which decodes other encodings and reports damage.
    """
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    size = chunk.total_compressed_size
    if chunk.compression not in PAGE_CODECS or not 0 < start < start + size <= file.size():
        return None
    if size <= small_bytes:
        file, start = pa.BufferReader(_read(file, start, start + size)), 0
    headers: list[PageHeader] = []
    try:
        for page in pages_in(file, start, size):
            headers.append(_header(page, PAGE_CODECS[chunk.compression]))
            if len(headers) > most_pages:
                return None
    except thrift.MALFORMED:
        return None
    data = headers[1:] if headers[0].kind == PageKind.DICTIONARY else headers
    is_valid = (
        headers[-1].end == start + size
        and all(header.kind != PageKind.DICTIONARY for header in data)
        and sum(header.entries for header in data) == chunk.num_values
    )
    return (file, headers) if is_valid else None


def _read(file: pa.NativeFile, start: int, end: int) -> Array:
    # Arrow's pool may keep freed memory, which is quicker, but unfit for huge pages.
    is_huge = end - start > HUGE_PAGE_BYTES
    data = np.empty(end - start, np.uint8) if is_huge else pa.allocate_buffer(end - start)
    if file.get_stream(start, end - start).readinto(data) != end - start:
        raise DataError("it is cut short")
    return np.frombuffer(data, np.uint8)


def _decompressed(data: Array, size: int, codec: str) -> Array:
    """Decompress exactly `size` bytes. `pa.decompress` checks the size only for zstd, and with
    other codecs it could return uninitialised bytes."""
    if not size or not codec:
        return data[:size]
    if codec in ("gzip", "brotli"):
        whole = pa.CompressedInputStream(pa.BufferReader(data), codec).read_buffer(size + 1)
    else:
        pool = None
        if size > HUGE_PAGE_BYTES and "mimalloc" in pa.supported_memory_backends():
            pool = pa.mimalloc_memory_pool()  # Unlike the system's allocator, it uses huge pages.
            pool.release_unused()  # Frees the previous page.
        whole = pa.decompress(data, size, codec, memory_pool=pool)
    is_right = len(whole) == size
    if codec == "snappy":
        is_right = thrift.Decoder(data[:5].tobytes()).unsigned() == size
    elif codec == "lz4_raw":
        with suppress(OSError):  # If the data fits in one byte less, the size is wrong.
            pa.decompress(data, size - 1, codec)
            is_right = False
    if not is_right:
        raise damaged("a page is not of the size that its header gives")
    return np.frombuffer(whole, np.uint8)


def _levels_and_rest(data: Array) -> tuple[Array, Array]:
    end = 4 + int.from_bytes(data[:4].tobytes(), "little")
    if end > len(data):
        raise damaged("a page's levels are longer than the page")
    return data[4:end], data[end:]


def _body(header: PageHeader, data: Array) -> Body:
    if header.checksum is not None and zlib.crc32(data.data) != header.checksum:
        raise damaged("a page does not match its checksum")
    middle, end = header.repetition_bytes, header.repetition_bytes + header.definition_bytes
    repetition, definition = data[:middle], data[middle:end]
    values = _decompressed(data[end:], header.size - end, header.codec)
    if header.kind == PageKind.DATA:
        repetition, values = _levels_and_rest(values)
        definition, values = _levels_and_rest(values)
    return Body(header, repetition, definition, values)


def load_pages(file: pa.NativeFile, headers: list[PageHeader]) -> list[Body]:
    """Read, verify and decompress consecutive pages."""
    first = headers[0].start
    data = _read(file, first, headers[-1].end)
    return [_body(header, data[header.start - first : header.end - first]) for header in headers]
