"""What every reader offers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.tables.buffers import categories_in

# Batches are sized by their contents, since a row may be ten bytes or ten megabytes.
BATCH_BYTES = 4 << 20

# Decodes the next few batches. Pieces of one table may run at once, on any threads.
Piece: TypeAlias = Callable[[], list[pa.RecordBatch]]


class OpenTable(NamedTuple):
    format: str
    schema: pa.Schema
    rows: int | None  # None if only reading it tells.
    # Takes the columns that are wanted, and the number of threads that will decode them.
    pieces: Callable[[list[str], int], Iterator[Piece]]


def widening(columns: int) -> float:
    """How many times larger a wide table's batches are, since each column of each takes time."""
    return min(16, max(1, columns / 256))


def ready(batch: pa.RecordBatch) -> Piece:
    return lambda: [batch]


def slices(batch: pa.RecordBatch, limit: float) -> Iterator[pa.RecordBatch]:
    """The batch in parts of about `limit` bytes at most, or of one row."""
    if batch.num_rows > 1 and batch.get_total_buffer_size() > 1.5 * limit:
        size = batch_bytes(batch)
        if size > 1.5 * limit:
            step = max(1, int(batch.num_rows / -(-size // limit)))
            for start in range(0, batch.num_rows, step):
                yield from slices(batch.slice(start, step), limit)
            return
    yield batch


def batch_bytes(batch: pa.RecordBatch) -> int:
    return sum(_column_bytes(column) for column in batch.columns)


def _column_bytes(column: pa.Array) -> int:
    """What a column's rows take up, without what they share with other slices."""
    if isinstance(column, pa.NumericArray):  # Quicker, for wide tables.
        return len(column) * int(column.type.byte_width)
    if pa.types.is_dictionary(column.type):
        return int(column.indices.nbytes)
    try:
        shared = categories_in(column) if column.type.num_fields else ()
        return int(column.nbytes - sum(part.dictionary.nbytes for part in shared))
    except pa.ArrowTypeError:  # pyarrow cannot measure a slice of its view types.
        return 16 * len(column)


def whole_table(format_: str, table: pa.Table) -> OpenTable:
    def pieces(columns: list[str], threads: int) -> Iterator[Piece]:
        return map(ready, table.select(columns).to_batches())

    return OpenTable(format_, table.schema, table.num_rows, pieces)
