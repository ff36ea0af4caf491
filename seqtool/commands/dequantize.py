from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from seqtool.commands.options import Shared, column_option, table_command
from seqtool.errors import DataError, UsageError
from seqtool.layouts.columns import NUMBERS, listing, pick_column, recorded
from seqtool.layouts.layout import Layout, LayoutOptions, find_layout
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, Transform


@dataclass(frozen=True)
class Dequantize(Transform):
    layouts: tuple[Layout]
    results: tuple[Result]

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        column = self.layouts[0].read(batch)
        return Outcome([column.like(column.nest.values)])


def _plan(shared: Shared, column: str | None, schema: pa.Schema, carry: Carry) -> Plan:
    quantized = [field.name for field in schema if recorded(field, "quantized")]
    if column is None and len(quantized) > 1:
        raise UsageError(f"say which column with --column: {listing(quantized)}")
    name = pick_column(schema, column or next(iter(quantized), None), NUMBERS)
    layout = find_layout(schema, name, NUMBERS, LayoutOptions())
    if layout.scheme is None:
        raise DataError(f"column {name!r} is not quantized")
    result = Result.shaped_as(layout, shared.name or name, may_replace=True)
    return RowPlan(
        Dequantize((replace(layout, dequantize_on=shared.on),), (result,)), schema, carry
    )


@table_command("dequantize")
@column_option("-c", "--column", help="The quantized column.")
def command(shared: Shared, column: str | None) -> Planner:
    """Restore a quantized column as q / scale, in its original type, and drop the scale.

    \b
    Example:
      seqtool dequantize small.parquet -o restored.parquet
    """
    return partial(_plan, shared, column)
