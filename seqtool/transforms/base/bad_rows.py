"""Steps around null rows and bad rows, so that transforms only have to refuse them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError, UsageError
from seqtool.layouts.metadata import ERROR_FIELD, note
from seqtool.transforms.base.input import Excerpt, InputView, Value
from seqtool.transforms.base.tally import Tally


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
    causes = excerpt.causes
    if causes:
        rows = np.setdiff1d(rows, list(causes), assume_unique=True)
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


class StoppingInput(InputView):
    """Fails at the first row that is bad already. The rows before it go first, since one of them
    may fail in another way."""

    def excerpts(self, columns: list[str], growth: float = 1) -> Iterator[Excerpt]:
        for excerpt in self.table.excerpts(columns, growth):
            if excerpt.bad_rows:
                if row := min(excerpt.bad_rows):
                    yield excerpt.part(0, row)
                raise excerpt.first_failure()
            yield excerpt


def add_error_field(fields: dict[str, pa.Field]) -> None:
    """An earlier command's column of errors is taken over."""
    if ERROR_FIELD.name in fields and not note(fields[ERROR_FIELD.name], "errors"):
        raise UsageError(
            f"the input already has a column {ERROR_FIELD.name!r}",
            "`on_error='null'` adds one, so leave the old one out with `drop=`",
        )
    fields[ERROR_FIELD.name] = ERROR_FIELD


def record_causes(
    causes: Mapping[int, str], excerpt: Excerpt, columns: dict[str, pa.Array], tally: Tally
) -> None:
    """Puts them in the column of errors, and counts them."""
    count = excerpt.batch.num_rows
    errors = pa.array(map(causes.get, range(count)), pa.string(), size=count)
    if ERROR_FIELD.name in columns:  # In a pipeline the first cause is what matters.
        errors = columns[ERROR_FIELD.name].fill_null(errors)
    columns[ERROR_FIELD.name] = errors
    if causes:
        first = min(causes)
        tally.remark("failed", len(causes), f"{excerpt.place(first)}: {causes[first]}")
