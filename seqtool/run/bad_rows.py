"""Steps around null rows and bad rows, so that transforms only have to refuse them."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.errors import BadRowsError
from seqtool.ragged import Array
from seqtool.run.inputs import Chunk
from seqtool.tables import buffers

Value = TypeVar("Value")


class Attempt(NamedTuple, Generic[Value]):
    value: Value
    rows: Array  # Those that `value` is of.
    causes: dict[int, str]  # Of the bad rows.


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
    good = np.ones(batch.num_rows, bool)
    for name in required:
        if (valid := buffers.validity(batch.column(name))) is not None:
            good &= valid
    causes: dict[int, str] = {}
    failure = None
    while True:
        rows = np.flatnonzero(good)
        try:
            value = function(batch if good.all() else batch.take(buffers.from_numpy(rows)))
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
