"""Reads and writes a Parquet file's footer and page headers, by parquet.thrift's field numbers."""

import re
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import damaged
from seqtool.formats.parquet import thrift

MAGIC, ENCRYPTED_MAGIC = b"PAR1", b"PARE"
# We store the footer's length and checksum in `created_by`, which any program that writes a footer
# replaces. Using the format's field for extensions would make fastparquet read past the footer.
_BUILD = b" (build seqtool-%08x-%08x)"
_CHECKSUM = re.compile(rb" \(build seqtool-([0-9a-f]{8})-([0-9a-f]{8})\)")
_TRAILER = b"SQT1"  # Earlier versions put a checksum and this after the footer's end.
_PAGE_HEADER_BYTES = 1 << 14  # Enough for a header with statistics.


class FileField(IntEnum):
    SCHEMA, ROWS, ROW_GROUPS, KEY_VALUES, CREATED_BY = range(2, 7)


class GroupField(IntEnum):
    CHUNKS, BYTES, ROWS = 1, 2, 3


class ChunkField(IntEnum):
    OFFSET, METADATA, ENCRYPTION = 2, 3, 8


class MetaField(IntEnum):
    """The fields of a column chunk's metadata."""

    TYPE, ENCODINGS, PATH, CODEC, VALUES, BYTES, STORED_BYTES = range(1, 8)
    DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS = 9, 11, 12


class StatisticsField(IntEnum):
    NULLS, MAX, MIN = 3, 5, 6


class PageKind(IntEnum):
    DATA, DICTIONARY, DATA_V2 = 0, 2, 3


class PageField(IntEnum):
    """The fields of a page's header. The last three are inner headers, which start with a count."""

    KIND, BYTES, STORED_BYTES, CHECKSUM, DATA = range(1, 6)
    DICTIONARY, DATA_V2 = 7, 8


class Encoding(IntEnum):
    PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY, BYTE_STREAM_SPLIT = 0, 2, 3, 8, 9


def _matches_checksum(footer: bytes) -> bool:
    if footer.endswith(_TRAILER):
        return footer[-8:-4] == zlib.crc32(footer[:-8]).to_bytes(4, "little")
    found = _CHECKSUM.match(footer, max(0, footer.rfind(_BUILD[:16])))
    # A footer of another length has been edited, as fastparquet does to append rows.
    if not found or int(found[1], 16) != len(footer):
        return True
    return int(found[2], 16) == zlib.crc32(footer[: found.start()] + footer[found.end() :])


def footer_bytes(file: pa.NativeFile) -> bytes:
    end = max(0, file.size() - 8)
    tail = file.read_at(8, end)
    length = int.from_bytes(tail[:4], "little")
    if tail[4:] != MAGIC or not 0 < length <= end:
        raise pa.ArrowInvalid("it does not end with a Parquet footer")
    footer: bytes = file.read_at(length, end - length)
    if not _matches_checksum(footer):
        raise damaged("its footer does not match its checksum")
    return footer


def read_footer(file: pa.NativeFile) -> thrift.Struct:
    return thrift.Decoder(footer_bytes(file)).struct()


def framed(footer: bytes) -> bytes:
    """Append the footer's length and the magic bytes, which end a Parquet file."""
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def file_ending(footer: thrift.Struct, rows: int, groups: list[Any]) -> bytes:
    """Return the bytes that follow the pages: `footer` with these row groups and our checksum."""
    changes: thrift.Struct = {
        FileField.ROWS: thrift.i64(rows),
        FileField.ROW_GROUPS: thrift.structs(groups),
    }
    blank = _BUILD % (0, 0)
    changes[FileField.CREATED_BY] = thrift.BINARY, footer[FileField.CREATED_BY][1] + blank
    before, _, after = thrift.encode({**footer, **changes}).rpartition(blank)
    length = len(before) + len(blank) + len(after)
    return framed(before + _BUILD % (length, zlib.crc32(before + after)) + after)


def add_key_value(footer: thrift.Struct, key: bytes, value: bytes) -> None:
    pairs = thrift.items(footer, FileField.KEY_VALUES) if FileField.KEY_VALUES in footer else []
    pair = {1: (thrift.BINARY, key), 2: (thrift.BINARY, value)}
    footer[FileField.KEY_VALUES] = thrift.structs([*pairs, pair])


def pages_start(meta: thrift.Struct) -> int:
    # Some writers give a dictionary offset of 0 for none.
    return int(meta.get(MetaField.DICTIONARY_OFFSET, (0, 0))[1] or meta[MetaField.DATA_OFFSET][1])


class Page(NamedTuple):
    header: thrift.Struct
    start: int
    body: int  # Where the header ends.
    end: int


def pages_in(file: pa.NativeFile, start: int, size: int) -> Iterator[Page]:
    """Yield the pages of the column chunk that takes `size` bytes from `start`."""
    last = start + size
    while start < last:
        decoder = thrift.Decoder(file.read_at(min(_PAGE_HEADER_BYTES, last - start), start))
        header = decoder.struct()
        body = start + decoder.position
        end = body + max(0, header[PageField.STORED_BYTES][1])
        yield Page(header, start, body, end)
        start = end


def chunk_at(meta: thrift.Struct, start: int) -> thrift.Struct:
    """Return the footer's entry for a chunk with metadata `meta` whose pages begin at `start`."""
    distance = start - pages_start(meta)
    offsets = [
        field for field in (MetaField.DATA_OFFSET, MetaField.DICTIONARY_OFFSET) if field in meta
    ]
    shifted: thrift.Struct = {field: thrift.i64(meta[field][1] + distance) for field in offsets}
    return {
        ChunkField.OFFSET: thrift.i64(0),
        ChunkField.METADATA: (thrift.STRUCT, {**meta, **shifted}),
    }
