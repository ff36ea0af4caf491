"""What a plan reads: batches of rows that know where they came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import take_rows
from seqtool.errors import BadRowsError, DataError, Fault

Item = TypeVar("Item")
Value = TypeVar("Value")


class BadRow(NamedTuple):
    column: str
    fault: Fault


class SourceBatch(NamedTuple):
    """A batch of the input, and where it came from."""

    batch: pa.RecordBatch
    source: str = ""
    first_row: int = 0
    row_sources: Sequence[str] = ()  # A name for each row, if each row is a file or an array.
    # Rows already known to be bad, as after a join without a match. Messages are slow, so lazy.
    bad_rows: Mapping[int, Callable[[], BadRow]] = {}
    row_numbers: Array | None = None  # Row numbers in the source, if they are not consecutive.

    @property
    def row_errors(self) -> dict[int, str]:
        described = {row: describe() for row, describe in self.bad_rows.items()}
        return {row: f"{column}: {fault.reason}" for row, (column, fault) in described.items()}

    def part(self, start: int, end: int) -> "SourceBatch":
        rows, bad = range(start, min(end, self.batch.num_rows)), self.bad_rows
        return self._replace(
            batch=self.batch.slice(start, len(rows)),
            first_row=self.first_row + start,
            row_sources=self.row_sources[start:end],
            bad_rows={row - start: bad[row] for row in (rows if bad else ()) if row in bad},
            row_numbers=None if self.row_numbers is None else self.row_numbers[start:end],
        )

    def rows_in_source(self, rows: int | Array) -> Any:
        """Converts positions in this batch to row numbers in the source file."""
        return self.first_row + rows if self.row_numbers is None else self.row_numbers[rows]

    def only(self, rows: Array) -> "SourceBatch":
        """Selects `rows`, which must be sorted."""
        bad = np.flatnonzero(np.isin(rows, list(self.bad_rows))).tolist()
        # A batch without columns would lose its number of rows.
        batch = take_rows(self.batch, rows) if self.batch.num_columns else self.batch[: len(rows)]
        return self._replace(
            batch=batch,
            row_sources=self.row_sources and [self.row_sources[row] for row in rows],
            bad_rows={index: self.bad_rows[rows[index]] for index in bad},
            row_numbers=self.rows_in_source(rows),
        )

    def place(self, row: int) -> str:
        """The row's location for a message, such as "a.parquet, row 7"."""
        if self.row_sources:
            return self.row_sources[row]
        return f"{self.source}, row {self.rows_in_source(row)}"

    def first_failure(self) -> DataError:
        column, fault = self.bad_rows[row := min(self.bad_rows)]()
        return self.located_error(BadRowsError([row], lambda _: fault, column))

    def located_error(self, bad: BadRowsError, row: int | None = None) -> DataError:
        """Returns an error that names the file, column and row of the first row in `bad`. `row` is
        that row's position in this batch, if `bad` numbers it differently."""
        fault = bad.fault(bad.rows[0])
        error = DataError(fault.reason, fault.table_remedy or fault.remedy, self.source)
        error.column = bad.operand
        row = bad.rows[0] if row is None else row
        if self.row_sources:
            error.source = self.row_sources[row]
        else:
            error.row = int(self.rows_in_source(row))
        return error


class Input(Protocol):
    """What a plan reads from, with the threads that it may use."""

    schema: pa.Schema

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]: ...
    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]: ...
    def allow_second_pass(self) -> None: ...


class InputView:
    """The base of an `Input` that wraps another and changes its batches."""

    def __init__(self, table: Input) -> None:
        self.table, self.schema = table, table.schema

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return self.table.map(function, items)

    def allow_second_pass(self) -> None:
        self.table.allow_second_pass()
