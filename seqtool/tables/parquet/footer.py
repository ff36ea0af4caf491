"""A Parquet file's frame, and the numbers that parquet.thrift gives its fields."""

from enum import IntEnum
from typing import Any

import pyarrow as pa

from seqtool.tables.parquet import thrift

MAGIC = b"PAR1"


class File(IntEnum):
    SCHEMA, ROWS, ROW_GROUPS = 2, 3, 4


class Group(IntEnum):
    CHUNKS, BYTES, ROWS = 1, 2, 3


class Chunk(IntEnum):
    OFFSET, METADATA, OFFSET_INDEX, OFFSET_INDEX_BYTES = 2, 3, 4, 5


class Meta(IntEnum):
    """Of a chunk."""

    TYPE, ENCODINGS, PATH, CODEC, VALUES, BYTES, STORED_BYTES = range(1, 8)
    DATA_OFFSET, DICTIONARY_OFFSET = 9, 11


class Page(IntEnum):
    """A page's header. Each of the last three is a header within it, which starts with its count
    of values."""

    KIND, BYTES, STORED_BYTES, CHECKSUM, DATA = range(1, 6)
    DICTIONARY, DATA_V2 = 7, 8


class Encoding(IntEnum):
    PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY, BYTE_STREAM_SPLIT = 0, 2, 3, 8, 9


def read_footer(file: pa.NativeFile, last_field: int | None = None) -> tuple[int, thrift.Struct]:
    """Where the footer starts, and the footer."""
    end = file.size() - 8
    length = int.from_bytes(file.read_at(4, end), "little")
    return end - length, thrift.Decoder(file.read_at(length, end - length)).struct(last_field)


def ending(footer: thrift.Struct, rows: int, groups: list[Any]) -> bytes:
    """What follows the pages, for a file with that footer's schema and these row groups."""
    own: thrift.Struct = {File.ROWS: thrift.i64(rows), File.ROW_GROUPS: thrift.structs(groups)}
    encoded = thrift.encode({**footer, **own})
    return encoded + len(encoded).to_bytes(4, "little") + MAGIC


def pages_start(meta: thrift.Struct) -> int:
    # Some writers give a dictionary offset of 0 for none.
    return int(meta.get(Meta.DICTIONARY_OFFSET, (0, 0))[1] or meta[Meta.DATA_OFFSET][1])


def moved(meta: thrift.Struct, start: int) -> thrift.Struct:
    """A chunk with that metadata, whose pages now begin at `start`."""
    distance = start - pages_start(meta)
    offsets = [field for field in (Meta.DATA_OFFSET, Meta.DICTIONARY_OFFSET) if field in meta]
    shifted: thrift.Struct = {field: thrift.i64(meta[field][1] + distance) for field in offsets}
    return {Chunk.OFFSET: thrift.i64(0), Chunk.METADATA: (thrift.STRUCT, {**meta, **shifted})}


def leaf_count(type_: pa.DataType) -> int:
    """How many Parquet columns a field of this type takes."""
    type_ = getattr(type_, "storage_type", type_)
    return sum(leaf_count(type_.field(i).type) for i in range(type_.num_fields)) or 1
