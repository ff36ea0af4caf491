"""The plan of `Chunk` that joins all the sequences and cuts them into blocks."""

from collections import Counter

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.errors import quoted_list
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.masks import FitsByColumn
from seqtool.layouts.regroup import RowBuffer
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.chunk.cut_columns import CutColumns, LinedUp
from seqtool.transforms.chunk.eos_values import end_entries
from seqtool.transforms.chunk.pieces import cut, in_batches, step_bytes


class Blocks(Plan):
    def __init__(
        self, columns: CutColumns, context: Context, size: int, stride: int, eos: int | None
    ) -> None:
        self._columns, self._size, self._stride, self._eos = columns, size, stride, eos
        self.layouts = list(columns.cut.values())
        self.notices, self.needs_first_pass = list(columns.notices), columns.needs_first_pass
        self.left_out = [*columns.repeated, *columns.per_sequence]
        empty_batch = columns.line_up(buffers.empty_batch(context.schema))
        self._steps = self._joined(empty_batch).schema
        trial = self._block_columns(self._joined(empty_batch), np.zeros(0, np.int64), 0)
        names = [name for name in columns.written if name in trial]
        fields = [columns.field(name, trial[name].type) for name in names]
        self.schema = carry_metadata(context.schema, fields, same_rows=False)
        if self.needs_first_pass:
            return
        if self.left_out:
            self.notices.append(
                f"blocks leave out {quoted_list(self.left_out)}: no entry for each step"
            )
        ends = self._ends(empty_batch.steps, np.zeros(2, np.int64))
        if nulls := [name for name, end in ends.items() if end.null_count]:
            self.notices.append(f"beside `eos=` there is a null in {quoted_list(nulls)}")

    def first_pass(self, table: Input) -> FitsByColumn:
        return self._columns.first_pass(table)

    def _ends(self, steps: dict[str, pa.Array], offsets: Offsets) -> dict[str, pa.Array]:
        if self._eos is None:
            return {}
        return end_entries(steps, self._columns.main.name, offsets, self._eos)

    def _joined(self, lined_up: LinedUp) -> pa.RecordBatch:
        """Returns a row for each step, and for the `eos` after each sequence if that is given."""
        steps, offsets = dict(lined_up.steps), offsets_of(lined_up.lengths)
        if ends := self._ends(steps, offsets):
            after = offsets[-1] + np.arange(len(lined_up.lengths))
            positions = np.insert(np.arange(offsets[-1]), offsets[1:], after)
            for name, end in ends.items():
                entries = (
                    steps[name] if steps[name].type == end.type else steps[name].cast(end.type)
                )
                steps[name] = buffers.take(pa.concat_arrays([entries, end]), positions)
        return pa.record_batch(steps)

    def _block_columns(
        self, steps: pa.RecordBatch, starts: Offsets, size: int
    ) -> dict[str, pa.Array]:
        sizes = np.full(len(starts), size)
        blocks = Level(offsets_of(sizes))
        entries = cut(dict(zip(steps.schema.names, steps.columns, strict=True)), starts, sizes)
        columns = {name: blocks.wrap(column) for name, column in entries.items()}
        return columns | self._columns.companions_for(blocks)

    def _blocks(self, steps: pa.RecordBatch, starts: Offsets, size: int) -> pa.RecordBatch:
        columns = self._block_columns(steps, starts, size)
        arrays = [columns[name] for name in self.schema.names]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def run(self, table: Input) -> Batches:
        backlog = RowBuffer(self._steps)
        for source_batch, (lined_up, present, _) in self._columns.read(table, []):
            tally = Tally(rows_read=source_batch.batch.num_rows)
            if len(nulls := np.setdiff1d(np.arange(tally.rows_read), present, True)):
                tally.remark(
                    "had a null and gave nothing", len(nulls), source_batch.place(nulls[0])
                )
            yield buffers.empty_batch(self.schema), tally
            backlog.add(self._joined(lined_up))
            # A block that reaches the backlog's end may be the last, and waits.
            if backlog.rows > self._size:
                steps = backlog.take(backlog.rows)
                starts = np.arange(0, steps.num_rows - self._size, self._stride)
                backlog.add(steps[starts[-1] + self._stride :])
                block_bytes = self._size * step_bytes(lined_up.steps)
                for part in in_batches(np.full(len(starts), block_bytes)):
                    yield self._blocks(steps, starts[part], self._size), Tally()
        if count := backlog.rows:
            last = self._blocks(backlog.take(count), np.zeros(1, np.int64), count)
            yield last, Tally(sums=Counter({"short blocks": int(count < self._size)}))
