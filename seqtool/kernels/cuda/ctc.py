"""Launches `ctc_frames.cu` and `ctc.cu`."""

from functools import cache, partial

import numpy as np

from seqtool.kernels.contract import MASKED_LOG_PATHS, CtcBatch, Kernel
from seqtool.kernels.cuda.ctc_plan import LEAF, MAX_THREADS, SHARED_SLOTS, plan
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, team_size
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Job, run_in_pieces, staged_bytes
from seqtool.ragged import Array, Offsets

# As on the CPU, float32 arithmetic meets the stated error only on rows this short and this likely;
# others take float64. The choice looks at the row alone, so batching cannot change a result.
_FLOAT32_FRAMES = 1024
_FLOORS = {"float32": -2048.0, "float64": MASKED_LOG_PATHS}
# The status of a row that turned out too unlikely for float32.
_UNSETTLED = -1
# Rows this long get a launch of their own, so that their large blocks are not forced on the rest.
_MANY_LABELS = 512
# Enough blocks for the frames to fill any GPU several times over.
_FRAME_BLOCKS = 1 << 14


@cache
def frames_source(dtype: str, real: str) -> str:
    return source("ctc_frames.cu", In=dtype, Real=real)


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


class _Piece:
    """Some rows of a batch, on the device."""

    def __init__(
        self, gpu: Gpu, job: Job, dtype: str, loss: Array, gradient: Array | None, batch: CtcBatch
    ) -> None:
        self._gpu, self._job, self._dtype, self._batch = gpu, job, dtype, batch
        frames, labels = batch.frame_offsets, batch.label_offsets
        self._frames, self._lengths = frames[1:] - frames[:-1], labels[1:] - labels[:-1]
        first, last, itemsize = int(frames[0]), int(frames[-1]), batch.logits.itemsize
        self._frame_offsets, self._label_offsets = job.upload_together(frames, labels)
        self._logits = job.read(batch.logits, first, last)
        self._labels = job.read(batch.labels, labels[0], labels[-1])
        self._loss = job.write(loss, 0, len(loss))
        self._with_gradient = gradient is not None
        self._gradient = 0 if gradient is None else job.write(gradient, first, last)
        count = last - first
        memory = job.allocate(count * (8 + itemsize) + len(loss))
        self._log_sums = memory - first * 8
        self._peaks = memory + count * 8 - first * itemsize
        self._status = memory + count * (8 + itemsize)

    def solve(self, status: Array) -> None:
        short = self._frames <= _FLOAT32_FRAMES
        if self._dtype == "float64" or not short.any():
            self._launch_by_length("float64", None)
        elif short.all():
            self._launch_by_length("float32", None)
        else:
            self._launch_by_length("float32", np.flatnonzero(short))
            self._launch_by_length("float64", np.flatnonzero(~short))
        self._job.download(status, self._status)
        if status.min() == _UNSETTLED:
            self._launch_by_length("float64", np.flatnonzero(status == _UNSETTLED))
            self._job.download(status, self._status)

    def _launch_by_length(self, real: str, rows: Offsets | None) -> None:
        """None stands for every row, which spares the common case a list of them."""
        many = (self._lengths if rows is None else self._lengths[rows]) >= _MANY_LABELS
        if not many.any() or many.all():
            self._launch(real, rows)
        else:
            for group in (many, ~many):
                self._launch(real, np.flatnonzero(group) if rows is None else rows[group])

    def _launch(self, real: str, rows: Offsets | None) -> None:
        job, batch = self._job, self._batch
        frames = self._frames if rows is None else self._frames[rows]
        lengths = self._lengths if rows is None else self._lengths[rows]
        count, longest, classes = len(frames), int(frames.max()), batch.logits.shape[1]
        chosen = 0 if rows is None else job.upload(rows)

        team = team_size(classes)
        parts = min(-(-longest * team // TEAM_BLOCK), -(-_FRAME_BLOCKS // count))
        job.launch(
            self._gpu.kernel(frames_source(self._dtype, real), "ctc_frames"),
            count * parts,
            TEAM_BLOCK,
            *(self._peaks, self._log_sums, self._gradient, self._logits, self._frame_offsets),
            *(chosen, classes, parts, team),
        )

        real_size = 4 if real == "float32" else 8
        shape = plan(count, longest, int(lengths.max()), classes, real_size, self._with_gradient)
        text = lattice_source(self._dtype, real, self._with_gradient, shape.cells)
        scratch = job.allocate(shape.blocks * shape.scratch_bytes)
        job.launch(
            self._gpu.kernel(text, "ctc"),
            shape.blocks,
            shape.threads,
            *(self._loss, self._status, self._gradient, self._logits, self._peaks, self._log_sums),
            *(self._frame_offsets, self._labels, self._label_offsets, chosen, count, classes),
            *(batch.blank, batch.refuse_probabilities, batch.optional_last),
            *(scratch, shape.scratch_bytes, shape.lattices, shape.fan),
        )


def _ctc_grad(
    gpu: Gpu, dtype: str, loss: Array, status: Array, gradient: Array | None, batch: CtcBatch
) -> None:
    def size(start: int, end: int) -> int:
        frames = int(batch.frame_offsets[end] - batch.frame_offsets[start])
        return staged_bytes(frames, batch.logits, gradient) + 16 * frames

    def work(job: Job, start: int, end: int) -> None:
        piece = _Piece(gpu, job, dtype, loss[start:end], gradient, batch.part(start, end))
        piece.solve(status[start:end])

    run_in_pieces(gpu, (loss, gradient, batch.logits, batch.labels), len(status), size, work)


def load_grad(gpu: Gpu, dtype: str) -> Kernel:
    return partial(_ctc_grad, gpu, dtype)


def load_loss(gpu: Gpu, dtype: str) -> Kernel:
    return lambda loss, status, batch: _ctc_grad(gpu, dtype, loss, status, None, batch)
