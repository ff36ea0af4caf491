"""How large a column chunk is once decoded, which may be any number of times its size on disk."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.tables.parquet import thrift
from seqtool.tables.parquet.footer import Page

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_CODECS = {"LZ4": "lz4_raw"}
# Text whose every value could be all of its chunk, and still stay below this, is not looked into.
_HARMLESS_BYTES = 1 << 19
_PREFIXED_TEXT_BYTES = 4096  # A guess: such a value may repeat all of the one before it.


class Leaf(NamedTuple):
    """A Parquet column."""

    owner: str  # Its field. Paths will not do for this: a name may hold a dot.
    path: str
    physical_type: str
    value_bytes: int
    is_category: bool
    # Arrow gives a null fixed-size list all its values. These are the most that one null can stand
    # for: in a row, and inside a list of any length.
    row_width: int
    entry_width: int


def _widths(type_: pa.DataType) -> list[tuple[bool, int, int]]:
    type_ = getattr(type_, "storage_type", type_)
    below = [leaf for i in range(type_.num_fields) for leaf in _widths(type_.field(i).type)]
    if pa.types.is_fixed_size_list(type_):
        return [(category, row * type_.list_size, entry) for category, row, entry in below]
    if pa.types.is_struct(type_):
        return below
    inside = [(category, 1, max(row, entry)) for category, row, entry in below]
    return inside or [(pa.types.is_dictionary(type_), 1, 1)]


def leaves_of(schema: pa.Schema, stored: pq.ParquetSchema) -> list[Leaf]:
    widths = [(field.name, leaf) for field in schema for leaf in _widths(field.type)]
    return [
        Leaf(name, x.path, x.physical_type, _VALUE_BYTES.get(x.physical_type, max(8, x.length)), *w)
        for (name, w), x in zip(widths, stored, strict=True)
    ]


def _entry_bytes(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> int:
    """What to allow for each text of a dictionary: the mean, unless the longest, which may be
    the one that repeats, is far longer."""
    start, mean = chunk.dictionary_page_offset or chunk.data_page_offset, 0
    try:
        decoder = thrift.Decoder(file.read_at(64, start))
        header = decoder.struct()
        size, count = header[Page.BYTES][1], header[Page.DICTIONARY][1][1][1]
        if count >= chunk.num_values or size > chunk.total_uncompressed_size:
            return 0
        mean = size // count
        stored = min(header[Page.STORED_BYTES][1], chunk.total_compressed_size)
        page = file.read_at(min(stored, file.size()), start + decoder.position)
        if (codec := chunk.compression) != "UNCOMPRESSED":
            page = pa.decompress(page, size, _CODECS.get(codec, codec), asbytes=True)
    except (*thrift.MALFORMED, ZeroDivisionError, OSError, pa.ArrowNotImplementedError):
        return mean  # There is no dictionary, or damage that is for pyarrow to name.
    at = longest = 0
    while at < len(page):
        length = int.from_bytes(page[at : at + 4], "little")
        at += 4 + length
        longest = max(longest, length)
    return int(max(mean, min(longest, size) // 4))


def decoded_bytes(file: pa.NativeFile, leaf: Leaf, chunk: pq.ColumnChunkMetaData, rows: int) -> int:
    size, each = chunk.total_uncompressed_size, leaf.value_bytes
    if leaf.physical_type == "BYTE_ARRAY" and not leaf.is_category:
        if size * chunk.num_values < _HARMLESS_BYTES:
            each += size
        elif "DELTA_BYTE_ARRAY" in chunk.encodings:
            each += _PREFIXED_TEXT_BYTES
        else:
            each += _entry_bytes(file, chunk)
    return int(max(size, max(chunk.num_values, rows * leaf.row_width) * each))
