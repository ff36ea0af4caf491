"""Handles null rows and bad rows, so that a transform only has to raise `BadRowsError`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError, UsageError
from seqtool.layouts.metadata import ERROR_FIELD, get_metadata
from seqtool.transforms.base.input import InputView, SourceBatch, Value
from seqtool.transforms.base.tally import Tally


class GoodRows(NamedTuple, Generic[Value]):
    value: Value
    good_rows: Array  # The rows from which the value was computed.
    row_errors: dict[int, str]  # The message for each bad row.


def present_rows(batch: pa.RecordBatch, columns: Sequence[str]) -> Array:
    """The positions of the rows that have no null in any of `columns`."""
    rows = np.arange(batch.num_rows)
    for name in columns:
        if (valid := buffers.validity(batch.column(name))) is not None:
            rows = rows[valid[rows]]
    return rows


def on_good_rows(
    function: Callable[[pa.RecordBatch], Value],
    source_batch: SourceBatch,
    reads: Sequence[str],
    required: Sequence[str],
    stop: bool = True,
) -> GoodRows[Value]:
    """Calls `function` on the rows with no null in `required`, and retries without any it refuses.

    With `stop`, the first bad row is raised instead. The rows before it are still tried, since a
    later check may refuse one of them, and the error must not depend on where batches end.
    """
    batch = source_batch.batch.select(list(dict.fromkeys(reads)))
    rows = present_rows(batch, required)
    row_errors = source_batch.row_errors
    if row_errors:
        rows = np.setdiff1d(rows, list(row_errors), assume_unique=True)
    failure = None
    while True:
        try:
            value = function(buffers.take_rows(batch, rows))
        except BadRowsError as bad:
            if stop:
                failure = source_batch.located_error(bad, int(rows[bad.rows[0]]))
                rows = rows[: bad.rows[0]]
            else:
                for row in bad.rows:
                    row_errors[int(rows[row])] = f"{bad.operand}: {bad.fault(row).reason}"
                rows = np.delete(rows, bad.rows)
            continue
        if failure:
            raise failure
        return GoodRows(value, rows, row_errors)


class StoppingInput(InputView):
    """An input that fails at the first row that is already known to be bad. The rows before it are
    yielded first, since one of them may fail in another way."""

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        for source_batch in self.table.read_batches(columns, growth):
            if source_batch.bad_rows:
                if row := min(source_batch.bad_rows):
                    yield source_batch.part(0, row)
                raise source_batch.first_failure()
            yield source_batch


def holds_causes(field: pa.Field) -> bool:
    return field.name == ERROR_FIELD.name and bool(get_metadata(field, "errors"))


def without_causes_in(errors: pa.Array, names: Iterable[str], rows: Iterable[int]) -> pa.Array:
    """Clears those causes of `rows` that blame one of the columns `names`."""
    if errors.null_count == len(errors):
        return errors
    causes, blames = errors.to_pylist(), tuple(f"{name}: " for name in names)
    for row in rows:
        if causes[row] and causes[row].startswith(blames):
            causes[row] = None
    return pa.array(causes, errors.type)


def add_error_field(fields: dict[str, pa.Field]) -> None:
    """Adds the `error` column to `fields`. One that an earlier command wrote is reused."""
    if ERROR_FIELD.name in fields and not holds_causes(fields[ERROR_FIELD.name]):
        raise UsageError(
            f"the input already has a column {ERROR_FIELD.name!r}",
            "`on_error='null'` adds one, so leave the old one out with `drop=`",
        )
    fields[ERROR_FIELD.name] = ERROR_FIELD


def record_row_errors(
    row_errors: Mapping[int, str],
    source_batch: SourceBatch,
    columns: dict[str, pa.Array],
    tally: Tally,
) -> None:
    """Writes `row_errors` to the `error` column in `columns`, and counts them in `tally`."""
    count = source_batch.batch.num_rows
    errors = pa.array(map(row_errors.get, range(count)), pa.string(), size=count)
    if ERROR_FIELD.name in columns:  # In a pipeline the first cause is what matters.
        errors = columns[ERROR_FIELD.name].fill_null(errors)
    columns[ERROR_FIELD.name] = errors
    if row_errors:
        first = min(row_errors)
        tally.remark("failed", len(row_errors), f"{source_batch.place(first)}: {row_errors[first]}")
