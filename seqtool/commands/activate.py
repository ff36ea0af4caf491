from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import click
import pyarrow as pa

from seqtool.commands.options import Placement, Shared, column_option, layout_options, table_command
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.companions import sequences_of
from seqtool.layouts.layout import Layout, LayoutOptions, find_layout
from seqtool.ops.activate import ELEMENTWISE, NORMALISING, activate
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, Transform


@dataclass(frozen=True)
class Activate(Transform):
    layouts: tuple[Layout]
    results: tuple[Result]
    function: str
    on: Placement
    # Whether the values are [N, 1]. Where the type leaves it open, the first steps tell.
    one_wide: bool | None = None

    @property
    def is_settled(self) -> bool:
        layout = self.layouts[0]
        is_open = layout.may_be_one_wide or layout.companion("shape") is not None
        return self.one_wide is not None or self.function not in NORMALISING or not is_open

    def settled_by(self, batch: pa.RecordBatch) -> Self:
        nest = self.layouts[0].read(batch).nest
        nest.refuse_nulls(1, self.layouts[0].name)
        bounds = nest.bounds(0, len(nest.levels) - 1)
        first_rows_steps = nest.levels[-1].lengths[: bounds[bounds > 0].min(initial=bounds[-1])]
        if not len(first_rows_steps):
            return self
        return replace(self, one_wide=bool((first_rows_steps == 1).all()))

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        column, name = self.layouts[0].read(batch), self.layouts[0].name
        nest = column.nest
        if self.function in NORMALISING:
            nest.refuse_nulls(1, name)
        if self.one_wide:
            nest = nest.as_steps(1, name)
        result = activate(sequences_of(nest), self.function, **self.on)
        return Outcome([column.like(result.values)])


def _plan(
    shared: Shared,
    function: str,
    column: str | None,
    options: LayoutOptions,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layout = find_layout(schema, pick_column(schema, column, NUMBERS), NUMBERS, options)
    result = Result.shaped_as(layout, shared.name or layout.name, may_replace=True)
    return RowPlan(Activate((layout,), (result,), function, shared.on), schema, carry)


@table_command("activate")
@click.argument("function", type=click.Choice([*ELEMENTWISE, *NORMALISING]), metavar="FUNCTION")
@column_option("-c", "--column", help="The sequences.")
@layout_options
def command(shared: Shared, function: str, column: str | None, layout: LayoutOptions) -> Planner:
    """Replace a column by a FUNCTION of it; with --as, add the result instead.

    FUNCTION is relu, sigmoid, tanh, exp or identity, or softmax or log-softmax over the innermost
    axis. Float types are kept; integers give float64.

    \b
    Example:
      seqtool activate log-softmax speech.parquet --as log_probs -o both.parquet
    """
    return partial(_plan, shared, function, column, layout)
