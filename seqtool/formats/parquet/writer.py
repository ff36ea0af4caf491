"""Writes Parquet, encoding on many threads.

pyarrow encodes a file on one thread. So each row group is encoded separately, and the groups' pages
are joined, untouched and with their checksums, under one footer.
"""

from operator import call
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrow import sizing
from seqtool.arrow.buffers import leaf_types, without_views
from seqtool.arrow.lists import leaf_type
from seqtool.errors import DataError
from seqtool.formats.base import Sink, Writer
from seqtool.formats.options import WriteOptions
from seqtool.formats.parquet import annotations, categories, thrift
from seqtool.formats.parquet.encode import ColumnChunk, ColumnEncoder, LongColumnChunk, can_encode
from seqtool.formats.parquet.footer import (
    MAGIC,
    ChunkField,
    FileField,
    GroupField,
    MetaField,
    PageField,
    add_key_value,
    chunk_at,
    file_ending,
    pages_start,
    read_footer,
)
from seqtool.formats.parquet.methods import WORTHWHILE

_PHYSICAL_TYPES = {"INT32": 1, "INT64": 2, "FLOAT": 4, "DOUBLE": 5, "FIXED_LEN_BYTE_ARRAY": 7}
# What a column costs in each row group, in the footer and in its pages' headers.
_CHUNK_BYTES = 150
_STATISTICS_BYTES = 1000
_SAMPLE_BYTES = 1 << 16  # A smaller chunk does not show whether its column compresses.
# Row groups grow, by at most this factor, until the bytes that each repeats are this share of it.
_MOST_GROWTH, _REPEATED_SHARE = 3.5, 0.005
# A wide table's row groups have this much of each column, up to a limit.
_COLUMN_BYTES, _WIDE_COLUMNS, _WIDE_GROUP_BYTES = 48 << 10, 64, 256 << 20


class RowGroup(NamedTuple):
    rows: int
    chunks: list[ColumnChunk | LongColumnChunk]


def _writable(field: pa.Field) -> pa.Field:
    """Replace the view types that pyarrow cannot write: those in categories or sliced records."""
    has_records = pa.types.is_struct(leaf_type(field.type))
    return field.with_type(without_views(field.type, in_dictionaries_only=not has_records))


def _whole_file(table: pa.Table, options: dict[str, Any]) -> pa.Buffer:
    memory = pa.BufferOutputStream()
    with pq.ParquetWriter(memory, table.schema, **options) as writer:
        if table.num_rows:
            writer.write_table(table, table.num_rows)
    return pa.py_buffer(memory.getvalue().to_pybytes())  # The copy has no unused capacity.


def _pyarrow_options(leaves: list[pq.ColumnSchema], compact: bool) -> dict[str, Any]:
    """Nobody filters on the range of the values inside lists, so those go without statistics."""
    in_lists = [leaf for leaf in leaves if leaf.max_repetition_level]
    floats = {leaf.path for leaf in in_lists if leaf.physical_type in ("FLOAT", "DOUBLE")}
    return {
        "compression": {leaf.path: "zstd" for leaf in leaves},
        "data_page_version": "1.0",
        "use_dictionary": {leaf.path for leaf in leaves},
        # This applies only where no dictionary is used.
        "use_byte_stream_split": floats if compact else set(),
        "write_statistics": {leaf.path for leaf in leaves if not leaf.max_repetition_level},
        "write_page_checksum": True,
        "write_page_index": False,
        "store_schema": False,
    }


def _dictionary_bytes(chunk: ColumnChunk) -> int:
    return int(chunk.meta[MetaField.DATA_OFFSET][1] - pages_start(chunk.meta))


def _repeated_bytes(chunk: ColumnChunk, type_: pa.DataType) -> int:
    """Estimate the bytes that the column will store again in each row group."""
    if size := _dictionary_bytes(chunk):
        entries = thrift.Decoder(bytes(chunk.parts[0][:64])).struct()[PageField.DICTIONARY][1][1][1]
        # If entries are seldom reused, the next group's dictionary will have different ones.
        if chunk.meta[MetaField.VALUES][1] < 3 * entries and not getattr(type_, "ordered", False):
            size = 0
    return _CHUNK_BYTES + size


