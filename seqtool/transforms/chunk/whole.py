"""The plan of `Chunk` that packs whole sequences into blocks."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of, owners
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.errors import Fault, quoted_list, refuse_rows
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.kernels.blocks import best_fit
from seqtool.layouts.metadata import set_metadata
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Batches, Context
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.chunk.cut_columns import CutColumns, LinedUp
from seqtool.transforms.chunk.joining import JoiningPlan
from seqtool.transforms.chunk.pieces import cut, in_batches, step_bytes

LENGTHS, POSITIONS = "seq_lengths", "position_ids"
# The buffer holds the steps of up to _MOST_BLOCKS blocks. Large blocks are fewer, down to
# _FEWEST_BLOCKS, so as to keep near _BUFFER_STEPS. So are blocks of frames.
_FEWEST_BLOCKS, _MOST_BLOCKS, _BUFFER_STEPS = 32, 2048, 1 << 22
# Up to this share of a buffer's blocks, if they have room left, are packed again with the next.
_SHARE_KEPT = 0.25


class _Packed(NamedTuple):
    """Some blocks, as the ranges of `steps` that are their sequences."""

    steps: pa.RecordBatch
    starts: Offsets
    lengths: Offsets
    blocks: Offsets  # The offsets from the blocks to their sequences.

    def part(self, blocks: slice) -> "_Packed":
        ends = self.blocks[blocks.start : blocks.stop + 1]
        own = slice(ends[0], ends[-1])
        return _Packed(self.steps, self.starts[own], self.lengths[own], ends - ends[0])

    def entries(self) -> dict[str, pa.Array]:
        columns = dict(zip(self.steps.schema.names, self.steps.columns, strict=True))
        return cut(columns, self.starts, self.lengths)


def _pack(
    steps: pa.RecordBatch, lengths: Offsets, size: int, is_last: bool
) -> tuple[_Packed, _Packed]:
    """Returns the blocks to write, and the sequences that wait. Blocks are in the order of their
    first sequences, and each has its sequences in the order of the input."""
    numbers, starts = best_fit(lengths, size), offsets_of(lengths)[:-1]
    filled = np.bincount(numbers, lengths)
    emptiest = np.argsort(filled, kind="stable")[: 0 if is_last else int(_SHARE_KEPT * len(filled))]
    waits = np.isin(numbers, emptiest[filled[emptiest] < size])
    leaders = np.unique(numbers, return_index=True)[1][numbers]
    done = np.flatnonzero(~waits)
    done = done[np.argsort(leaders[done], kind="stable")]
    blocks = np.append(np.flatnonzero(np.diff(leaders[done], prepend=-1)), len(done))
    written = _Packed(steps, starts[done], lengths[done], blocks)
    return written, _Packed(steps, starts[waits], lengths[waits], blocks[:0])


class WholeBlocks(JoiningPlan):
    """Where a buffer ends depends only on the sequences' lengths, and not on batches or threads."""

    def __init__(
        self, columns: CutColumns, context: Context, size: int, eos: int | None, asked: list[str]
    ) -> None:
        super().__init__(columns, context, eos)
        self._size, none = size, np.zeros(0, np.int64)
        blocks = min(max(_BUFFER_STEPS // size, _FEWEST_BLOCKS), _MOST_BLOCKS)
        has_frames = any(pa.types.is_nested(type_) for type_ in self._no_steps.schema.types)
        self._buffer_steps = size * (_FEWEST_BLOCKS if has_frames else blocks)
        trial = self._block_columns(_Packed(self._no_steps, none, none, offsets_of(none)))
        # Given a mask of ones, Hugging Face's models let a block's sequences attend to each other.
        masks = [
            n for n in columns.written if n in trial and n not in columns.cut and n not in asked
        ]
        masks = [name for name in masks if name not in (LENGTHS, POSITIONS)]
        if masks and not self.needs_first_pass:
            self.notices = [*self.notices, f"blocks leave out {quoted_list(masks)}: no padding"]
        names = [n for n in columns.written if n in trial and n not in (*masks, LENGTHS, POSITIONS)]
        fields = [columns.field(name, trial[name].type) for name in names]
        fields += [pa.field(name, trial[name].type) for name in (LENGTHS, POSITIONS)]
        for index, field in enumerate(fields):
            if field.name in (*columns.cut, POSITIONS):
                fields[index] = set_metadata(
                    set_metadata(field, "lengths", ""), "sequence_lengths", LENGTHS
                )
        self.schema = carry_metadata(context.schema, fields, same_rows=False)

    def _check_lengths(self, lined_up: LinedUp, lengths: Offsets) -> None:
        too_long = np.flatnonzero(lengths > self._size)
        rows = owners(offsets_of(lined_up.counts), too_long)
        name, most = self._columns.main.name, self._size - (self._eos is not None)

        def fault(row: int) -> Fault:
            length = lengths[too_long[np.searchsorted(rows, row)]]
            remedy = f"give a larger `size=`, or first cut such sequences with `Chunk(size={most})`"
            remedy += "" if self._eos is None else " (each piece then gets the end id)"
            if not self._columns.main.boundaries and name.isidentifier():
                remedy += f", or leave them out with `Cat(where='len({name}) <= {most}')`"
            counted = "" if self._eos is None else ", with the end id,"
            reason = f"its {length:,} steps{counted} do not fit a block of {self._size:,}"
            return Fault(reason, remedy if most else "give a larger `size=`")

        refuse_rows(np.unique(rows), fault, name)

    def _block_columns(self, packed: _Packed) -> dict[str, pa.Array]:
        blocks, lengths = Level(offsets_of(packed.lengths)[packed.blocks]), packed.lengths
        counting = buffers.from_numpy(np.arange(lengths.max(initial=0), dtype=np.int32))
        entries = packed.entries() | cut({POSITIONS: counting}, 0 * lengths, lengths)
        columns = {name: blocks.wrap(column) for name, column in entries.items()}
        own_lengths = Level(packed.blocks).wrap(buffers.from_numpy(lengths.astype(np.int32)))
        return columns | self._columns.companions_for(blocks) | {LENGTHS: own_lengths}

    def _buffers(self, table: Input) -> Iterator[_Packed | Tally]:
        parts, lengths = [self._no_steps], np.zeros(0, np.int64)
        for steps, more, tally in self._read(table):
            tally.sums["empty sequences"] = int((more == 0).sum())
            yield tally
            parts, lengths = [*parts, steps], np.append(lengths, more[more > 0])
            while lengths.sum() > self._buffer_steps:
                held = pa.concat_batches(parts)
                count = int(np.searchsorted(np.cumsum(lengths), self._buffer_steps, "right"))
                written, waiting = _pack(held, lengths[:count], self._size, is_last=False)
                yield written
                parts = [pa.record_batch(waiting.entries()), held[lengths[:count].sum() :]]
                lengths = np.append(waiting.lengths, lengths[count:])
        if len(lengths):
            yield _pack(pa.concat_batches(parts), lengths, self._size, is_last=True)[0]

    def _in_parts(self, table: Input) -> Iterator[_Packed | Tally]:
        for item in self._buffers(table):
            if isinstance(item, Tally):
                yield item
            else:
                block_bytes = self._size * (4 + step_bytes(item.steps))
                yield from map(item.part, in_batches(np.full(len(item.blocks) - 1, block_bytes)))

    def _batch(self, item: _Packed | Tally) -> tuple[pa.RecordBatch, Tally]:
        if isinstance(item, Tally):
            return buffers.empty_batch(self.schema), item
        columns = self._block_columns(item)
        batch = pa.RecordBatch.from_arrays(
            [columns[n] for n in self.schema.names], schema=self.schema
        )
        sums = Counter({"packed steps": int(item.lengths.sum()), "room": self._size * len(batch)})
        return batch, Tally(sums=sums)

    def run(self, table: Input) -> Batches:
        return table.map(self._batch, self._in_parts(table))
