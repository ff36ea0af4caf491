"""`Activate`: applies an activation function, such as softmax, to a column."""

from dataclasses import KW_ONLY, dataclass

import pyarrow as pa

from seqtool.layouts.columns import NUMBERS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.padding_frames import without_filler
from seqtool.ops.activate import NORMALISING, activate, activation_graph
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.transform import KernelTransform


@dataclass(frozen=True)
class Activate(KernelTransform, ColumnOptions):
    """Replaces a column by a function of it, or with `as_` adds the result as a new column. Float
    types are kept, and integers give float64.

    function: "softmax" or "log-softmax", which work over the innermost axis, or one that works on
        each value: "relu", "leaky-relu", "elu", "gelu", "gelu-tanh", "silu", "softplus", "sigmoid",
        "log-sigmoid", "tanh", "exp", "clip" or "identity".
    alpha: The slope of "leaky-relu" below 0, which is 0.01 without it, or the scale of "elu" there,
        which is 1.
    min: The lower bound of "clip".
    max: The upper bound of "clip".
    """

    function: str
    _: KW_ONLY
    alpha: float | None = None
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        activation_graph(self.function, self.alpha, self.min, self.max)

    def plan(self, context: Context) -> Plan:
        return _Activation(self, context)


class _Activation(ColumnPlan):
    def __init__(self, options: Activate, context: Context) -> None:
        self._options = options
        self._layout = layout = options.main_layout(context.schema, NUMBERS)
        self._normalises = options.function in NORMALISING
        may_be_one_wide = layout.may_be_one_wide or layout.companion("shape") is not None
        self.needs_width = self._normalises and may_be_one_wide
        self.set_up_output(options, context, [layout], may_replace=[layout.name])

    def first_width(self, batch: pa.RecordBatch) -> int | None:
        """Returns 1 if the first row with steps has shape [N, 1], else 0. None if none has
        steps."""
        nest = self._layout.read(batch).nest
        nest.refuse_nulls(1, self._layout.name)
        row_ends = nest.bounds(0, len(nest.levels) - 1)
        if not row_ends[-1]:
            return None
        widths = nest.levels[-1].lengths[: row_ends[row_ends > 0][0]]
        return int((widths == 1).all())

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column, options = self._layout.read(batch), self._options
        if self._normalises:
            column.nest.refuse_nulls(1, column.name)
            column = without_filler(column) if self._layout.step_depth > 1 else column
        if width == 1:
            column = column.folded(1)
        result = activate(
            column.sequences(),
            options.function,
            alpha=options.alpha,
            min=options.min,
            max=options.max,
            **self.placement(batch),
        )
        return BatchResults([column.same_shape(options.as_ or column.name, result.values)])
