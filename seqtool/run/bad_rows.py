"""Steps around null rows and bad rows, so that transforms only have to refuse them."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError
from seqtool.run.inputs import Chunk

Value = TypeVar("Value")


class Attempt(NamedTuple, Generic[Value]):
    value: Value
    rows: Array  # Those that `value` is of.
    causes: dict[int, str]  # Of the bad rows.


def _present(batch: pa.RecordBatch, columns: Sequence[str]) -> Array:
    present = np.ones(batch.num_rows, bool)
    for name in columns:
        if (valid := buffers.validity(batch.column(name))) is not None:
            present &= valid
    return present


def on_present_rows(
    function: Callable[[pa.RecordBatch], pa.Array], batch: pa.RecordBatch, columns: Sequence[str]
) -> pa.Array:
    """The function's column, with a null wherever one of those columns has one."""
    rows = np.flatnonzero(_present(batch, columns))
    if len(rows) == batch.num_rows:
        return function(batch)
    try:
        return buffers.spread(function(buffers.take_rows(batch, rows)), rows, batch.num_rows)
    except BadRowsError as bad:
        cause = bad.cause
        raise BadRowsError(
            rows[bad.rows], lambda row: cause(int(np.searchsorted(rows, row))), bad.operand
        ) from None


def on_good_rows(
    function: Callable[[pa.RecordBatch], Value],
    chunk: Chunk,
    reads: list[str],
    required: list[str],
    stop: bool,
) -> Attempt[Value]:
    """Calls `function` on the rows that are not null, again and again without those it refuses.

    With `stop`, the first bad row is raised instead. The rows before it are still tried, since a
    later check may refuse one of them, and the error must not depend on where batches end.
    """
    batch = chunk.batch.select(list(dict.fromkeys(reads)))
    good = _present(batch, required)
    causes: dict[int, str] = {}
    failure = None
    while True:
        rows = np.flatnonzero(good)
        try:
            value = function(batch if good.all() else buffers.take_rows(batch, rows))
        except BadRowsError as bad:
            if stop:
                first = int(rows[bad.rows[0]])
                failure = chunk.error(first, bad.operand, bad.cause(bad.rows[0]))
                good[first:] = False
            else:
                causes |= {int(rows[row]): f"{bad.operand}: {bad.cause(row)}" for row in bad.rows}
                good[rows[bad.rows]] = False
            continue
        if failure:
            raise failure
        return Attempt(value, rows, causes)
