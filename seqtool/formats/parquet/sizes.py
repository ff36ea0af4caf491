"""Estimates a column chunk's decoded size, which may be any multiple of its size on disk."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Page, PageField, pages_in
from seqtool.formats.parquet.pages import PAGE_CODECS

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_PAGE_BYTES = 1 << 20
# A text chunk is not inspected if it stays below this even with each value as large as the chunk.
_HARMLESS_BYTES = 1 << 19
_PREFIXED_TEXT_BYTES = 4096  # A guess: a DELTA_BYTE_ARRAY value may repeat the whole previous one.
_SEARCHED_BYTES = 2 << 20  # Writers stop at 1 MB; a larger dictionary lists categories.
_MANY_CATEGORIES_BYTES, _SHORT_TEXT_BYTES = 1 << 20, 256


class Leaf(NamedTuple):
    """A Parquet column. An Arrow field has one for each leaf of its type."""

    owner: str  # The Arrow field's name. The path does not give it, since a name may hold a dot.
    path: str
    physical_type: str
    value_bytes: int
    type: pa.DataType
    # Arrow stores all the values of a null fixed-size list. These are the most values that one null
    # can stand for: directly in a row, and inside a variable-length list.
    row_width: int
    entry_width: int


class Extent(NamedTuple):
    """The estimated size of a column chunk."""

    values: int
    bytes: int  # Once decoded.
    page_bytes: int  # Roughly the memory that its pages take while it is streamed.
    category_bytes: int  # The size of the dictionary that comes with each batch, if any.
    as_text: bool  # Whether the categories are too many for that, and are read as text.


def _widths(type_: pa.DataType) -> list[tuple[pa.DataType, int, int]]:
    """Return the type, `row_width` and `entry_width` of each leaf of a type."""
    type_ = getattr(type_, "storage_type", type_)
    below = [leaf for i in range(type_.num_fields) for leaf in _widths(type_.field(i).type)]
    if pa.types.is_fixed_size_list(type_):
        return [(leaf, row * type_.list_size, entry) for leaf, row, entry in below]
    if pa.types.is_struct(type_):
        return below
    return [(leaf, 1, max(row, entry)) for leaf, row, entry in below] or [(type_, 1, 1)]


def _value_bytes(column: pq.ColumnSchema, type_: pa.DataType) -> int:
    if type_ == pa.float16():
        return 2
    return _VALUE_BYTES.get(column.physical_type, max(8, column.length))


def leaves_of(schema: pa.Schema, stored: pq.ParquetSchema) -> list[Leaf]:
    widths = [(field.name, leaf) for field in schema for leaf in _widths(field.type)]
    return [
        Leaf(name, x.path, x.physical_type, _value_bytes(x, w[0]), *w)
        for (name, w), x in zip(widths, stored, strict=True)
    ]


def chunk_pages(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> Iterator[Page]:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return pages_in(file, start, chunk.total_compressed_size)


def _dictionary_sizes(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    """Return the size of a dictionary of texts, and the bytes to allow per value. That is the mean
    entry's size, unless the longest entry, which may be the one that repeats, is far longer."""
    size = mean = 0
    try:
        [(header, _, body, _)] = islice(chunk_pages(file, chunk), 1)
        count = header[PageField.DICTIONARY][1][1][1]
        size = min(header[PageField.BYTES][1], chunk.total_uncompressed_size)
        mean = size // count
        if count == chunk.num_values or size > _SEARCHED_BYTES:
            return size, mean
        page = file.read_at(min(max(0, header[PageField.STORED_BYTES][1]), file.size()), body)
        if codec := PAGE_CODECS[chunk.compression]:
            page = pa.decompress(page, size, codec, asbytes=True)
    except (*thrift.MALFORMED, ZeroDivisionError, OSError, pa.ArrowNotImplementedError):
        return size, mean  # There is no dictionary, or there is damage that pyarrow will report.
    at = longest = 0
    while at < len(page):
        length = int.from_bytes(page[at : at + 4], "little")
        at += 4 + length
        longest = max(longest, length)
    return size, max(mean, min(longest, size) // 4)


def extent_of(
    file: pa.NativeFile, leaf: Leaf, chunk: pq.ColumnChunkMetaData, rows: int, nulls: int
) -> Extent:
    stored, values = chunk.total_uncompressed_size, chunk.num_values
    dictionary = text = 0
    if leaf.physical_type == "BYTE_ARRAY":
        if stored * values < _HARMLESS_BYTES:
            text = max(0, stored)
        elif "DELTA_BYTE_ARRAY" in chunk.encodings:
            text = _PREFIXED_TEXT_BYTES
        else:
            dictionary, text = _dictionary_sizes(file, chunk)
    is_category = pa.types.is_dictionary(leaf.type)
    many = dictionary > _MANY_CATEGORIES_BYTES and text < _SHORT_TEXT_BYTES
    as_text = is_category and many and not leaf.type.ordered
    coded = is_category and not as_text
    filled = max(values + nulls * (leaf.entry_width - 1), rows * leaf.row_width)
    size = max(stored, filled * (leaf.value_bytes + (0 if coded else max(0, text))))
    return Extent(values, size, min(stored, _PAGE_BYTES), dictionary if coded else 0, as_text)
