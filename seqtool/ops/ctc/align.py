"""Forced alignment."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, empty_on_device_of, offsets_of, to_host
from seqtool.kernels import pool
from seqtool.ops.ctc.best_class import below_peak, best_classes
from seqtool.ops.ctc.input import ctc_batch, lattice_work, refuse_bad_status
from seqtool.ops.dispatch import dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ragged import Ragged


class Alignment(NamedTuple):
    """The result of `ctc_align`. `spans` and `scores` have one entry per label, with the labels'
    offsets. A label that is not on the path has an empty span."""

    path_score: Array  # Each best path's log-probability; -inf where there is no path.
    spans: Ragged  # [labels, 2]: a label's first frame, and the one after its last.
    scores: Ragged  # The mean probability of those frames.


@on_operands_gpu
def ctc_align(
    logits: Ragged,
    labels: Ragged,
    blank: int = 0,
    *,
    scores: str | None = None,
    optional_last: bool = False,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Alignment:
    """Finds the most likely path of each sequence's `labels` through its `logits`.

    The arguments are those of `ctc_loss`. On a tie, tracing back prefers to stay, then to move one
    state, then two, and the path ends in the final blank.
    """
    target = target_for(device, kernel, threads, logits, labels)
    batch = ctc_batch(logits, labels, blank, scores, optional_last)
    path_score = empty_on_device_of(batch.logits, len(logits), np.float64)
    status = np.empty(len(logits), np.int8)
    spans = empty_on_device_of(batch.logits, (len(batch.labels), 2), np.int64)
    means = empty_on_device_of(batch.logits, len(batch.labels), np.float64)
    run = pool.load("ctc_align", dtype_name(batch.logits.dtype), target)
    split_sequences(
        target,
        len(logits),
        lambda: lattice_work(batch),
        lambda a, b: run(path_score[a:b], status[a:b], spans, means, batch.part(a, b)),
    )
    refuse_bad_status(status, batch, labels)
    offsets = labels.offsets
    return Alignment(path_score, Ragged.unchecked(spans, offsets), Ragged.unchecked(means, offsets))


@on_operands_gpu
def frame_losses(
    logits: Ragged,
    labels: Ragged,
    alignment: Alignment,
    blank: int = 0,
    *,
    scores: str | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> tuple[Ragged, Ragged]:
    """Returns each frame's best class, and how far the path's logit lies below that class's.

    Both are on the host. The losses are float64, and inf throughout a sequence that has no path.
    """
    target = target_for(device, kernel, threads, logits, labels)
    batch = ctc_batch(logits, labels, blank, scores, False)
    best = to_host(best_classes(batch, target))
    starts, ends = to_host(alignment.spans.values).T
    lengths = ends - starts
    firsts = starts + np.repeat(logits.offsets[:-1], labels.lengths)
    frames = np.arange(lengths.sum()) + np.repeat(firsts - offsets_of(lengths)[:-1], lengths)
    taken = np.full(len(best), batch.blank)
    taken[frames] = np.repeat(to_host(batch.labels), lengths)
    lost, differing = np.zeros(len(best)), np.flatnonzero(taken != best)
    lost[differing] = below_peak(batch, best, differing, taken[differing])
    lost[np.repeat(to_host(alignment.path_score) == -np.inf, logits.lengths)] = np.inf
    return Ragged.unchecked(best, logits.offsets), Ragged.unchecked(lost, logits.offsets)
