"""The plan of `Chunk` that joins all the sequences and cuts them into blocks."""

from collections import Counter

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.regroup import RowBuffer
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Batches, Context
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.chunk.cut_columns import CutColumns
from seqtool.transforms.chunk.joining import JoiningPlan
from seqtool.transforms.chunk.pieces import cut, in_batches, step_bytes


class Blocks(JoiningPlan):
    def __init__(
        self, columns: CutColumns, context: Context, size: int, stride: int, eos: int | None
    ) -> None:
        super().__init__(columns, context, eos)
        self._size, self._stride = size, stride
        trial = self._block_columns(self._no_steps, np.zeros(0, np.int64), 0)
        names = [name for name in columns.written if name in trial]
        fields = [columns.field(name, trial[name].type) for name in names]
        self.schema = carry_metadata(context.schema, fields, same_rows=False)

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
        backlog = RowBuffer(self._no_steps.schema)
        for joined, _, tally in self._read(table):
            yield buffers.empty_batch(self.schema), tally
            backlog.add(joined)
            # A block that reaches the backlog's end may be the last, and waits.
            if backlog.rows > self._size:
                steps = backlog.take(backlog.rows)
                starts = np.arange(0, steps.num_rows - self._size, self._stride)
                backlog.add(steps[starts[-1] + self._stride :])
                block_bytes = self._size * step_bytes(steps)
                for part in in_batches(np.full(len(starts), block_bytes)):
                    yield self._blocks(steps, starts[part], self._size), Tally()
        if count := backlog.rows:
            last = self._blocks(backlog.take(count), np.zeros(1, np.int64), count)
            yield last, Tally(sums=Counter({"short blocks": int(count < self._size)}))
