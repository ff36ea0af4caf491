"""Each sequence's loss and its gradient, from PyTorch's padded tensors on either device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqtool.arrays import Array, Offsets, as_array, device_of, offsets_of, to_host
from seqtool.errors import BadRowsError, DataError
from seqtool.kernels.contract import CtcBatch, CtcStatus
from seqtool.kernels.pool import Target
from seqtool.ops.ctc.input import blank_class, refuse_bad_status
from seqtool.ops.ctc.loss import run_ctc
from seqtool.ops.dispatch import target_for
from seqtool.ragged import Ragged


class PaddedBatch(NamedTuple):
    scores: Tensor  # [T, N, C]
    lengths: Offsets
    labels: Ragged
    blank: int

    @property
    def is_real(self) -> Array:
        """[T, N]: which frames are not padding."""
        return np.arange(len(self.scores))[:, None] < self.lengths

    def for_kernel(
        self, frames: Array, refuses: bool, starts: Offsets | None = None, step: int = 1
    ) -> CtcBatch:
        labels, blank = self.labels, blank_class(self.blank, frames.shape[1])
        arrays = frames, offsets_of(self.lengths), labels.values, labels.offsets
        return CtcBatch(*arrays, blank, refuses, False, starts, step)


def is_batch_major(scores: Tensor) -> bool:
    """Whether [T, N, C] is a model's [N, T, C], transposed. The gradient is then stored so too."""
    return not scores.is_contiguous() and bool(scores.transpose(0, 1).is_contiguous())


def new_gradient(scores: Tensor, is_cleared: bool = True) -> Tensor:
    steps, count, classes = shape = scores.shape
    axes = 0, 1, 2
    if is_batch_major(scores):
        shape, axes = (count, steps, classes), (1, 0, 2)
    if scores.is_cuda:
        return scores.new_zeros(shape).permute(axes)
    # NumPy asks for huge pages and PyTorch does not, so its large arrays fill four times as fast.
    new = np.zeros if is_cleared else np.empty
    return torch.from_numpy(new(shape, f"f{scores.element_size()}").transpose(axes))


def _run(batch: CtcBatch, target: Target, out: Array | None) -> tuple[Array, Array]:
    losses, status = run_ctc(batch, target, out)
    if np.count_nonzero(status) and (status == CtcStatus.PROBABILITIES).any():
        # One short sequence may look so by chance, and must not end a training run.
        if not (status[np.diff(batch.frame_offsets) > 0] == CtcStatus.OK).any():
            raise DataError("log_probs holds probabilities", "pass their log, or the logits")
        losses, status = run_ctc(batch._replace(refuse_probabilities=False), target, out)
    return to_host(losses), status


def _on_cpu(padded: PaddedBatch, gradient: Tensor | None, refuses: bool) -> tuple[Array, Array]:
    """The kernel reads the frames, and writes their gradient, where they are among the padding."""
    steps, count, classes = padded.scores.shape
    axes, starts, step = (0, 1, 2), np.arange(count), count
    if is_batch_major(padded.scores):
        axes, starts, step = (1, 0, 2), starts * steps, 1
    frames = np.ascontiguousarray(as_array(padded.scores).transpose(axes)).reshape(-1, classes)
    out = None if gradient is None else gradient.numpy().transpose(axes).reshape(-1, classes)
    batch = padded.for_kernel(frames, refuses, starts, step)
    return _run(batch, target_for("cpu", None, torch.get_num_threads()), out)


@contextmanager
def _on_current_stream(tensor: Tensor) -> Iterator[None]:
    """Puts CuPy's work on the tensor's GPU, in the queue that PyTorch is using there."""
    with device_of(as_array(tensor)):
        import cupy

        with cupy.cuda.Stream.from_external(torch.cuda.current_stream(tensor.device)):
            yield


