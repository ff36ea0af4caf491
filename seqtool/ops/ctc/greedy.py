"""Greedy decoding."""

from typing import Any

import numpy as np

from seqtool.arrays import Array, offsets_of, to_host
from seqtool.ops.ctc.best_class import best_classes
from seqtool.ops.ctc.input import ctc_batch
from seqtool.ops.ctc.loss import ctc_loss
from seqtool.ops.dispatch import beside_operands, target_for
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
    best, emits = _greedy_path(logits, blank, scores, device, kernel, threads)
    decoded = Ragged.unchecked(to_host(best), logits.offsets).keep(emits)
    return Ragged.unchecked(np.asarray(decoded.values, like=best), decoded.offsets)


def greedy_starts(logits: Ragged, **settings: Any) -> Ragged:
    """The frame in which each of `ctc_decode`'s labels starts, on the host."""
    frames = np.arange(len(logits.values)) - np.repeat(logits.offsets[:-1], logits.lengths)
    return Ragged.unchecked(frames, logits.offsets).keep(_greedy_path(logits, **settings)[1])


def _greedy_path(
    logits: Ragged,
    blank: int,
    scores: str | None,
    device: str | None,
    kernel: str | None,
    threads: int | None,
) -> tuple[Array, Array]:
    """Each frame's best class, and on the host whether a label starts there."""
    target = target_for(device, kernel, threads, logits)
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros_like(logits.offsets))
    batch = ctc_batch(logits, no_labels, blank, scores, False)
    best = best_classes(batch, target)
    path = to_host(best)
    emits = np.ones(len(path), bool)
    emits[1:] = path[1:] != path[:-1]
    emits[logits.offsets[:-1][logits.lengths > 0]] = True
    return best, emits & (path != batch.blank)


def blank_losses(logits: Ragged, frames: Array, blank: int, scores: str | None) -> Array:
    """What the blank loses against the peak in each of those frames, on the host."""
    chosen = Ragged.unchecked(logits.values[frames], np.array([0, len(frames)]))
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros(2, np.int64))
    batch = ctc_batch(chosen, no_labels, blank, scores, False)
    values = to_host(batch.logits)
    return np.asarray(values.max(1).astype(np.float64) - values[:, batch.blank])


def _closed(labels: Ragged, delimiter: int) -> Ragged:
    """Each sequence with the delimiter at its end, if it is not there yet."""
    ends, filled = labels.offsets[1:], labels.lengths > 0
    lacking = ~filled
    lacking[filled] = labels.values[ends[filled] - 1] != delimiter
    values = np.insert(labels.values, ends[lacking], delimiter)
    return Ragged.unchecked(values, offsets_of(labels.lengths + lacking))


def either_way_loss(logits: Ragged, labels: Ragged, closing: int | None, **settings: Any) -> Array:
    """`closing` is a delimiter that the labels may end with or not."""
    if closing is not None:
        labels = _closed(
            Ragged.unchecked(labels.values.ravel().astype(np.int64), labels.offsets), closing
        )
    return ctc_loss(logits, labels, optional_last=closing is not None, **settings)


def greedy_loss(logits: Ragged, closing: int | None, **settings: Any) -> Array:
    """The loss of the greedy transcript, from which a transcript's `gap` is measured."""
    # A provider that is asked for by name serves the main kernel, and may not have this one.
    any_kernel: dict[str, Any] = settings | {"kernel": None}
    return either_way_loss(logits, ctc_decode(logits, **any_kernel), closing, **settings)
