"""Steps around null rows and bad rows, so that transforms only have to refuse them."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError
from seqtool.transforms.base import Excerpt, Value


class Attempt(NamedTuple, Generic[Value]):
    value: Value
    good_rows: Array  # The rows from which the value was computed.
    causes: dict[int, str]  # Of the bad rows.


def present_rows(batch: pa.RecordBatch, columns: Sequence[str]) -> Array:
    """Those with a null in none of the columns."""
    present = np.ones(batch.num_rows, bool)
    for name in columns:
        if (valid := buffers.validity(batch.column(name))) is not None:
            present &= valid
    return np.flatnonzero(present)


def on_good_rows(
    function: Callable[[pa.RecordBatch], Value],
    excerpt: Excerpt,
    reads: Sequence[str],
    required: Sequence[str],
    stop: bool = True,
) -> Attempt[Value]:
    """Calls `function` on the rows that are not null, again and again without those it refuses.

    With `stop`, the first bad row is raised instead. The rows before it are still tried, since a
    later check may refuse one of them, and the error must not depend on where batches end.
    """
    batch = excerpt.batch.select(list(dict.fromkeys(reads)))
    rows = present_rows(batch, required)
    causes: dict[int, str] = {}
    failure = None
    while True:
        try:
            value = function(buffers.take_rows(batch, rows))
        except BadRowsError as bad:
            if stop:
                failure = excerpt.located(bad, int(rows[bad.rows[0]]))
                rows = rows[: bad.rows[0]]
            else:
                for row in bad.rows:
                    causes[int(rows[row])] = f"{bad.operand}: {bad.fault(row).reason}"
                rows = np.delete(rows, bad.rows)
            continue
        if failure:
            raise failure
        return Attempt(value, rows, causes)
