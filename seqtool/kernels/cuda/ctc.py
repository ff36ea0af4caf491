"""Launches `ctc.cu`."""

from functools import partial

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.errors import SeqtoolError
from seqtool.kernels.contract import CtcBatch, Kernel
from seqtool.kernels.cuda import ctc_quick
from seqtool.kernels.cuda.ctc_piece import CtcPiece
from seqtool.kernels.cuda.ctc_shape import (
    FLOAT32_FRAMES,
    MAX_COUNT,
    UNSETTLED,
    lattice_source,
    loss_shape,
)
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes


class _LossPiece(CtcPiece):
    def solve(self, loss: Array, status: Array, gradient: Array | None, is_begun: bool) -> None:
        """Computes the rows' losses. With `is_begun`, only rows with status UNSETTLED are left."""
        if max(self.whole.frames, self.whole.labels, self.classes) > MAX_COUNT:
            raise SeqtoolError(
                f"{self.gpu} takes at most {MAX_COUNT:,} frames, labels or classes in a sequence",
                "split the sequence, or use `device='cpu'`",
            )
        self._loss = self.stage.write(loss, 0, len(loss))
        self._with_gradient = gradient is not None
        self._gradient = 0 if gradient is None else self.stage.write(gradient, *self.frame_span)
        if not is_begun:
            self._begin()
            status[:] = self.statuses()
        unsettled = np.flatnonzero(status == UNSETTLED)
        if len(unsettled):
            self._launch("float64", unsettled)
            status[unsettled] = self.statuses()[unsettled]

    def _begin(self) -> None:
        if self.dtype == "float64" or self.whole.frames <= FLOAT32_FRAMES:
            self._launch(self.dtype, None)
        else:
            short = self.frames <= FLOAT32_FRAMES
            self._launch("float32", np.flatnonzero(short))
            self._launch("float64", np.flatnonzero(~short))

    def _launch(self, real: str, rows: Offsets | None) -> None:
        for group in self.groups(rows):
            self.launch_frames(real, group, self._gradient)
            variant, shape = loss_shape(
                group.rows, group.frames, group.labels, self.classes, real, self._with_gradient
            )
            text = lattice_source(self.dtype, real, self._with_gradient, variant)
            kernel = self.gpu.kernel(text, "ctc")
            self.launch_lattice(kernel, group, shape, self._loss, self.status, self._gradient)


def _ctc_grad(
    gpu: Gpu, dtype: str, loss: Array, status: Array, gradient: Array | None, batch: CtcBatch
) -> None:
    try:
        first = ctc_quick.solve(gpu, dtype, loss, gradient, batch)
    except gpu.cupy.cuda.memory.OutOfMemoryError:
        first = None
    except gpu.errors as error:
        raise gpu.failure(error) from error
    if first is not None:
        status.data.cast("B")[:] = first
    if first is None or UNSETTLED in first:
        _in_pieces(gpu, dtype, loss, status, gradient, batch, is_begun=first is not None)


def _in_pieces(
    gpu: Gpu,
    dtype: str,
    loss: Array,
    status: Array,
    gradient: Array | None,
    batch: CtcBatch,
    is_begun: bool,
) -> None:
    def size(start: int, end: int) -> int:
        frames = int(batch.frame_offsets[end] - batch.frame_offsets[start])
        return staged_bytes(frames, batch.logits, gradient) + 16 * frames

    def work(stage: Stage, start: int, end: int) -> None:
        piece = _LossPiece(gpu, stage, dtype, batch.part(start, end))
        piece.solve(loss[start:end], status[start:end], gradient, is_begun)

    run_in_pieces(gpu, (loss, gradient, batch.logits, batch.labels), len(status), size, work)


def load_grad(gpu: Gpu, dtype: str) -> Kernel:
    return partial(_ctc_grad, gpu, dtype)


def load_loss(gpu: Gpu, dtype: str) -> Kernel:
    return lambda loss, status, batch: _ctc_grad(gpu, dtype, loss, status, None, batch)
