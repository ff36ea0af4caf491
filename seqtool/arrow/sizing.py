"""Sets the size of batches, and measures and splits them."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.categories import categories_in

# Batches are sized by their contents, since a row may be ten bytes or ten megabytes.
# Read it through this module, so that a test which changes it changes it everywhere.
BATCH_BYTES = 4 << 20
# Only a large row makes a batch this many times as large. All threads then share its work.
LARGE_BATCHES = 4
# pyarrow keeps buffers for each column that it decodes or encodes, so it gets this many at a time.
COLUMNS_AT_ONCE = 128


def batch_size_factor(columns: int) -> float:
    """Return how many times larger a wide table's batches are. Each column costs time per batch."""
    return min(16, max(1, columns / 256))


def slices(batch: pa.RecordBatch, limit: float) -> Iterator[pa.RecordBatch]:
    """Split the batch into parts of at most about `limit` bytes, or of one row."""
    if batch.num_rows > 1 and batch.get_total_buffer_size() > 1.5 * limit:
        size = batch_bytes(batch)
        if size > 1.5 * limit:
            step = max(1, batch.num_rows // math.ceil(size / limit))
            for start in range(0, batch.num_rows, step):
                yield from slices(batch.slice(start, step), limit)
            return
    yield batch


def batch_bounds(row_bytes: Array, limit: float) -> list[int]:
    """Return the row numbers that cut rows into batches of about `limit` bytes, or of one row."""
    ends = (np.diff(np.cumsum(row_bytes) // limit) > 0) | (row_bytes[:-1] > limit)
    return [0, *(np.flatnonzero(ends) + 1).tolist(), len(row_bytes)]


def batch_bytes(batch: pa.RecordBatch) -> int:
    return sum(_column_bytes(column) for column in batch.columns)


def _column_bytes(column: pa.Array) -> int:
    """Return the bytes that a column's rows take, without what they share with other slices."""
    if isinstance(column, pa.NumericArray):  # Quicker, for wide tables.
        return len(column) * int(column.type.byte_width)
    if pa.types.is_dictionary(column.type):
        return int(column.indices.nbytes)
    try:
        shared = categories_in(column) if column.type.num_fields else ()
        return int(column.nbytes - sum(part.dictionary.nbytes for part in shared))
    except pa.ArrowTypeError:  # pyarrow cannot measure a slice of its view types.
        return 16 * len(column)
