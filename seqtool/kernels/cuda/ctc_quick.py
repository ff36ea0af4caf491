"""The loss of short rows whose logits are on the device, with as little Python as it can take.

Such a batch is soon done on a GPU, so pieces and groups would cost more than its kernels. This
starts the same two kernels, with one allocation, one copy and one wait.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from seqtool.arrays import Offsets
from seqtool.kernels.contract import CtcBatch
from seqtool.kernels.cuda.ctc_piece import MANY_LABELS, frame_parts, frames_source, most
from seqtool.kernels.cuda.ctc_shape import (
    FLOAT32_FRAMES,
    MAX_COUNT,
    LaunchShape,
    lattice_source,
    loss_shape,
)
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, team_size

# With more rows, the host's time hardly counts, and the memory may have to be taken in pieces.
_MAX_ROWS = 1 << 13


def _longest(offsets: Offsets) -> int:
    return most(offsets[1:] - offsets[:-1])


@lru_cache(1024)
def _plan(
    gpu: Gpu, dtype: str, with_gradient: bool, classes: int, rows: int, frames: int, length: int
) -> tuple[Any, int, int, Any, LaunchShape]:
    """The frames' kernel with its parts and team, and the rows' kernel with its shape."""
    variant, shape = loss_shape(rows, frames, length, classes, dtype, with_gradient)
    frames_kernel = gpu.kernel(frames_source(dtype, dtype), "ctc_frames")
    rows_kernel = gpu.kernel(lattice_source(dtype, dtype, with_gradient, variant), "ctc")
    team = team_size(classes)
    return frames_kernel, frame_parts(rows, frames, team), team, rows_kernel, shape


def solve(gpu: Gpu, dtype: str, loss: Any, gradient: Any, batch: CtcBatch) -> bytes | None:
    """Fills `loss` and `gradient`, computing in the logits' type, and returns the rows' statuses.

    Both arrays are on the logits' device. Returns None if the batch does not suit this fast path.
    """
    logits: Any = batch.logits
    labels: Any = batch.labels
    _, frame_offsets, _, label_offsets, blank, refuse_probabilities, optional_last, *_ = batch
    rows = len(frame_offsets) - 1
    if isinstance(logits, np.ndarray) or not 0 < rows <= _MAX_ROWS:
        return None
    frames, length = _longest(frame_offsets), _longest(label_offsets)
    count, classes = logits.shape
    if frames > FLOAT32_FRAMES or length >= MANY_LABELS or classes > MAX_COUNT:
        return None
    # Rounded up, so that batches of other lengths share a plan.
    frames_kernel, parts, team, rows_kernel, shape = _plan(
        gpu, dtype, gradient is not None, classes, rows, frames | 63, length | 31
    )
    threads, blocks, fan, lattices, scratch_bytes = shape
    # What crosses to the device. The statuses come back after it, in the same pinned memory.
    table = frame_offsets.tobytes() + label_offsets.tobytes()
    if labels_are_on_host := isinstance(labels, np.ndarray):
        table += labels.tobytes()
    size, cuda = len(table), gpu.cupy.cuda

    with cuda.Device(gpu.index):
        # The blocks' scratch, the table, and each frame's log of its denominator and its peak.
        memory = cuda.alloc(blocks * scratch_bytes + size + 16 * count)
        scratch = memory.ptr
        table_at = scratch + blocks * scratch_bytes
        label_offsets_at, log_sums = table_at + 8 * (rows + 1), table_at + size
        peaks = log_sums + 8 * count
        labels_at = label_offsets_at + 8 * (rows + 1) if labels_are_on_host else labels.data.ptr
        logits_at, gradient_at = logits.data.ptr, 0 if gradient is None else gradient.data.ptr

        runtime, to_device = cuda.runtime, cuda.runtime.memcpyHostToDevice
        stream, copier = cuda.get_current_stream(), gpu.take_turn()
        try:
            pinned, pinned_at = copier.mapped(size + rows)
            pinned[:size] = table
            try:
                runtime.memcpyAsync(table_at, pinned_at, size, to_device, stream.ptr)
                frames_kernel(
                    (rows * parts,),
                    (TEAM_BLOCK,),
                    (peaks, log_sums, gradient_at, logits_at, table_at, 0, classes, parts, team),
                )
                arguments = (
                    loss.data.ptr, pinned_at + size, gradient_at, logits_at, peaks, log_sums,
                    table_at, labels_at, labels.itemsize, label_offsets_at, 0, rows, classes,
                    blank, int(refuse_probabilities), int(optional_last),
                    scratch, scratch_bytes, lattices, fan,
                )  # fmt: skip
                rows_kernel((blocks,), (threads,), arguments)
            finally:
                stream.synchronize()  # The pinned memory must be at rest before the turn ends.
            return bytes(pinned[size:])
        finally:
            gpu.end_turn(copier)