class ParquetWriter(Writer):
    group_bytes = 3 << 20

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, pa.schema(map(_writable, schema), schema.metadata), options)
        self._compact = options.compact
        try:
            empty_file = pa.BufferReader(_whole_file(pa.Table.from_batches([], self.schema), {}))
        except pa.ArrowNotImplementedError as error:
            reason = f"Parquet cannot hold a column ({error})"
            for field in schema:
                if "struct<>" in str(field.type):
                    reason = f"Parquet cannot hold the empty objects of column {field.name!r}"
            raise DataError(reason, "leave it out with `drop=`, or write .arrow instead") from None
        self._footer = read_footer(empty_file)
        annotations.restore(self._footer, self.schema)
        leaves = list(pq.ParquetFile(empty_file).schema)
        self._options = _pyarrow_options(leaves, self._compact)
        self._options["write_statistics"] -= annotations.intervals_in(self._footer)
        self._is_first = True
        if len(leaves) > _WIDE_COLUMNS:
            self.group_bytes = min(_COLUMN_BYTES * len(leaves), _WIDE_GROUP_BYTES)
        self._encoders: dict[str, ColumnEncoder] = {}
        self._paths: dict[str, list[str]] = {}
        first = 0
        for field in self.schema:
            if can_encode(field.type):
                path = [field.name, *leaves[first].path[len(field.name) :].split(".")[1:]]
                type_and_path: thrift.Struct = {
                    MetaField.TYPE: thrift.i32(_PHYSICAL_TYPES[leaves[first].physical_type]),
                    MetaField.PATH: (
                        thrift.LIST,
                        (thrift.BINARY, [part.encode() for part in path]),
                    ),
                }
                self._encoders[field.name] = ColumnEncoder(field, type_and_path, self._compact)
            own = leaves[first : (first := first + len(leaf_types(field.type)))]
            self._paths[field.name] = [leaf.path for leaf in own]
        self._groups: list[bytes] = []
        self._rows, self._position = 0, sink.write(MAGIC)

    def _options_for(self, names: list[str]) -> dict[str, Any]:
        """The options of only those columns, since pyarrow takes time for each that it is given."""
        paths = [path for name in names for path in self._paths[name]]
        options = self._options | {
            "compression": {p: self._options["compression"][p] for p in paths}
        }
        for name in ("use_dictionary", "use_byte_stream_split", "write_statistics"):
            options[name] = [path for path in paths if path in self._options[name]]
        return options

    def _encode_with_pyarrow(self, table: pa.Table, **changes: Any) -> list[ColumnChunk]:
        file = _whole_file(table, self._options_for(table.column_names) | changes)
        [group] = thrift.items(read_footer(pa.BufferReader(file)), FileField.ROW_GROUPS)
        metas = [chunk[ChunkField.METADATA][1] for chunk in thrift.items(group, GroupField.CHUNKS)]
        return [
            ColumnChunk([file.slice(pages_start(meta), meta[MetaField.STORED_BYTES][1])], meta)
            for meta in metas
        ]

    def _encode_and_tune(self, table: pa.Table) -> list[ColumnChunk]:
        """Encode the first row group, and tune each column's options. A dictionary that does not
        pay is dropped at once. Statistics that quote long texts, and compression that does not pay,
        are dropped from the next group on."""
        chunks = plain = self._encode_with_pyarrow(table)
        if any(_dictionary_bytes(chunk) > _CHUNK_BYTES for chunk in chunks):
            plain = self._encode_with_pyarrow(table, use_dictionary=False)
        types = leaf_types(pa.struct(table.schema))
        for index, chunk in enumerate(chunks):
            meta = chunk.meta
            path = b".".join(thrift.items(meta, MetaField.PATH)).decode()
            if plain[index].size < chunk.size and not pa.types.is_dictionary(types[index]):
                chunks[index] = plain[index]
                self._options["use_dictionary"].discard(path)
            if len(thrift.encode(meta.get(MetaField.STATISTICS, (0, {}))[1])) > _STATISTICS_BYTES:
                self._options["write_statistics"].discard(path)
            size, before = chunks[index].size, chunks[index].meta[MetaField.BYTES][1]
            if not self._compact and size > max(_SAMPLE_BYTES, WORTHWHILE * before):
                self._options["compression"][path] = "none"
        return chunks

    def encode(self, table: pa.Table) -> RowGroup:
        table = table if table.schema == self.schema else table.cast(self.schema)
        our_chunks = {}
        for name, encoder in self._encoders.items():
            if chunk := encoder.encode(table[name].chunks, self._is_first):
                our_chunks[name] = chunk
        rest = table.drop_columns(list(our_chunks))
        # Readers take the categories, and their order, from the first group.
        columns = [
            categories.with_one_dictionary(column, self._is_first) for column in rest.columns
        ]
        rest = pa.Table.from_arrays(columns, schema=rest.schema)
        by_pyarrow = self._encode_and_tune if self._is_first else self._encode_with_pyarrow
        names, step = rest.column_names, sizing.COLUMNS_AT_ONCE
        parts = (rest.select(names[start : start + step]) for start in range(0, len(names), step))
        others = (chunk for part in parts for chunk in by_pyarrow(part))
        chunks = [
            our_chunks.get(field.name) or next(others)
            for field in self.schema
            for _ in leaf_types(field.type)
        ]
        whole = [chunk for chunk in chunks if isinstance(chunk, ColumnChunk)]
        if self._is_first and len(whole) == len(chunks):
            repeated = sum(map(_repeated_bytes, whole, leaf_types(pa.struct(self.schema))))
            growth = repeated / _REPEATED_SHARE / sum(chunk.size for chunk in whole)
            grown = int(ParquetWriter.group_bytes * min(_MOST_GROWTH, growth))
            self.group_bytes = max(self.group_bytes, grown)
        self._is_first = False
        return RowGroup(table.num_rows, chunks)

    def _write_chunk(self, chunk: ColumnChunk | LongColumnChunk) -> thrift.Struct:
        if isinstance(chunk, ColumnChunk):
            self._position += sum(map(self.sink.write, chunk.parts))
            return chunk.meta
        written = []
        for page in self.options.map(call, chunk.pages):
            self._position += sum(map(self.sink.write, page.parts))
            written.append(page._replace(parts=[]))
        return chunk.describe(written)

    def write(self, encoded: RowGroup) -> None:
        chunks, size = [], 0
        for chunk in encoded.chunks:
            start, meta = self._position, self._write_chunk(chunk)
            chunks.append(chunk_at(meta, start))
            size += meta[MetaField.BYTES][1]
        group: thrift.Struct = {
            GroupField.CHUNKS: thrift.structs(chunks),
            GroupField.BYTES: thrift.i64(size),
            GroupField.ROWS: thrift.i64(encoded.rows),
        }
        self._groups.append(thrift.encode(group))
        self._rows += encoded.rows

    def record(self, key: bytes, value: bytes) -> None:
        add_key_value(self._footer, key, value)

    def finish(self) -> None:
        self.sink.write(file_ending(self._footer, self._rows, self._groups))
