"""What the launchers of the CTC lattices share: rows on the device, and `ctc_frames.cu`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from seqtool.arrays import Offsets
from seqtool.kernels.contract import CtcBatch
from seqtool.kernels.cuda.ctc_shape import LaunchShape
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, team_size
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage

# Rows this long get a launch of their own, so that their large blocks are not forced on the rest.
_MANY_LABELS = 512
# Enough blocks for the frames to fill any GPU several times over.
_FRAME_BLOCKS = 1 << 14


def frames_source(dtype: str, real: str) -> str:
    return source("ctc_frames.cu", In=dtype, Real=real)


class LaunchGroup(NamedTuple):
    """The rows of one launch."""

    listed: int  # The address of their numbers, or 0 if they are all the rows.
    rows: int
    frames: int  # The most that any of them has.
    labels: int


class CtcPiece:
    """Some rows of a batch, on the device."""

    def __init__(self, gpu: Gpu, stage: Stage, dtype: str, batch: CtcBatch) -> None:
        self.gpu, self.stage, self.dtype, self._batch = gpu, stage, dtype, batch
        frames, labels = batch.frame_offsets, batch.label_offsets
        self.frames, self._lengths = frames[1:] - frames[:-1], labels[1:] - labels[:-1]
        self.classes = batch.logits.shape[1]
        self.frame_span = first, last = int(frames[0]), int(frames[-1])
        self.label_span = int(labels[0]), int(labels[-1])
        self._frame_offsets, self._label_offsets = stage.upload_together(frames, labels)
        self._logits = stage.read(batch.logits, first, last)
        self._labels = stage.read(batch.labels, *self.label_span)
        count, itemsize = last - first, batch.logits.itemsize
        memory = stage.allocate(count * (8 + itemsize) + len(self.frames))
        self._log_sums = memory - first * 8
        self._peaks = memory + count * 8 - first * itemsize
        self.status = memory + count * (8 + itemsize)

    def groups(self, rows: Offsets | None = None) -> Iterator[LaunchGroup]:
        """None stands for every row, which spares the common case a list of them."""
        many = (self._lengths if rows is None else self._lengths[rows]) >= _MANY_LABELS
        if not many.any() or many.all():
            yield self._group(rows)
        else:
            for chosen in (many, ~many):
                yield self._group(np.flatnonzero(chosen) if rows is None else rows[chosen])

    def _group(self, rows: Offsets | None) -> LaunchGroup:
        frames = self.frames if rows is None else self.frames[rows]
        lengths = self._lengths if rows is None else self._lengths[rows]
        listed = 0 if rows is None else self.stage.upload(rows)
        return LaunchGroup(listed, len(frames), int(frames.max()), int(lengths.max()))

    def launch_frames(self, real: str, group: LaunchGroup, gradient: int = 0) -> None:
        team = team_size(self.classes)
        parts = min(ceil_div(group.frames * team, TEAM_BLOCK), ceil_div(_FRAME_BLOCKS, group.rows))
        self.stage.launch(
            self.gpu.kernel(frames_source(self.dtype, real), "ctc_frames"),
            group.rows * parts,
            TEAM_BLOCK,
            *(self._peaks, self._log_sums, gradient, self._logits, self._frame_offsets),
            *(group.listed, self.classes, parts, team),
        )

    def launch_lattice(
        self, kernel: Any, group: LaunchGroup, shape: LaunchShape, *own: int
    ) -> None:
        """After `launch_frames`. The lattice kernels' parameters differ only in the first few."""
        batch, scratch = self._batch, self.stage.allocate(shape.blocks * shape.scratch_bytes)
        self.stage.launch(
            kernel,
            shape.blocks,
            shape.threads,
            *(*own, self._logits, self._peaks, self._log_sums, self._frame_offsets),
            *(self._labels, self._label_offsets, group.listed, group.rows, self.classes),
            *(batch.blank, batch.refuse_probabilities, batch.optional_last),
            *(scratch, shape.scratch_bytes, shape.lattices, shape.fan),
        )
