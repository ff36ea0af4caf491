from dataclasses import dataclass
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow.lists import steps_to_arrow
from seqtool.arrow.nest import Nest, wrap
from seqtool.commands.options import Placement, Shared, column_option, layout_options, table_command
from seqtool.errors import UsageError, refuse_rows
from seqtool.layouts.columns import TOKENS, pick_column
from seqtool.layouts.companions import recounted, sequences_of
from seqtool.layouts.layout import Layout, LayoutOptions, find_layout
from seqtool.ops.enumerate import enumerate_windows
from seqtool.ops.limits import MAX_ROW_VALUES, too_many_values
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, Transform


@dataclass(frozen=True)
class Enumerate(Transform):
    layouts: tuple[Layout]
    results: tuple[Result, ...]
    win: int
    pad: int | None
    on: Placement

    @property
    def growth(self) -> float:
        return self.win

    def _refuse_huge_rows(self, nest: Nest) -> None:
        if len(nest.values) * self.win <= MAX_ROW_VALUES:
            return
        short = self.win - 1 if self.pad is None else 0
        windows = offsets_of(np.maximum(nest.levels[-1].lengths - short, 0))
        sizes = np.diff(windows[nest.bounds(0, len(nest.levels) - 1)]) * self.win
        refuse_rows(
            np.flatnonzero(sizes > MAX_ROW_VALUES),
            lambda row: too_many_values(int(sizes[row]), nest.values.itemsize),
            self.layouts[0].name,
        )

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        nest = self.layouts[0].read_ids(batch)
        self._refuse_huge_rows(nest)
        windows = enumerate_windows(sequences_of(nest), self.win, self.pad, **self.on)
        levels = (*nest.outline(-1), nest.levels[-1].resized(windows.offsets))
        offsets = []
        if described_by := self.layouts[0].companion("offsets"):
            # The windows stay in their row, one after another, as the steps are.
            groups, sequences, *deeper = levels
            levels = (groups.resized(sequences.offsets[groups.offsets]), *deeper)
            if self.pad is None:
                offsets = [recounted(batch.column(described_by), sequences.offsets, groups.offsets)]
        return Outcome([wrap(levels, steps_to_arrow(windows.values)), *offsets])


def _plan(
    shared: Shared,
    column: str | None,
    options: LayoutOptions,
    win: int,
    pad: int | None,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layout = find_layout(schema, pick_column(schema, column, TOKENS), TOKENS, options)
    results = [Result.named(shared.name, "windows", layout.record("offsets"))]
    if pad is None and layout.companion("offsets"):
        own = f"{results[0].name}_offsets"
        results = [
            results[0]._replace(notes=layout.record() | {"seqtool.offsets": own}),
            Result(own),
        ]
    return RowPlan(Enumerate((layout,), tuple(results), win, pad, shared.on), schema, carry)


@table_command("enumerate")
@click.option("--win", type=click.IntRange(1), required=True, metavar="N", help="Steps a window.")
@click.option("--pad", type=int, metavar="V", help="What fills a window past the end; default 0.")
@click.option("--no-pad", is_flag=True, help="Make only full windows.")
@column_option("-c", "--column", help="The integer sequences.")
@layout_options
def command(
    shared: Shared,
    win: int,
    pad: int | None,
    no_pad: bool,
    column: str | None,
    layout: LayoutOptions,
) -> Planner:
    """Add `windows`: the window of N steps that starts at each step of a sequence.

    A window never crosses its sequence's end. In nested lists the innermost are the sequences.

    \b
    Examples:
      seqtool enumerate --win 3 tokens.parquet -o windows.parquet
      echo '{"tokens": [1, 2, 3]}' | seqtool enumerate --win 2 --no-pad --format jsonl
    """
    if no_pad and pad is not None:
        raise UsageError("give --pad or --no-pad, not both")
    return partial(_plan, shared, column, layout, win, None if no_pad else pad or 0)
