"""Parquet, encoded on many threads.

pyarrow encodes a file on one thread. So each row group is encoded by itself, and the groups' pages
are joined, untouched and with their checksums, under one footer.
"""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.errors import DataError
from seqtool.tables.buffers import leaf_types, without_views
from seqtool.tables.parquet import annotations, thrift
from seqtool.tables.parquet.encode import can_encode, encode_chunk
from seqtool.tables.parquet.footer import (
    MAGIC,
    Chunk,
    File,
    Group,
    Meta,
    ending,
    moved,
    pages_start,
    read_footer,
)
from seqtool.tables.writers.base import Sink, Writer

_PHYSICAL_TYPES = {"INT32": 1, "INT64": 2, "FLOAT": 4, "DOUBLE": 5}


class RowGroup(NamedTuple):
    rows: int
    chunks: list[tuple[Any, thrift.Struct]]  # Each Parquet column's pages and metadata.


def _writable(field: pa.Field) -> pa.Field:
    return field.with_type(without_views(field.type, in_dictionaries_only=True))


def _whole_file(table: pa.Table, options: dict[str, Any]) -> pa.Buffer:
    memory = pa.BufferOutputStream()
    with pq.ParquetWriter(memory, table.schema, **options) as writer:
        if table.num_rows:
            writer.write_table(table, table.num_rows)
    return memory.getvalue()


def _pyarrow_options(leaves: list[pq.ColumnSchema]) -> dict[str, Any]:
    """Dictionaries make floats in lists larger and far slower to write. Nobody filters on the range
    of the values inside lists, so those go without statistics."""
    floats = [
        x.path for x in leaves if x.max_repetition_level and x.physical_type in ("FLOAT", "DOUBLE")
    ]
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

    def __init__(self, sink: Sink, schema: pa.Schema, compact: bool = False) -> None:
        super().__init__(sink, pa.schema(map(_writable, schema), schema.metadata))
        self._compact = compact
        try:
            empty_file = pa.BufferReader(_whole_file(pa.Table.from_batches([], self.schema), {}))
        except pa.ArrowNotImplementedError as error:
            raise DataError(
                f"Parquet cannot hold a column ({error}); write .arrow instead"
            ) from None
        self._footer = read_footer(empty_file)
        annotations.restore(self._footer, self.schema)
        leaves = list(pq.ParquetFile(empty_file).schema)
        self._options = _pyarrow_options(leaves)
        # The type and path of each column whose pages are encoded here.
        self._own: dict[str, thrift.Struct] = {}
        first = 0
        for field in self.schema:
            if can_encode(field.type):
                path = [field.name, *leaves[first].path[len(field.name) + 1 :].split(".")]
                self._own[field.name] = {
                    Meta.TYPE: thrift.i32(_PHYSICAL_TYPES[leaves[first].physical_type]),
                    Meta.PATH: (thrift.LIST, (thrift.BINARY, [part.encode() for part in path])),
                }
            first += len(leaf_types(field.type))
        self._groups: list[bytes] = []
        self._rows, self._position = 0, sink.write(MAGIC)

    def _by_pyarrow(self, table: pa.Table) -> list[tuple[Any, thrift.Struct]]:
        file = _whole_file(table, self._options)
        [group] = thrift.items(read_footer(pa.BufferReader(file)), File.ROW_GROUPS)
        metas = [chunk[Chunk.METADATA][1] for chunk in thrift.items(group, Group.CHUNKS)]
        return [(file.slice(pages_start(meta), meta[Meta.STORED_BYTES][1]), meta) for meta in metas]

    def encode(self, table: pa.Table) -> RowGroup:
        table = table if table.schema == self.schema else table.cast(self.schema)
        own = {
            name: chunk
            for name, named in self._own.items()
            if (chunk := encode_chunk(table[name].chunks, self.schema.field(name).nullable, named))
        }
        rest = table.drop_columns(list(own))
        others = iter(self._by_pyarrow(rest) if rest.num_columns else ())
        chunks = [
            own.get(field.name) or next(others)
            for field in self.schema
            for _ in leaf_types(field.type)
        ]
        return RowGroup(table.num_rows, chunks)

    def write(self, encoded: RowGroup) -> None:
        chunks = []
        for pages, meta in encoded.chunks:
            chunks.append(moved(meta, self._position))
            self._position += self.sink.write(pages)
        group: thrift.Struct = {
            Group.CHUNKS: thrift.structs(chunks),
            Group.BYTES: thrift.i64(sum(meta[Meta.BYTES][1] for _, meta in encoded.chunks)),
            Group.ROWS: thrift.i64(encoded.rows),
        }
        self._groups.append(thrift.encode(group))
        self._rows += encoded.rows

    def finish(self) -> None:
        self.sink.write(ending(self._footer, self._rows, self._groups))
