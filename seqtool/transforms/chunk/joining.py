"""What the plans of `Chunk` share that put several sequences in one block."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.errors import quoted_list
from seqtool.layouts.masks import FitsByColumn
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.chunk.cut_columns import CutColumns, LinedUp
from seqtool.transforms.chunk.eos_values import end_entries


class JoiningPlan(Plan):
    def __init__(self, columns: CutColumns, context: Context, eos: int | None) -> None:
        self._columns, self._eos = columns, eos
        self.layouts = list(columns.cut.values())
        self.notices, self.needs_first_pass = list(columns.notices), columns.needs_first_pass
        self.left_out = [*columns.repeated, *columns.per_sequence]
        no_rows = columns.line_up(buffers.empty_batch(context.schema))
        self._no_steps = self._joined(no_rows)[0]
        if self.needs_first_pass:
            return
        if self.left_out:
            self.notices.append(
                f"blocks leave out {quoted_list(self.left_out)}: no entry for each step"
            )
        ends = self._ends(no_rows.steps, np.zeros(2, np.int64))
        if nulls := [name for name, end in ends.items() if end.null_count]:
            self.notices.append(f"beside `eos=` there is a null in {quoted_list(nulls)}")

    def first_pass(self, table: Input) -> FitsByColumn:
        return self._columns.first_pass(table)

    def _ends(self, steps: dict[str, pa.Array], offsets: Offsets) -> dict[str, pa.Array]:
        if self._eos is None:
            return {}
        return end_entries(steps, self._columns.main.name, offsets, self._eos)

    def _joined(self, lined_up: LinedUp) -> tuple[pa.RecordBatch, Offsets]:
        """Returns a row for each step, and the sequences' lengths. With `eos`, that id is put after
        each sequence that does not already end in it."""
        steps, lengths = dict(lined_up.steps), lined_up.lengths
        offsets = offsets_of(lengths)
        if not (ends := self._ends(steps, offsets)):
            return pa.record_batch(steps), lengths
        lasts = buffers.take(steps[self._columns.main.name], offsets[1:][lengths > 0] - 1)
        lacks_eos = lengths == 0
        lacks_eos[lengths > 0] = buffers.to_numpy(lasts) != self._eos
        if (valid := buffers.validity(lasts)) is not None:
            lacks_eos[lengths > 0] |= ~valid
        after = offsets[-1] + np.flatnonzero(lacks_eos)
        positions = np.insert(np.arange(offsets[-1]), offsets[1:][lacks_eos], after)
        for name, end in ends.items():
            entries = steps[name] if steps[name].type == end.type else steps[name].cast(end.type)
            steps[name] = buffers.take(pa.concat_arrays([entries, end]), positions)
        return pa.record_batch(steps), lengths + lacks_eos

    def _check_lengths(self, lined_up: LinedUp, lengths: Offsets) -> None:
        """Raises BadRowsError for the rows whose sequences cannot go into a block."""

    def _read(self, table: Input) -> Iterator[tuple[pa.RecordBatch, Offsets, Tally]]:
        """Yields what `_joined` gives for each batch, and the batch's counts."""

        def join(lined_up: LinedUp) -> tuple[pa.RecordBatch, Offsets]:
            steps, lengths = self._joined(lined_up)
            self._check_lengths(lined_up, lengths)
            return steps, lengths

        for source_batch, ((steps, lengths), present, _) in self._columns.read(table, [], join):
            tally = Tally(rows_read=source_batch.batch.num_rows)
            if len(nulls := np.setdiff1d(np.arange(tally.rows_read), present, True)):
                tally.remark(
                    "had a null and gave nothing", len(nulls), source_batch.place(nulls[0])
                )
            yield steps, lengths, tally
