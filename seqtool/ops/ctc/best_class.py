"""Each frame's best class, and how far others lie below it."""

import numpy as np

from seqtool.arrays import Array, empty_on_device_of, to_host
from seqtool.kernels import pool
from seqtool.kernels.contract import CtcBatch
from seqtool.ops.ctc.input import refuse_bad_status
from seqtool.ops.dispatch import dtype_name, split_sequences
from seqtool.ragged import Ragged


def best_classes(batch: CtcBatch, target: pool.Target) -> Array:
    """Returns each frame's best class (the first on a tie), on the logits' device. The batch's
    labels are ignored."""
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros_like(batch.frame_offsets))
    batch = batch._replace(labels=no_labels.values, label_offsets=no_labels.offsets)
    best = empty_on_device_of(batch.logits, len(batch.logits), np.int64)
    status = np.empty(len(no_labels), np.int8)
    run = pool.load("ctc_argmax", dtype_name(batch.logits.dtype), target)
    split_sequences(
        target,
        len(status),
        lambda: batch.frame_offsets * batch.logits.shape[1],
        lambda a, b: run(best, status[a:b], batch.part(a, b)),
    )
    refuse_bad_status(status, batch, no_labels)
    return best


def below_peak(batch: CtcBatch, best: Array, frames: Array, classes: Array) -> Array:
    """Returns how far each class's logit lies below its frame's best, as float64. `best`, `frames`
    and `classes` must be on the host."""

    def logits_of(chosen: Array) -> Array:
        places = frames * batch.logits.shape[1] + chosen
        return to_host(batch.logits.ravel().take(places, 0)).astype(np.float64)

    return np.asarray(logits_of(best[frames]) - logits_of(classes))