def _on_gpu(padded: PaddedBatch, gradient: Tensor | None, refuses: bool) -> tuple[Array, Array]:
    rows, times = np.nonzero(padded.is_real.T)
    frames = padded.scores[times, rows]
    unpadded = None if gradient is None else torch.empty_like(frames)
    with _on_current_stream(frames):
        logits = Ragged(frames, offsets_of(padded.lengths))
        out = None if unpadded is None else as_array(unpadded)
        target = target_for("cuda", None, 1, logits)
        results = _run(padded.for_kernel(logits.values, refuses), target, out)
    if gradient is not None:
        gradient[times, rows] = unpadded
    return results


def _refuse_targets(is_bad: Array, padded: PaddedBatch) -> None:
    batch = padded.for_kernel(np.empty((0, padded.scores.shape[2])), False)
    try:
        refuse_bad_status(np.where(is_bad, CtcStatus.BAD_LABEL, 0), batch, padded.labels)
    except BadRowsError as error:
        raise error.renumbered(error.rows, "targets") from None


def normalised_losses(
    padded: PaddedBatch, with_gradient: bool, refuses_probabilities: bool = True
) -> tuple[Array, Tensor | None]:
    """The losses of the scores' log-softmax, on the host, and the gradient of each."""
    scores, lengths = padded.scores, padded.lengths
    has_padding = bool(np.count_nonzero(lengths != scores.shape[0]))
    gradient = new_gradient(scores, is_cleared=has_padding) if with_gradient else None
    run = _on_gpu if scores.is_cuda else _on_cpu
    losses, status = run(padded, gradient, refuses_probabilities)
    if not np.count_nonzero(status):
        return losses, gradient
    _refuse_targets(status == CtcStatus.BAD_LABEL, padded)
    # As in PyTorch, NaN and +inf give NaN, so that a GradScaler can skip the step.
    # The only other fault is a frame that is all -inf, which no path can cross.
    for row in np.flatnonzero(status):
        overflowed = not (scores[: lengths[row], row] < math.inf).all()
        losses[row] = math.nan if overflowed else math.inf
        if gradient is not None:
            gradient[: lengths[row], row] = math.nan if overflowed else 0
    return losses, gradient


def _used_classes(padded: PaddedBatch) -> tuple[Array, Ragged]:
    """Returns [N, K], each sequence's blank and distinct labels, and the labels' places in that.
    A shorter row is filled with the blank."""
    (_, count, classes), labels = padded.scores.shape, padded.labels
    blank, rows = blank_class(padded.blank, classes), np.repeat(np.arange(count), labels.lengths)
    is_bad = (labels.values < 0) | (labels.values >= classes) | (labels.values == blank)
    if is_bad.any():
        _refuse_targets(np.isin(np.arange(count), rows[is_bad]), padded)
    pairs, which = np.unique(rows * classes + labels.values, return_inverse=True)
    owners = pairs // classes
    places = 1 + np.arange(len(pairs)) - np.searchsorted(owners, owners)
    used = np.full((count, 1 + places.max(initial=0)), blank)
    used[owners, places] = pairs % classes
    return used, Ragged.unchecked(places[which], labels.offsets)


def plain_losses(padded: PaddedBatch, with_gradient: bool) -> tuple[Array, Tensor | None]:
    """The losses of the scores as they are. Only the classes of the blank and the labels are read.

    Normalising a frame changes every path's score alike. So those classes go through the usual
    kernel, and what its log-softmax has added is taken away again.
    """
    scores, (used, labels) = padded.scores, _used_classes(padded)
    index = torch.as_tensor(used, device=scores.device).expand(len(scores), -1, -1)
    narrow = scores.gather(2, index)
    losses, gradient = normalised_losses(
        PaddedBatch(narrow, padded.lengths, labels, 0), with_gradient, refuses_probabilities=False
    )
    counts = torch.as_tensor(padded.is_real & np.isfinite(losses), device=scores.device)
    losses -= narrow.double().logsumexp(2).where(counts, 0).sum(0).cpu().numpy()
    if gradient is None:
        return losses, None
    gradient -= narrow.softmax(2).where(counts[..., None], 0)
    return losses, new_gradient(scores).scatter_add_(2, index, gradient)
