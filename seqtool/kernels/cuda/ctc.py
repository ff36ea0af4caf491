"""Launches `ctc.cu`."""

from functools import cache, partial

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import MASKED_LOG_PATHS, CtcBatch, Kernel
from seqtool.kernels.cuda.ctc_piece import CtcPiece
from seqtool.kernels.cuda.ctc_shape import LEAF, MAX_THREADS, SHARED_SLOTS, loss_shape
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

# As on the CPU, float32 arithmetic meets the stated error only on rows this short and this likely;
# others take float64. The choice looks at the row alone, so batching cannot change a result.
_FLOAT32_FRAMES = 1024
_FLOORS = {"float32": -2048.0, "float64": MASKED_LOG_PATHS}
# The status of a row that turned out too unlikely for float32.
_UNSETTLED = -1


@cache
def lattice_source(dtype: str, real: str, with_gradient: bool, cells: int) -> str:
    return source(
        "ctc.cu",
        In=dtype,
        Real=real,
        GRADIENT=int(with_gradient),
        CELLS=cells,
        LEAF=LEAF,
        SHARED_SLOTS=SHARED_SLOTS,
        MAX_THREADS=MAX_THREADS,
        FLOOR=_FLOORS[real],
        UNSETTLED=_UNSETTLED,
    )


class _LossPiece(CtcPiece):
    def solve(self, loss: Array, status: Array, gradient: Array | None) -> None:
        stage = self.stage
        self._loss = stage.write(loss, 0, len(loss))
        self._with_gradient = gradient is not None
        self._gradient = 0 if gradient is None else stage.write(gradient, *self.frame_span)
        short = self.frames <= _FLOAT32_FRAMES
        if self.dtype == "float64" or not short.any():
            self._launch("float64", None)
        elif short.all():
            self._launch("float32", None)
        else:
            self._launch("float32", np.flatnonzero(short))
            self._launch("float64", np.flatnonzero(~short))
        stage.download(status, self.status)
        if status.min() == _UNSETTLED:
            self._launch("float64", np.flatnonzero(status == _UNSETTLED))
            stage.download(status, self.status)

    def _launch(self, real: str, rows: Offsets | None) -> None:
        real_size = 4 if real == "float32" else 8
        for group in self.groups(rows):
            self.launch_frames(real, group, self._gradient)
            shape = loss_shape(
                group.rows, group.frames, group.labels, self.classes, real_size, self._with_gradient
            )
            text = lattice_source(self.dtype, real, self._with_gradient, shape.cells)
            kernel = self.gpu.kernel(text, "ctc")
            self.launch_lattice(kernel, group, shape, self._loss, self.status, self._gradient)


def _ctc_grad(
    gpu: Gpu, dtype: str, loss: Array, status: Array, gradient: Array | None, batch: CtcBatch
) -> None:
    def size(start: int, end: int) -> int:
        frames = int(batch.frame_offsets[end] - batch.frame_offsets[start])
        return staged_bytes(frames, batch.logits, gradient) + 16 * frames

    def work(stage: Stage, start: int, end: int) -> None:
        piece = _LossPiece(gpu, stage, dtype, batch.part(start, end))
        piece.solve(loss[start:end], status[start:end], gradient)

    run_in_pieces(gpu, (loss, gradient, batch.logits, batch.labels), len(status), size, work)


def load_grad(gpu: Gpu, dtype: str) -> Kernel:
    return partial(_ctc_grad, gpu, dtype)


def load_loss(gpu: Gpu, dtype: str) -> Kernel:
    return lambda loss, status, batch: _ctc_grad(gpu, dtype, loss, status, None, batch)
