"""`Enumerate`: sliding windows over sequences, or their hashes."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, to_host
from seqtool.arrow import buffers
from seqtool.arrow.lists import as_steps, steps_to_arrow
from seqtool.errors import DataError, UsageError, refuse_rows
from seqtool.layouts.columns import TOKENS_OR_TEXT, holds_text
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column, Layout
from seqtool.ops.enumerate import enumerate_windows, hash_windows, place_windows
from seqtool.ops.limits import MAX_ROW_VALUES, too_many_values
from seqtool.ragged import Ragged
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import KernelTransform


@dataclass(frozen=True)
class Enumerate(KernelTransform, ColumnOptions):
    """Adds `windows`: the `win` steps that start at each step of a sequence. A window never crosses
    the end of its sequence.

    win: The number of steps in each window.
    stride: The number of steps from one window to the next. Default 1.
    pad: The value that fills a window outside its sequence. Without it, integers are padded with 0.
        Text is always padded with nulls.
    pad_side: "right" for the windows that start at each step, or "left" for the windows that end
        there. Default "right".
    no_pad: Whether to leave out the windows that would need padding.
    hash: Whether to add `hashes` instead of `windows`: a uint64 for each full window.
    buckets: With `hash`, replace each hash by its remainder when divided by this number.
    """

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
            raise UsageError("only hashes have buckets", "add `hash=True`")
        layout = self.main_layout(context.schema, TOKENS_OR_TEXT)
        if not holds_text(layout.field.type):
            return (_Hashes if self.hash else _Windows)(self, context, layout)
        if self.hash:
            raise UsageError(f"only integers are hashed, and {layout.name!r} holds text")
        if self.pad is not None:
            raise UsageError("windows of text are padded with nulls", "leave out `pad=`")
        return _TextWindows(self, context, layout)


class _Hashes(ColumnPlan):
    def __init__(self, options: Enumerate, context: Context, layout: Layout) -> None:
        self._options, self._layout = options, layout
        self.growth = 2
        self.set_up_output(options, context, [self._layout])

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column, options = self._layout.read_ids(batch), self._options
        hashes = hash_windows(
            column.sequences(),
            options.win,
            options.buckets,
            stride=options.stride,
            pad_side=options.pad_side,
            **self.placement(batch),
        )
        name, steps = options.as_ or "hashes", steps_to_arrow(hashes.values)
        return BatchResults(column.resized(name, steps, hashes.offsets, batch, same_lengths=False))


class _Windows(ColumnPlan):
    def __init__(self, options: Enumerate, context: Context, layout: Layout) -> None:
        self._options, self._layout = options, layout
        self.set_up_output(options, context, [self._layout])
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

    def _windows(self, column: Column, pad: int, batch: pa.RecordBatch) -> Ragged:
        options = self._options
        self._refuse_huge_rows(column)
        return enumerate_windows(
            column.sequences(),
            options.win,
            None if options.no_pad else pad,
            stride=options.stride,
            pad_side=options.pad_side,
            **self.placement(batch),
        )

    def _outcome(
        self, column: Column, steps: pa.Array, offsets: Offsets, batch: pa.RecordBatch
    ) -> BatchResults:
        options = self._options
        same_lengths = not options.no_pad and options.stride == 1
        return BatchResults(
            column.resized(options.as_ or "windows", steps, offsets, batch, same_lengths)
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column = self._layout.read_ids(batch)
        windows = self._windows(column, self._options.pad or 0, batch)
        return self._outcome(column, steps_to_arrow(windows.values), windows.offsets, batch)


class _TextWindows(_Windows):
    """Windows of text: the kernel makes windows of positions, which then select the texts."""

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column, texts = self._layout.read_positions(batch)
        column = self._layout.as_ids(column)
        windows = self._windows(column, -1, batch)
        positions = to_host(windows.values).ravel()
        try:
            taken = buffers.take(texts, buffers.from_numpy(positions, positions >= 0))
        except (pa.ArrowInvalid, pa.ArrowCapacityError):
            raise DataError(
                f"the windows of a row of {column.name!r} would hold over 2 GB of text",
                "split the row, or save it as large strings",
            ) from None
        return self._outcome(column, as_steps(taken, windows.values.shape), windows.offsets, batch)
