from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.errors import UsageError, refuse_rows
from seqtool.layouts.columns import TOKENS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column
from seqtool.ops.enumerate import enumerate_windows
from seqtool.ops.limits import MAX_ROW_VALUES, too_many_values
from seqtool.transforms.base import Computation, Context, Plan
from seqtool.transforms.column_plan import ColumnPlan, Outcome


@dataclass(frozen=True)
class Enumerate(Computation, ColumnOptions):
    """Adds `windows`: the `win` steps that start at each step."""

    win: int
    _: KW_ONLY
    pad: int | None = None
    no_pad: bool = False

    def plan(self, context: Context) -> Plan:
        if self.no_pad and self.pad is not None:
            raise UsageError("full windows have no padding", "give `pad=` or `no_pad=`, not both")
        return _Windows(self, context)


class _Windows(ColumnPlan):
    def __init__(self, options: Enumerate, context: Context) -> None:
        self._options = options
        self._layout = options.main_layout(context.schema, TOKENS)
        self.arrange(options, context, [self._layout])
        self.growth = options.win

    def _refuse_huge_rows(self, column: Column) -> None:
        nest, win = column.nest, self._options.win
        if not len(nest.values) or len(nest.values) * win <= MAX_ROW_VALUES:
            return
        left_out = win - 1 if self._options.no_pad else 0
        windows = offsets_of(np.maximum(nest.levels[-1].lengths - left_out, 0))
        sizes = np.diff(windows[nest.bounds(0, len(nest.levels) - 1)]) * win
        refuse_rows(
            np.flatnonzero(sizes > MAX_ROW_VALUES),
            lambda row: too_many_values(int(sizes[row]), nest.values.itemsize),
            column.name,
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        column, options = self._layout.read_ids(batch), self._options
        self._refuse_huge_rows(column)
        pad = None if options.no_pad else options.pad or 0
        windows = enumerate_windows(column.sequences(), options.win, pad, **options.placement)
        name = options.as_ or "windows"
        return Outcome(column.resized(name, windows, batch, same_lengths=not options.no_pad))
