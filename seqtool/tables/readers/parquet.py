"""Parquet, in flat memory, with page checksums verified."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.tables.readers.base import BATCH_BYTES, OpenTable, Piece, ready

# A row group up to this size is decoded whole, beside others; a larger one is streamed.
_WHOLE_GROUP_BYTES = 4 * BATCH_BYTES
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}


def _open(file: pa.NativeFile, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    # Without these settings pyarrow holds whole row groups in memory.
    return pq.ParquetFile(
        file,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=1 << 20,
        page_checksum_verification=True,
    )


def _leaf_count(type_: pa.DataType) -> int:
    type_ = getattr(type_, "storage_type", type_)
    return sum(_leaf_count(type_.field(i).type) for i in range(type_.num_fields)) or 1


def _leaves(schema: pa.Schema, columns: list[str]) -> list[int]:
    """The Parquet columns under these fields. Names will not do: one may hold a dot."""
    owners = [field.name for field in schema for _ in range(_leaf_count(field.type))]
    return [leaf for leaf, owner in enumerate(owners) if owner in columns]


def _decoded_bytes(group: pq.RowGroupMetaData, leaves: list[int]) -> int:
    chunks = map(group.column, leaves)
    return sum(
        max(c.total_uncompressed_size, c.num_values * _VALUE_BYTES.get(c.physical_type, 8))
        for c in chunks
    )


def _whole(
    file: pa.NativeFile, metadata: pq.FileMetaData, groups: list[int], leaves: list[int]
) -> list[pa.RecordBatch]:
    table = _open(file, metadata).reader.read_row_groups(groups, leaves, use_threads=False)
    batches: list[pa.RecordBatch] = table.to_batches()
    return batches


def _streamed(
    file: pa.NativeFile, metadata: pq.FileMetaData, group: int, leaves: list[int], size: int
) -> Iterator[pa.RecordBatch]:
    reader = _open(file, metadata).reader
    usual_rows = max(1, metadata.row_group(group).num_rows * BATCH_BYTES // size)
    for batch in reader.iter_batches(usual_rows, [group], leaves, use_threads=False):
        # Rows may be far larger here than on average, as in a file that is sorted by length.
        fitting = batch.num_rows * BATCH_BYTES // max(1, batch.get_total_buffer_size())
        reader.set_batch_size(max(1, min(usual_rows, 2 * fitting)))
        yield batch


def _pieces(
    file: pa.NativeFile, metadata: pq.FileMetaData, schema: pa.Schema, columns: list[str]
) -> Iterator[Piece]:
    leaves = _leaves(schema, columns)
    waiting: list[int] = []
    waiting_bytes = 0
    for group in range(metadata.num_row_groups):
        size = _decoded_bytes(metadata.row_group(group), leaves)
        if waiting and waiting_bytes + size > BATCH_BYTES:
            yield partial(_whole, file, metadata, waiting, leaves)
            waiting, waiting_bytes = [], 0
        if size > _WHOLE_GROUP_BYTES:
            yield from map(ready, _streamed(file, metadata, group, leaves, size))
        else:
            waiting.append(group)
            waiting_bytes += size
    if waiting:
        yield partial(_whole, file, metadata, waiting, leaves)


def open_parquet(file: pa.NativeFile) -> OpenTable:
    parquet = _open(file)
    metadata, schema = parquet.metadata, parquet.schema_arrow
    return OpenTable("parquet", schema, metadata.num_rows, partial(_pieces, file, metadata, schema))
