"""CTC loss and its gradient."""

import numpy as np

from seqtool.arrays import Array, empty_on_device_of
from seqtool.kernels import pool
from seqtool.kernels.contract import CtcBatch
from seqtool.ops.ctc.input import ctc_batch, lattice_work, refuse_bad_status
from seqtool.ops.dispatch import as_float, dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ragged import Ragged


def _compute_dtype(batch: CtcBatch) -> np.dtype[np.floating]:
    return np.promote_types(batch.logits.dtype, np.float32)


def run_ctc(
    batch: CtcBatch, target: pool.Target, gradient: Array | None = None
) -> tuple[Array, Array]:
    """Returns each sequence's loss and `CtcStatus`, and fills `gradient` if it is given."""
    count = len(batch.frame_offsets) - 1
    loss, status = empty_on_device_of(batch.logits, (count,), np.float64), np.empty(count, np.int8)
    name, outputs = ("ctc_loss", []) if gradient is None else ("ctc_grad", [gradient])
    dtype, optional_last = dtype_name(_compute_dtype(batch)), batch.optional_last
    if batch.logits.dtype == np.float16:
        provider = pool.choose(name, dtype, target, optional_last=optional_last)
        if not provider.widens_float16:
            batch = batch._replace(logits=as_float(batch.logits))
    run = pool.load(name, dtype, target, optional_last=optional_last)
    split_sequences(
        target,
        count,
        lambda: lattice_work(batch),
        lambda a, b: run(loss[a:b], status[a:b], *outputs, batch.part(a, b)),
    )
    return loss, status


@on_operands_gpu
def ctc_loss(
    logits: Ragged,
    labels: Ragged,
    blank: int = 0,
    *,
    scores: str | None = None,
    optional_last: bool = False,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Array:
    """Returns each sequence's negative log-likelihood, as float64; inf if it cannot be aligned.

    `logits` has values of shape [frames, classes], and `labels` has each sequence's class ids.
    `blank` is the blank's class; a negative one counts from the end. Softmax is applied inside, so
    logits and log-probabilities both work. Input that looks like probabilities is refused unless
    `scores` is "probs" or "logits". With `optional_last`, paths that leave out the last label count
    too. `device` ("cpu" or "cuda:N"), `kernel` (a provider's name) and `threads` choose how it
    runs.
    """
    target = target_for(device, kernel, threads, logits, labels)
    batch = ctc_batch(logits, labels, blank, scores, optional_last, keep_float16=True)
    loss, status = run_ctc(batch, target)
    refuse_bad_status(status, batch, labels)
    return loss


@on_operands_gpu
def ctc_loss_and_grad(
    logits: Ragged,
    labels: Ragged,
    blank: int = 0,
    *,
    norm_by_times: bool = False,
    scores: str | None = None,
    optional_last: bool = False,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> tuple[Array, Ragged]:
    """Returns `ctc_loss` and its gradient with respect to the logits (0 where the loss is inf).

    `norm_by_times` divides each sequence's gradient, not its loss, by its number of frames. The
    other arguments are those of `ctc_loss`.
    """
    target = target_for(device, kernel, threads, logits, labels)
    batch = ctc_batch(logits, labels, blank, scores, optional_last, keep_float16=True)
    gradient = empty_on_device_of(batch.logits, batch.logits.shape, _compute_dtype(batch))
    loss, status = run_ctc(batch, target, gradient)
    refuse_bad_status(status, batch, labels)
    if norm_by_times:
        frames = np.repeat(logits.lengths, logits.lengths)[:, None]
        gradient /= np.asarray(frames, gradient.dtype, like=gradient)
    if logits.values.dtype.kind == "f" and logits.values.itemsize < 8:
        gradient = gradient.astype(np.float32, copy=False)
    return loss, Ragged.unchecked(gradient.reshape(logits.values.shape), logits.offsets)
