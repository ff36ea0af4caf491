"""Parquet, encoded on many threads.

pyarrow encodes a file on one thread. So each row group is encoded as a small file of its own, and
their pages are joined, untouched and with their checksums, under one footer.
"""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.errors import DataError
from seqtool.tables import thrift
from seqtool.tables.writers.base import Sink, Writer

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift.
_FILE_ROWS, _FILE_ROW_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 3, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = 9, 10, 11  # Of the first data, index and dictionary pages.


def _writable(field: pa.Field) -> pa.Field:
    """Polars keeps categories as string views, a dictionary of which pyarrow cannot write."""
    type_ = field.type
    if pa.types.is_dictionary(type_) and pa.types.is_string_view(type_.value_type):
        return field.with_type(pa.dictionary(type_.index_type, pa.string(), type_.ordered))
    return field


def _whole_file(table: pa.Table, options: dict[str, Any]) -> pa.Buffer:
    memory = pa.BufferOutputStream()
    with pq.ParquetWriter(memory, table.schema, **options) as writer:
        if table.num_rows:
            writer.write_table(table, table.num_rows)
    return memory.getvalue()


def _split(file: pa.Buffer) -> tuple[pa.Buffer, thrift.Struct]:
    """A file's pages and its footer."""
    footer_start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    return file[len(_MAGIC) : footer_start], thrift.Decoder(
        file[footer_start:].to_pybytes()
    ).struct()


def _shift(struct: thrift.Struct, fields: tuple[int, ...], distance: int) -> None:
    for number in fields:
        # An offset of 0 means that there is none.
        if struct.get(number, (0, 0))[1]:
            struct[number] = thrift.I64, struct[number][1] + distance


def _column_options(empty_file: pa.Buffer) -> dict[str, Any]:
    """Dictionaries make floats larger and far slower to write. Nobody filters on the range of the
    values inside lists, so those go without statistics."""
    leaves = list(pq.read_metadata(pa.BufferReader(empty_file)).schema)
    floats = [leaf.path for leaf in leaves if leaf.physical_type in ("FLOAT", "DOUBLE")]
    return {
        "compression": "zstd",
        "use_dictionary": [leaf.path for leaf in leaves if leaf.path not in floats],
        "use_byte_stream_split": floats,
        "write_statistics": [leaf.path for leaf in leaves if not leaf.max_repetition_level],
        "write_page_checksum": True,
        "write_page_index": False,
        "store_schema": False,
    }


class ParquetWriter(Writer):
    group_bytes = 3 << 20

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, pa.schema(map(_writable, schema), schema.metadata))
        try:
            empty_file = _whole_file(pa.Table.from_batches([], self.schema), {})
        except pa.ArrowNotImplementedError as error:
            raise DataError(
                f"Parquet cannot hold a column ({error}); write .arrow instead"
            ) from None
        self._footer = _split(empty_file)[1]
        self._options = _column_options(empty_file)
        self._groups: list[bytes] = []
        self._rows = self._page_bytes = 0
        sink.write(_MAGIC)

    def encode(self, table: pa.Table) -> tuple[pa.Buffer, thrift.Struct]:
        table = table if table.schema == self.schema else table.cast(self.schema)
        return _split(_whole_file(table, self._options))

    def write(self, encoded: tuple[pa.Buffer, thrift.Struct]) -> None:
        pages, footer = encoded
        for group in footer[_FILE_ROW_GROUPS][1][1]:
            _shift(group, (_GROUP_OFFSET,), self._page_bytes)
            group.pop(_GROUP_ORDINAL, None)
            for chunk in group[_GROUP_COLUMNS][1][1]:
                _shift(chunk, (_CHUNK_OFFSET,), self._page_bytes)
                _shift(chunk[_CHUNK_METADATA][1], _PAGE_OFFSETS, self._page_bytes)
            self._rows += group[_GROUP_ROWS][1]
            self._groups.append(thrift.encode(group))
        self._page_bytes += self.sink.write(pages)

    def finish(self) -> None:
        self._footer[_FILE_ROWS] = thrift.I64, self._rows
        self._footer[_FILE_ROW_GROUPS] = thrift.LIST, (thrift.STRUCT, self._groups)
        footer = thrift.encode(self._footer)
        self.sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)
