"""Plans that compute results row by row, and write them beside the carried input columns."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers, sizing
from seqtool.errors import UsageError
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.layout import Layout, Result
from seqtool.layouts.metadata import ERROR_FIELD
from seqtool.transforms.base.bad_rows import (
    GoodRows,
    add_error_field,
    holds_causes,
    on_good_rows,
    record_row_errors,
    without_causes_in,
)
from seqtool.transforms.base.input import Input, SourceBatch, Value
from seqtool.transforms.base.kept_columns import kept_columns, undroppable
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import KernelTransform, Placement

# Narrow types that are computed in 8 bytes.
_WIDENED = (pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16())


class RowRemark(NamedTuple):
    """A remark about some rows of a batch, such as "cannot be aligned", for the summary."""

    text: str
    rows: int
    first_row: int
    cause: str


class BatchResults(NamedTuple):
    results: Sequence[Result]
    remarks: Sequence[RowRemark] = ()
    sums: Counter[str] | None = None
    facts: Collection[str] = ()


class ResultsPlan(Plan):
    """Adds or replaces columns, and carries the others through.

    A subclass calls `set_up_output` at the end of its `__init__`. Most derive from `ColumnPlan`.
    """

    growth: float = 1  # Roughly how many times larger than the input the results are.

    def empty_results(self, schema: pa.Schema) -> Sequence[Result]:
        """The results for no rows, which give their names and types."""
        raise NotImplementedError

    def outcomes(
        self, table: Input, reads: list[str]
    ) -> Iterator[tuple[SourceBatch, GoodRows[BatchResults]]]:
        """Yields each batch of the columns `reads`, with its results."""
        raise NotImplementedError

    def count_without_results(self, source_batch: SourceBatch, rows: Array) -> Tally:
        """Returns what `rows`, which are null or bad and so have no results, add to the totals."""
        return Tally()

    def set_up_output(
        self,
        transform: KernelTransform,
        context: Context,
        layouts: Sequence[Layout],
        may_replace: Collection[str] = (),
        required: Sequence[str] | None = None,
        also_reads: Sequence[str] = (),
        outdated: Sequence[str] = (),
    ) -> None:
        """Works out the output's schema and the columns to read. A row gets null results if it has
        a null in a `required` column. By default those are the columns that `layouts` describe.
        The `outdated` columns described one that is replaced, and are dropped."""
        schema, self._stop = context.schema, transform.on_error == "stop"
        self._placement, self._threads = transform.placement, context.threads
        self.notices = [notice for layout in layouts for notice in layout.notices()]
        self._required = [layout.name for layout in layouts] if required is None else required
        columns = [name for layout in layouts for name in layout.reads]
        self.reads = list(dict.fromkeys([*self._required, *columns, *also_reads]))
        narrow = [layout.leaf.byte_width for layout in layouts if layout.leaf in _WIDENED]
        self.growth = max(self.growth, 8 / min(narrow, default=8))

        results = self.empty_results(schema)
        written = [result.name for result in results]
        kept = self._kept_columns(transform, context, layouts, results, outdated)
        for name in written:
            if name in kept:
                self._check_replacing(name, transform, context, may_replace, name == written[0])

        fields = {name: schema.field(name) for name in kept}
        for layout in (each for each in layouts if set(each.columns) <= set(kept) - set(written)):
            fields[layout.name] = layout.with_given_companions(fields[layout.name])
        nullable = not self._stop or any(schema.field(name).nullable for name in self.reads)
        fields |= {result.name: result.field(nullable) for result in results}
        if not self._stop:
            add_error_field(fields)
        self.schema = carry_metadata(schema, list(fields.values()))
        self.layouts, self.results = layouts, written + ([] if self._stop else [ERROR_FIELD.name])
        self._carried = [name for name in kept if name not in written]
        # If it makes an earlier run's result anew, that run's causes are out of date.
        is_rerun = written[0] in context.stored.columns and written[0] not in self.reads
        self._renews_causes = is_rerun and any(holds_causes(schema.field(x)) for x in self._carried)
        wanted = {*self._carried, *self.reads}
        self._all_reads = [name for name in schema.names if name in wanted]

    def _kept_columns(
        self,
        transform: KernelTransform,
        context: Context,
        layouts: Sequence[Layout],
        results: Sequence[Result],
        outdated: Sequence[str],
    ) -> list[str]:
        written = [result.name for result in results]
        # When a quantized column is replaced, its scale column is dropped.
        stale = [layout.companion("scale") for layout in layouts if layout.name in written]
        stale += outdated
        companions, replacing = {}, {result.name: result.companions for result in results}
        for layout in layouts:
            needed = replacing.get(layout.name, layout.columns)
            companions[layout.name] = [
                n for n in layout.columns[1:] if n in needed and n not in stale
            ]
        kept = [n for n in kept_columns(transform, context, companions) if n not in stale]
        for result in results:
            needed = [name for name in result.companions if name not in (*written, *kept)]
            kept += undroppable(transform, result.name, needed)
        taken = [name for names in companions.values() for name in names if name in kept]
        for name in written:
            is_for_errors = name == ERROR_FIELD.name and not self._stop
            if name in taken or written.count(name) > 1 or is_for_errors:
                raise UsageError(f"the name {name!r} is needed for another column")
        return kept

    def _check_replacing(
        self,
        name: str,
        transform: KernelTransform,
        context: Context,
        may_replace: Collection[str],
        can_be_renamed: bool,
    ) -> None:
        if name != transform.as_ and name not in may_replace:
            rename = "name the result with `as_=`, or " if can_be_renamed else ""
            raise UsageError(
                f"the input already has a column {name!r}",
                f"{rename}leave the old one out with `drop=`",
            )
        if context.output.in_place and not self._stop:
            raise UsageError(
                f"in place, nulls would erase the bad rows' {name!r}",
                "write to another file, or add the result with `as_=`",
            )

    def run(self, table: Input) -> Batches:
        for source_batch, attempt in self.outcomes(table, self._all_reads):
            (outcome, rows, row_errors), count = attempt, source_batch.batch.num_rows
            columns = {name: source_batch.batch[name] for name in self._carried}
            for result in outcome.results:
                columns[result.name] = buffers.spread(result.values, rows, count)

            tally = Tally(rows_read=count, sums=outcome.sums or Counter(), facts={*outcome.facts})
            for remark in outcome.remarks:
                place = source_batch.place(int(rows[remark.first_row]))
                tally.remark(remark.text, remark.rows, f"{place}: {remark.cause}")
            if len(rows) < count:
                tally.merge(
                    self.count_without_results(source_batch, np.delete(np.arange(count), rows))
                )
            if self._renews_causes:
                tried, errors = [*rows.tolist(), *row_errors], columns[ERROR_FIELD.name]
                columns[ERROR_FIELD.name] = without_causes_in(errors, self._required, tried)
            if not self._stop:
                record_row_errors(row_errors, source_batch, columns, tally)
            arrays = [columns[name] for name in self.schema.names]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema), tally


class ColumnPlan(ResultsPlan):
    """The usual plan: a subclass only has to `compute` the results of one batch.

    `compute` never sees a row in which a required column is null, and need not know `--on-error`.
    It raises BadRowsError with every row that fails a check, and is called again without them.
    """

    # If this is set, `first_width` finds the width of a frame, and all later rows must have it.
    needs_width = False
    is_reusable = True

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        raise NotImplementedError

    def first_width(self, batch: pa.RecordBatch) -> int | None:
        raise NotImplementedError

    def placement(self, batch: pa.RecordBatch) -> Placement:
        """Where to run the kernels. Each thread already has a batch to work on, so only a batch of
        one very large row is given several threads."""
        limit = sizing.LARGE_BATCHES * sizing.BATCH_BYTES / self.growth
        is_large = batch.num_rows == 1 and sizing.batch_bytes(batch) > limit
        return self._placement | {"threads": self._threads if is_large else 1}

    def attempts(
        self,
        function: Callable[[pa.RecordBatch, int | None], Value],
        table: Input,
        reads: list[str],
    ) -> Iterator[tuple[SourceBatch, GoodRows[Value]]]:
        """Calls `function` on the good rows of each batch, in threads, with the frames' width."""

        def with_widths() -> Iterator[tuple[SourceBatch, int | None]]:
            width = None
            for source_batch in table.read_batches(reads, self.growth):
                if self.needs_width and width is None:
                    found = on_good_rows(
                        self.first_width, source_batch, self.reads, self._required, False
                    )
                    width = found.value
                yield source_batch, width

        def attempt(work: tuple[SourceBatch, int | None]) -> tuple[SourceBatch, GoodRows[Value]]:
            source_batch, width = work
            return source_batch, on_good_rows(
                lambda batch: function(batch, width),
                source_batch,
                self.reads,
                self._required,
                self._stop,
            )

        return table.map(attempt, with_widths())

    def empty_results(self, schema: pa.Schema) -> Sequence[Result]:
        # This also fails early if the device or the kernel is not available.
        return self.compute(buffers.empty_batch(schema), None).results

    def outcomes(
        self, table: Input, reads: list[str]
    ) -> Iterator[tuple[SourceBatch, GoodRows[BatchResults]]]:
        return self.attempts(self.compute, table, reads)
