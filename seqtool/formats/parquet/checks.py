"""Checks what pyarrow decodes against the footer, since pyarrow stops silently where pages end."""

from collections import Counter
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrow.buffers import is_string, leaf_types, to_numpy
from seqtool.errors import DataError, damaged
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import PageField
from seqtool.formats.parquet.sizes import Leaf, chunk_pages


def bad_text(column: str) -> DataError:
    return DataError(f"column {column!r} holds text that is not UTF-8, or is damaged")


def check_chunk(file: pa.NativeFile, leaf: Leaf, chunk: pq.ColumnChunkMetaData, rows: int) -> None:
    """Check that what the footer says of a chunk agrees with its schema, rows and first page."""
    column = f"column {leaf.owner!r}"
    if chunk.path_in_schema not in ("", leaf.path) or chunk.physical_type != leaf.physical_type:
        raise damaged(f"its footer gives {column} two names or types")
    # With more values than rows, some list is not null, so there must be `width` values at least.
    # Arrow would allocate the null lists in full before it checks.
    width = max(leaf.row_width, leaf.entry_width)
    if chunk.num_values < rows or (chunk.num_values > rows and width > max(chunk.num_values, 1e6)):
        raise damaged(f"its footer gives {column} too few values")
    shrunk = chunk.total_compressed_size != chunk.total_uncompressed_size
    if shrunk and chunk.compression == "UNCOMPRESSED":
        [first] = islice(chunk_pages(file, chunk), 1)
        if first.header[PageField.BYTES] != first.header[PageField.STORED_BYTES]:
            raise damaged(f"{column} is compressed, and its footer says that it is not")


def check_page_sizes(file: pa.NativeFile, leaf: Leaf, chunk: pq.ColumnChunkMetaData) -> None:
    """Refuse a page larger than its chunk: pyarrow would allocate up to 2 GB to stream it."""
    largest = 0
    with suppress(*thrift.MALFORMED):  # pyarrow will report that damage.
        for page in chunk_pages(file, chunk):
            largest = max(largest, page.end - page.body)
    if largest > chunk.total_compressed_size:
        raise damaged(f"a page of column {leaf.owner!r} claims to be larger than the column")


def _stored_values(array: pa.Array) -> int:
    """Count values as Parquet does, over all leaves: a list that is null or empty counts as one."""
    array = getattr(array, "storage", array)
    if not array.type.num_fields or not len(array):
        return len(array)
    if pa.types.is_struct(array.type):
        return sum(map(_stored_values, array.flatten()))
    if size := getattr(array.type, "list_size", 0):
        start, count = array.offset * size, len(array) * size
        others = array.null_count * (1 - size)  # Arrow fills a null list with `size` nulls.
    elif pa.types.is_fixed_size_list(array.type):
        start, count, others = 0, 0, len(array)
    else:
        offsets = to_numpy(array.offsets)
        lengths = to_numpy(array.sizes) if hasattr(array, "sizes") else np.diff(offsets)
        start, count, others = offsets[0], lengths.sum(), np.count_nonzero(lengths == 0)
    inner = _stored_values(array.values.slice(start, count))
    return inner + int(others) * len(leaf_types(array.type))


class CountCheck:
    """Checks that the batches of one read add up to `rows`, and to `values` for each column."""

    def __init__(self, rows: int, values: Counter[str]) -> None:
        self._rows, self._values = rows, values
        self._rows_seen, self._values_seen = 0, Counter[str]()

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._rows_seen += batch.num_rows
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if len(column) != batch.num_rows:
                raise damaged("its columns differ in length")
            self._values_seen[name] += _stored_values(column)
            if any(is_string(getattr(t, "value_type", t)) for t in leaf_types(column.type)):
                try:
                    column.validate(full=True)
                except pa.ArrowInvalid:
                    raise bad_text(name) from None
        return batch

    def close(self) -> None:
        if self._rows_seen != self._rows:
            raise damaged(f"pages that should hold {self._rows:,} rows hold {self._rows_seen:,}")
        for name, count in self._values.items():
            if (seen := self._values_seen[name]) != count:
                raise damaged(
                    f"pages of column {name!r} that should hold {count:,} values hold {seen:,}"
                )
