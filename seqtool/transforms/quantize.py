"""`Quantize`: stores a column as scaled integers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, UsageError, check_choice
from seqtool.layouts.columns import NUMBERS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column
from seqtool.layouts.quantized import Scheme
from seqtool.ops.quantize import SCALE_AXES, largest_magnitudes, quantize, scales_for
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import merged
from seqtool.transforms.base.transform import KernelTransform


@dataclass
class Magnitudes:
    """The largest absolute value, overall or per channel. It is empty until a step is seen."""

    largest: Array = field(default_factory=lambda: np.zeros(0))

    def merge(self, later: Self) -> None:
        ours, theirs = self.largest, later.largest
        if ours.size and theirs.size and ours.shape != theirs.shape:
            raise DataError(f"some inputs have {ours.size} channels and others {theirs.size}")
        if theirs.size:
            self.largest = np.maximum(ours, theirs) if ours.size else theirs


@dataclass(frozen=True, kw_only=True)
class Quantize(KernelTransform, ColumnOptions):
    """Replaces a column by the integers q = saturate(round(x * scale)), and adds `<column>_scale`.

    type: The type of the integers: "s8", "u8" or "s32". Default "s8".
    per: What shares one scale: "sequence", "channel", "sequence-channel" or "tensor". Without it,
        each sequence has a scale, unless `scale` is given.
    round: How to round: "nearest", with ties to even, or "down". Default "nearest".
    scale: One scale for all values. Values that then do not fit saturate. Without it, the scale
        takes the largest magnitude to the type's maximum.
    """

    type: str = "s8"
    per: str | None = None
    round: str = "nearest"
    scale: float | None = None

    def plan(self, context: Context) -> Plan:
        check_choice("per", self.per or "sequence", SCALE_AXES)
        if self.scale is not None and self.per not in (None, "tensor"):
            raise UsageError(
                f"a given scale holds for everything, not per {self.per}", "leave out `per=`"
            )
        return _Quantizing(self, context)

    def combine_first_passes(self, first_passes: list[Magnitudes]) -> list[object]:
        return [merged(Magnitudes(), first_passes).largest.tolist()] * len(first_passes)


class _Quantizing(ColumnPlan):
    def __init__(self, options: Quantize, context: Context) -> None:
        self._options = options
        self._layout = layout = options.main_layout(context.schema, NUMBERS)
        self._per = options.per or ("sequence" if options.scale is None else "tensor")
        axes = SCALE_AXES[self._per]
        self._has_channels = self.needs_width = axes.per_channel and layout.step_depth > 1
        self._largest = (
            None if context.first_pass_result is None else np.array(context.first_pass_result)
        )
        self.needs_first_pass = (
            self._largest is None and not axes.per_sequence and options.scale is None
        )
        self.set_up_output(options, context, [layout], may_replace=[layout.name])

    def first_width(self, batch: pa.RecordBatch) -> int | None:
        return self._layout.read_without_nulls(batch).nest.first_width()

    def _column(self, batch: pa.RecordBatch, width: int | None) -> Column:
        column = self._layout.read_without_nulls(batch)
        if self._largest is not None:
            width = self._largest.size
        return column.folded(width) if self._has_channels else column

    def _magnitudes(self, batch: pa.RecordBatch, width: int | None) -> Magnitudes:
        column, options = self._column(batch, width), self._options
        depth = self._layout.sequence_depth
        with column.naming_rows({"": column.name}, depth):
            x = column.sequences(depth)
            return Magnitudes(
                largest_magnitudes(x, options.type, self._per, **self.placement(batch))
            )

    def first_pass(self, table: Input) -> Magnitudes:
        attempts = self.attempts(self._magnitudes, table, self.reads)
        return merged(Magnitudes(), (attempt.value for _, attempt in attempts))

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column, options = self._column(batch, width), self._options
        depth = self._layout.sequence_depth
        scale: float | Array | None = options.scale
        if self._largest is not None and self._largest.size:
            scale = scales_for(self._largest, options.type)
            # A derived scale refuses negative values; a given one does not.
            if options.type == "u8":
                self._magnitudes(batch, width)
        with column.naming_rows({"": column.name}, depth):
            x = column.sequences(depth)
            q, scales = quantize(
                x, options.type, self._per, options.round, scale, **self.placement(batch)
            )
        scheme = Scheme(options.type, self._per, options.round, column.nest.values.dtype.name)
        return BatchResults(column.quantized(options.as_ or column.name, q.values, scales, scheme))
