"""`Dequantize`: restores the floats of a quantized column."""

from dataclasses import dataclass, replace

import pyarrow as pa

from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.layouts.columns import NUMBERS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.metadata import get_metadata
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import KernelTransform


@dataclass(frozen=True, kw_only=True)
class Dequantize(KernelTransform):
    """Restores a quantized column as q / scale, in its original type, and drops the scale.

    column: The quantized column. It is needed only if there are several.
    """

    column: str | None = None

    def plan(self, context: Context) -> Plan:
        return _Restoring(self, context)


class _Restoring(ColumnPlan):
    def __init__(self, options: Dequantize, context: Context) -> None:
        quantized = [field.name for field in context.schema if get_metadata(field, "quantized")]
        if options.column is None and len(quantized) > 1:
            remedy = f"say which with `column=`: {quoted_list(quantized)}"
            raise UsageError("several columns are quantized", remedy)
        column = options.column or next(iter(quantized), None)
        layout = ColumnOptions(column=column).main_layout(context.schema, NUMBERS)
        if layout.scheme is None:
            raise DataError(f"column {layout.name!r} is not quantized")
        self._layout = replace(layout, dequantize_on=options.placement)
        self._name = options.as_ or layout.name
        self.set_up_output(options, context, [layout], may_replace=[layout.name])

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column = self._layout.read(batch)
        return BatchResults([column.same_shape(self._name, column.nest.values)])
