"""The options and the plan of `Overlap`."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.errors import UsageError, plural
from seqtool.layouts.columns import TOKENS
from seqtool.layouts.detection import ColumnOptions, LayoutOptions, pick_layout
from seqtool.layouts.layout import Layout
from seqtool.ops.dispatch import target_for
from seqtool.ops.enumerate import place_windows
from seqtool.ops.overlap import check_either, find_matches
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import KernelTransform, SideTables
from seqtool.transforms.overlap.against import gather_tokens, known_windows

_AGAINST = TOKENS._replace(option="against_column")


@dataclass(frozen=True)
class Overlap(KernelTransform, ColumnOptions):
    """Finds the windows that occur in another table, or earlier in their own sequence. Adds
    `matches`, the number of such windows, and `overlap`, the share of the steps that they cover.
    With `as_="x"`, the two columns are `x_matches` and `x`.

    win: The number of steps in each window.
    against: The table to look in: a path, a table in memory, or a list of those. Its windows are
        held in memory. Give either this or `repeats`.
    against_column: The column of sequences in `against`. Without it, the column is found in the
        same way as the input's.
    repeats: Whether to look earlier in the same sequence, instead of in another table.
    """

    win: int
    _: KW_ONLY
    against: Any = None  # A path or a table in memory, or a list of those.
    against_column: str | None = None
    repeats: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_either(self._tables or None, self.repeats)
        place_windows(np.zeros(1, np.int64), self.win)  # Checks `win` before a table is read.
        if self.repeats and self.against_column is not None:
            raise UsageError("there is no other table", "`against_column=` needs `against=`")
        for given in self._tables:
            if not (isinstance(given, str | os.PathLike) or hasattr(given, "__arrow_c_stream__")):
                raise UsageError(f"against must be a path or a table, not a {type(given).__name__}")

    @property
    def _tables(self) -> list[Any]:
        if isinstance(self.against, list | tuple):
            return list(self.against)
        return [] if self.against is None else [self.against]

    def _layout_against(self, schema: pa.Schema) -> Layout:
        """The layout in an `against` table. The input's options apply if it has those columns."""

        def if_there(name: str | None) -> str | None:
            return name if name == "none" or name in schema.names else None

        options = LayoutOptions(offsets=if_there(self.offsets), lengths=if_there(self.lengths))
        return pick_layout(schema, self.against_column or if_there(self.column), _AGAINST, options)

    def side_tables(self) -> Mapping[str, SideTables]:
        gather = partial(gather_tokens, layout_in=self._layout_against, win=self.win)
        return {} if self.repeats else {"against": SideTables(self._tables, gather)}

    def plan(self, context: Context) -> Plan:
        return _Overlaps(self, context)

    def summary_figures(self, tally: Tally) -> list[str]:
        return [f"{plural(tally.sums['with matches'], 'sequence')} with a match"]


class _Overlaps(ColumnPlan):
    def __init__(self, options: Overlap, context: Context) -> None:
        self._options = options
        self._layout = options.main_layout(context.schema, TOKENS)
        side = context.side_inputs.get("against")
        self._known = side.load(known_windows, options.win) if side else None
        self.set_up_output(options, context, [self._layout])

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        column, options = self._layout.read_ids(batch), self._options
        target = target_for(**self.placement(batch))
        matches, share = find_matches(column.sequences(), options.win, self._known, target)
        names = (f"{options.as_}_matches", options.as_) if options.as_ else ("matches", "overlap")
        results = [
            column.per_sequence(name, from_numpy(values))
            for name, values in zip(names, (matches, share), strict=True)
        ]
        return BatchResults(results, sums=Counter({"with matches": int(np.count_nonzero(matches))}))
