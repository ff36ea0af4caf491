from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa

from seqtool.errors import UsageError, refuse_rows
from seqtool.layouts.columns import TOKENS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column
from seqtool.ops.enumerate import enumerate_windows, hash_windows, place_windows
from seqtool.ops.limits import MAX_ROW_VALUES, too_many_values
from seqtool.transforms.base import Computation, Context, Plan
from seqtool.transforms.column_plan import ColumnPlan, Outcome


@dataclass(frozen=True)
class Enumerate(Computation, ColumnOptions):
    """Adds `windows`: the `win` steps that start, or end, at every `stride`th step. With `hash`
    it adds `hashes` instead, one for each full window."""

    win: int
    _: KW_ONLY
    stride: int = 1
    pad: int | None = None
    pad_side: str = "right"
    no_pad: bool = False
    hash: bool = False
    buckets: int | None = None

    def plan(self, context: Context) -> Plan:
        if self.no_pad and self.pad is not None:
            raise UsageError("full windows have no padding", "give `pad=` or `no_pad=`, not both")
        if self.hash and self.pad is not None:
            raise UsageError("only full windows are hashed", "give `pad=` or `hash=`, not both")
        if self.buckets is not None and not self.hash:
            raise UsageError("buckets are of hashes", "add `hash=True`")
        return (_Hashes if self.hash else _Windows)(self, context)


class _Hashes(ColumnPlan):
    def __init__(self, options: Enumerate, context: Context) -> None:
        self._options = options
        self._layout = options.main_layout(context.schema, TOKENS)
        self.growth = 2
        self.arrange(options, context, [self._layout])

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        column, options = self._layout.read_ids(batch), self._options
        hashes = hash_windows(
            column.sequences(),
            options.win,
            options.buckets,
            stride=options.stride,
            pad_side=options.pad_side,
            **options.placement,
        )
        return Outcome(column.resized(options.as_ or "hashes", hashes, batch, same_lengths=False))


class _Windows(ColumnPlan):
    def __init__(self, options: Enumerate, context: Context) -> None:
        self._options = options
        self._layout = options.main_layout(context.schema, TOKENS)
        self.arrange(options, context, [self._layout])
        self.growth = max(1, options.win / options.stride)

    def _refuse_huge_rows(self, column: Column) -> None:
        nest, options = column.nest, self._options
        if not len(nest.values) or len(nest.values) * options.win <= MAX_ROW_VALUES:
            return
        windows = place_windows(
            nest.levels[-1].offsets,
            options.win,
            options.stride,
            options.pad_side,
            padded=not options.no_pad,
        )
        sizes = np.diff(windows.out_offsets[nest.bounds(0, len(nest.levels) - 1)]) * options.win
        refuse_rows(
            np.flatnonzero(sizes > MAX_ROW_VALUES),
            lambda row: too_many_values(int(sizes[row]), nest.values.itemsize),
            column.name,
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        column, options = self._layout.read_ids(batch), self._options
        self._refuse_huge_rows(column)
        windows = enumerate_windows(
            column.sequences(),
            options.win,
            None if options.no_pad else options.pad or 0,
            stride=options.stride,
            pad_side=options.pad_side,
            **options.placement,
        )
        same_lengths = not options.no_pad and options.stride == 1
        return Outcome(column.resized(options.as_ or "windows", windows, batch, same_lengths))
