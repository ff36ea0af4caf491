"""What the launchers of the CTC lattices share: rows on the device, and `ctc_frames.cu`."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import CtcBatch
from seqtool.kernels.cuda.ctc_shape import CELLS, FEW_THREADS, LEAF, MAX_THREADS, LaunchShape
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, team_size
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage

# Rows this long get a launch of their own, so that their large blocks are not forced on the rest.
MANY_LABELS = 512
# Enough blocks for the frames to fill any GPU several times over.
_FRAME_BLOCKS = 1 << 14


def most(counts: Offsets) -> int:
    return int(counts.item(counts.argmax()))  # On a small array, `max` takes four times as long.


@cache
def frames_source(dtype: str, real: str) -> str:
    return source("ctc_frames.cu", In=dtype, Real=real)


def search_kernels(gpu: Gpu, name: str, dtype: str) -> dict[int, Any]:
    """The variants of a best-path kernel, keyed by the most threads that each is compiled for."""
    text = partial(source, f"{name}.cu", In=dtype, CELLS=CELLS, LEAF=LEAF)
    return {n: gpu.kernel(text(MAX_THREADS=n), name) for n in (FEW_THREADS, MAX_THREADS)}


def frame_parts(rows: int, frames: int, team: int) -> int:
    """The number of blocks that share a row's frames."""
    return min(ceil_div(frames * team, TEAM_BLOCK), ceil_div(_FRAME_BLOCKS, rows))


class LaunchGroup(NamedTuple):
    """The rows of one launch."""

    listed: int  # The device address of the row numbers, or 0 for all the rows.
    rows: int
    frames: int  # The most frames in any of these rows. `labels` is likewise a maximum.
    labels: int


class CtcPiece:
    """Some rows of a batch, on the device."""

    def __init__(self, gpu: Gpu, stage: Stage, dtype: str, batch: CtcBatch) -> None:
        self.gpu, self.stage, self.dtype, self._batch = gpu, stage, dtype, batch
        rows = len(batch.frame_offsets) - 1
        # Each NumPy call and each copy counts in a small batch, so both offsets go in one array.
        offsets = np.concatenate((batch.frame_offsets, batch.label_offsets))
        steps = offsets[1:] - offsets[:-1]
        self.frames, self._lengths = steps[:rows], steps[rows + 1 :]
        self.whole = LaunchGroup(0, rows, most(self.frames), most(self._lengths))
        self.classes = batch.logits.shape[1]
        self.frame_span = first, last = offsets.item(0), offsets.item(rows)
        self.label_span = offsets.item(rows + 1), offsets.item(-1)
        self._frame_offsets = stage.upload(offsets)
        self._label_offsets = self._frame_offsets + 8 * (rows + 1)
        self._logits = stage.read(batch.logits, first, last)
        self._labels = stage.read(batch.labels, *self.label_span)
        count, itemsize = last - first, batch.logits.itemsize
        memory = stage.allocate(count * (8 + itemsize))
        self._log_sums = memory - first * 8
        self._peaks = memory + count * 8 - first * itemsize
        self._statuses, self.status = stage.mapped(rows)

    def statuses(self) -> Array:
        """Waits for the kernels launched so far."""
        self.stage.wait()
        return np.frombuffer(self._statuses, np.int8)

    def groups(self, rows: Offsets | None = None) -> list[LaunchGroup]:
        """Splits rows into launches by label count. None means every row, and avoids a list."""
        if rows is None:
            if self.whole.labels < MANY_LABELS:
                return [self.whole]
            rows = np.arange(self.whole.rows)
        many = self._lengths[rows] >= MANY_LABELS
        return [self._group(part) for part in (rows[many], rows[~many]) if len(part)]

    def _group(self, rows: Offsets) -> LaunchGroup:
        frames, labels = most(self.frames[rows]), most(self._lengths[rows])
        return LaunchGroup(self.stage.upload(rows), len(rows), frames, labels)

    def launch_frames(self, real: str, group: LaunchGroup, gradient: int = 0) -> None:
        team = team_size(self.classes)
        parts = frame_parts(group.rows, group.frames, team)
        self.stage.launch(
            self.gpu.kernel(frames_source(self.dtype, real), "ctc_frames"),
            group.rows * parts,
            TEAM_BLOCK,
            *(self._peaks, self._log_sums, gradient, self._logits, self._frame_offsets),
            *(group.listed, self.classes, parts, team),
        )

    def launch_lattice(
        self, kernel: Any, group: LaunchGroup, shape: LaunchShape, *leading: int
    ) -> None:
        """Must follow `launch_frames`. `leading` are the arguments that differ between kernels."""
        batch, scratch = self._batch, self.stage.allocate(shape.blocks * shape.scratch_bytes)
        self.stage.launch(
            kernel,
            shape.blocks,
            shape.threads,
            *(*leading, self._logits, self._peaks, self._log_sums, self._frame_offsets),
            *(self._labels, batch.labels.itemsize, self._label_offsets, group.listed, group.rows),
            *(self.classes, batch.blank, int(batch.refuse_probabilities), int(batch.optional_last)),
            *(scratch, shape.scratch_bytes, shape.lattices, shape.fan),
        )
