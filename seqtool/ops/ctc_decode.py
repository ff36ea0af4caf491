"""Greedy decoding."""

import numpy as np

from seqtool.arrays import empty_beside, to_host
from seqtool.kernels import pool
from seqtool.ops.ctc_input import ctc_batch, refuse_bad_status
from seqtool.ops.dispatch import beside_operands, dtype_name, split_sequences, target_for
from seqtool.ragged import Ragged


@beside_operands
def ctc_decode(
    logits: Ragged,
    blank: int = 0,
    *,
    scores: str | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Each frame's best class (the first, on a tie), with repeats merged, then blanks dropped."""
    target = target_for(device, kernel, threads, logits)
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros_like(logits.offsets))
    batch = ctc_batch(logits, no_labels, blank, scores, False)
    best = empty_beside(batch.logits, len(batch.logits), np.int64)
    status = np.empty(len(logits), np.int8)
    run = pool.load("ctc_argmax", dtype_name(batch.logits.dtype), target)
    split_sequences(
        target,
        len(logits),
        lambda: logits.offsets * batch.logits.shape[1],
        lambda a, b: run(best, status[a:b], batch.part(a, b)),
    )
    refuse_bad_status(status, batch, no_labels)

    path = to_host(best)
    emits = np.ones(len(path), bool)
    emits[1:] = path[1:] != path[:-1]
    emits[logits.offsets[:-1][logits.lengths > 0]] = True
    frames = np.flatnonzero(emits & (path != batch.blank))
    decoded = np.asarray(path[frames], like=best)
    return Ragged.unchecked(decoded, np.searchsorted(frames, logits.offsets))
