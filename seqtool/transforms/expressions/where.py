"""Keeps the rows for which a transform's `where` holds, whatever its plan.

The condition is split at each `and`. A part that names no result filters the input, so a row that
it leaves out is never computed, and cannot fail. The other parts filter the plan's output.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.errors import UsageError
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.kernels.pool import Target
from seqtool.layouts.columns import companions_of, find_column
from seqtool.layouts.detection import LayoutOptions
from seqtool.layouts.layout import Layout
from seqtool.ops.expressions.parser import COLLAPSING, Expression, joined, parse_condition
from seqtool.ops.expressions.terms import SEQUENCE
from seqtool.transforms.base.bad_rows import StoppingInput, on_good_rows
from seqtool.transforms.base.input import Input, InputView, SourceBatch
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import LEFT_OUT, Aggregate, Tally
from seqtool.transforms.base.transform import Transform
from seqtool.transforms.expressions.formula import Formula
from seqtool.transforms.expressions.operands import Sequences


class _Condition:
    def __init__(
        self, parts: list[Expression], schema: pa.Schema, layouts: Sequence[Layout], stops: bool
    ) -> None:
        known = {layout.name: Sequences.stored_as(layout) for layout in layouts}
        self._formula = Formula(joined("and", parts), schema, LayoutOptions(), Target(), known)
        self.reads, self.stops, trial = self._formula.reads, stops, self._formula.trial
        # The options for companions do not reach a column that only the condition reads.
        self.layouts = [x for x in self._formula.fixed_layouts if x.name not in known]
        self.notices = self._formula.notices
        if trial.axes:
            remedy = "reduce it: max(CONDITION) is true if any is, and min(CONDITION) if all are"
            if trial.axes[0] == SEQUENCE:
                remedy = f"to choose sequences, put the table through `Pack()` first; or {remedy}"
            raise UsageError(
                f"the condition has a value for each {trial.axes[-1]} of {trial.name!r}, and not "
                "one for each row",
                remedy,
            )
        if trial.kind != "b" and not trial.has_unknown_type:
            raise UsageError(
                "the condition is not true or false", f"compare it, as in '{trial.name} > 0'"
            )

    def stopping_at_bad_rows(self, table: Input) -> Input:
        """Wraps the input so that a row that is already bad stops the run, if bad rows should.
        Callers filter first, so that a row that the condition leaves out stops nothing."""
        return StoppingInput(table) if self.stops else table

    def filter_batch(
        self, source_batch: SourceBatch, columns: list[str]
    ) -> tuple[SourceBatch, Tally]:
        """Returns `columns` of the rows that pass, and a tally of the rows that are left out."""
        verdicts, rows, row_errors = on_good_rows(
            self._formula.for_each_row,
            source_batch._replace(bad_rows={}),
            self.reads,
            [],
            self.stops,
        )
        known = np.ones(len(rows), bool) if verdicts.valid is None else verdicts.valid
        # A bad row must stop the run unless the condition is known to leave it out.
        stays = ~known & self.stops & np.isin(rows, list(source_batch.bad_rows))
        kept, unknown = rows[known & (verdicts.values != 0) | stays], rows[~known & ~stays].tolist()
        tally = Tally()
        tally.sums[LEFT_OUT] = source_batch.batch.num_rows - len(kept)
        if unknown:
            cause = source_batch.part(unknown[0], unknown[0] + 1).row_errors.get(0)
            first = source_batch.place(unknown[0]) + (f": {cause}" if cause else "")
            tally.remark("left out for a null condition", len(unknown), first)
        if row_errors:
            first = f"{source_batch.place(min(row_errors))}: {row_errors[min(row_errors)]}"
            tally.remark("left out for a condition that failed", len(row_errors), first)
        return source_batch._replace(batch=source_batch.batch.select(columns)).only(kept), tally


class _FilteredInput(InputView):
    """An input with only the rows for which a condition holds."""

    def __init__(self, table: Input, condition: _Condition) -> None:
        super().__init__(table)
        self._condition = condition
        self.tally = Tally()  # The rows left out in the latest pass.

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        self.tally = Tally()
        reads = list(dict.fromkeys([*columns, *self._condition.reads]))
        apply = partial(self._condition.filter_batch, columns=columns)
        for kept, tally in self.map(apply, self.table.read_batches(reads, growth)):
            self.tally.merge(tally)
            if kept.batch.num_rows:
                yield kept


class _FilterInputPlan(Plan):
    def __init__(self, plan: Plan, condition: _Condition) -> None:
        self._plan, self._condition, self.needs_first_pass = plan, condition, plan.needs_first_pass
        self.notices = list(dict.fromkeys([*plan.notices, *condition.notices]))
        self.schema = carry_metadata(plan.schema, list(plan.schema), same_rows=False)
        self.depends_on_layouts = plan.depends_on_layouts
        self.results, self.layouts = plan.results, [*plan.layouts, *condition.layouts]

    def first_pass(self, table: Input) -> Aggregate:
        return self._plan.first_pass(
            self._condition.stopping_at_bad_rows(_FilteredInput(table, self._condition))
        )

    def run(self, table: Input) -> Batches:
        chosen, counted = _FilteredInput(table, self._condition), 0
        for batch, tally in self._plan.run(self._condition.stopping_at_bad_rows(chosen)):
            left_out = chosen.tally.sums[LEFT_OUT]
            tally.rows_read += left_out - counted
            counted = left_out
            yield batch, tally
        chosen.tally.rows_read = chosen.tally.sums[LEFT_OUT] - counted
        yield buffers.empty_batch(self.schema), chosen.tally


class _FilterOutputPlan(Plan):
    """Filters the output of a plan, and keeps only the columns in `written`."""

    def __init__(self, plan: Plan, condition: _Condition, written: pa.Schema) -> None:
        self._plan, self._condition, self.needs_first_pass = plan, condition, plan.needs_first_pass
        self.notices = list(dict.fromkeys([*plan.notices, *condition.notices]))
        self.schema = carry_metadata(written, list(written), same_rows=False)
        self.depends_on_layouts = plan.depends_on_layouts
        self.results, self.layouts = plan.results, [*plan.layouts, *condition.layouts]

    def first_pass(self, table: Input) -> Aggregate:
        return self._plan.first_pass(self._condition.stopping_at_bad_rows(table))

    def _filter_batch(self, work: tuple[SourceBatch, Tally]) -> tuple[pa.RecordBatch, Tally]:
        source_batch, tally = work
        kept, counts = self._condition.filter_batch(source_batch, self.schema.names)
        tally.merge(counts)
        return pa.RecordBatch.from_arrays(kept.batch.columns, schema=self.schema), tally

    def run(self, table: Input) -> Batches:
        def numbered() -> Iterator[tuple[SourceBatch, Tally]]:
            rows = 0
            for batch, tally in self._plan.run(self._condition.stopping_at_bad_rows(table)):
                yield SourceBatch(batch, "the unfiltered result", rows), tally
                rows += batch.num_rows

        return table.map(self._filter_batch, numbered())


def _parts(condition: Expression) -> list[Expression]:
    if condition.op != "and":
        return [condition]
    return [part for operand in condition.operands for part in _parts(operand)]


def _list_levels(part: Expression, schema: pa.Schema) -> int:
    """How deeply the expression's value is nested in each row. It is 0 for one value per row, and
    negative if the expression reduces something that is not a list."""
    if part.op in ("column", "is_null"):
        return list_depth(schema.field(part.value).type)
    levels = [_list_levels(operand, schema) for operand in part.operands] or [0]
    if min(levels) < 0:
        return -1
    if part.op == "len":
        types = [schema.field(name).type for name in part.names()]
        return 0 if max(levels) or any(buffers.is_string(leaf_type(x)) for x in types) else -1
    return max(levels) - (part.op in COLLAPSING)


class _FilterPlanner:
    def __init__(self, transform: Transform, context: Context) -> None:
        self._transform, self._context, self._plan = (
            transform,
            context,
            transform.checked_plan(context),
        )
        self._stops = transform.stops_at_bad_rows
        results = self._plan.results
        self._results = set(self._plan.schema.names if results is None else results)

    def _input_condition(self, parts: list[Expression]) -> _Condition:
        return _Condition(parts, self._context.schema, self._plan.layouts, self._stops)

    def _plan_carrying(self, names: Sequence[str]) -> Plan:
        """Returns the plan, made again if it would leave out any of the input columns `names`."""
        needed = tuple(name for name in names if name not in self._plan.schema.names)
        return (
            self._transform.checked_plan(self._context._replace(also_keep=needed))
            if needed
            else self._plan
        )

    def _output_filter(self, parts: list[Expression]) -> _FilterOutputPlan:
        """Filters the output by `parts`. The inner plan carries the input columns they need."""
        schema, plan = self._context.schema, self._plan
        names = [name for name in joined("and", parts).names() if name not in self._results]
        layouts = [x for x in plan.layouts if x.name in names and plan.results is not None]
        names += [c for name in names for c in companions_of(schema, name)]
        names += [name for layout in layouts for name in layout.columns]
        plan = self._plan_carrying(names)
        if not set(self._plan.schema.names) <= set(plan.schema.names):
            needed = next(name for name in names if name not in self._plan.schema.names)
            raise UsageError(f"the condition needs {needed!r}", "give it to `keep=`")
        return _FilterOutputPlan(
            plan, _Condition(parts, plan.schema, layouts, self._stops), self._plan.schema
        )

    def _applies_to_output(self, part: Expression) -> bool:
        inputs, names = self._context.schema.names, part.names()
        for name in names:
            self._check_name(name)
        if not self._results.intersection(names):
            return False
        if self._plan.results is not None or not set(names) <= set(inputs):
            return True
        # The output has other rows than the input. A column that is only repeated can be tested
        # on the input, unless leaving out rows there could join two runs of an id.
        if all(map(self._is_repeated, names)):
            return bool(self._transform.scope.ids)
        # One name is both a step and its sequence, as with `pack`: 'x > 0' is about the input's
        # steps, and 'len(x) > 2' about the output's sequences.
        written = self._plan_carrying(names).schema
        return {*names, *self._plan.schema.names} <= set(written.names) and _list_levels(
            part, written
        ) == 0

    def _is_repeated(self, name: str) -> bool:
        type_, written = self._context.schema.field(name).type, self._plan.schema
        return name in written.names and written.field(name).type == type_ and not list_depth(type_)

    def _check_name(self, name: str) -> None:
        if name in self._results or name in self._context.schema.names:
            return
        if self._transform.scope.needs_all_rows and not self._results:
            remedy = "the condition chooses the rows that count, so it sees only the input"
            try:
                find_column(self._context.schema, name)
            except UsageError as error:
                raise UsageError(f"{error.reason}; {remedy}", error.remedy) from None
        names = dict.fromkeys([*self._context.schema.names, *sorted(self._results)], pa.null())
        find_column(pa.schema(names), name, "where")

    def plan(self, condition: Expression) -> Plan:
        later = [part for part in _parts(condition) if self._applies_to_output(part)]
        earlier = [part for part in _parts(condition) if part not in later]
        plan = self._output_filter(later) if later else self._plan
        if not earlier:
            return plan
        before = self._input_condition(earlier)
        self._plan.check_input_filter()
        return _FilterInputPlan(plan, before)


def filtered_plan(transform: Transform, context: Context) -> Plan:
    condition = parse_condition(str(transform.where))
    return _FilterPlanner(transform, context).plan(condition)
