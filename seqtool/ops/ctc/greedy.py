"""Greedy decoding."""

from typing import Any

import numpy as np

from seqtool.arrays import Array, offsets_of, to_host
from seqtool.ops.ctc.best_class import best_classes
from seqtool.ops.ctc.input import ctc_batch
from seqtool.ops.ctc.loss import ctc_loss
from seqtool.ops.dispatch import on_operands_gpu, target_for
from seqtool.ragged import Ragged


@on_operands_gpu
def ctc_decode(
    logits: Ragged,
    blank: int = 0,
    *,
    scores: str | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Decodes `logits` greedily, and returns each sequence's labels.

    It takes each frame's best class (the first on a tie), merges repeats, and then drops the class
    `blank`. The arguments are those of `ctc_loss`.
    """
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
    """Returns each frame's best class, and a host mask of the frames where a label starts."""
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
    """Returns how far the blank's logit lies below the best in each of `frames`, on the host."""
    chosen = Ragged.unchecked(logits.values[frames], np.array([0, len(frames)]))
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros(2, np.int64))
    batch = ctc_batch(chosen, no_labels, blank, scores, False)
    values = to_host(batch.logits)
    return np.asarray(values.max(1).astype(np.float64) - values[:, batch.blank])


def _with_final_delimiter(labels: Ragged, delimiter: int) -> Ragged:
    """Appends the delimiter to each sequence that does not already end with it."""
    ends, filled = labels.offsets[1:], labels.lengths > 0
    lacking = ~filled
    lacking[filled] = labels.values[ends[filled] - 1] != delimiter
    values = np.insert(labels.values, ends[lacking], delimiter)
    return Ragged.unchecked(values, offsets_of(labels.lengths + lacking))


def loss_with_optional_delimiter(
    logits: Ragged, labels: Ragged, closing: int | None, **settings: Any
) -> Array:
    """Returns the CTC loss, counting paths with and without the final delimiter `closing`."""
    if closing is not None:
        labels = _with_final_delimiter(
            Ragged.unchecked(labels.values.ravel().astype(np.int64), labels.offsets), closing
        )
    return ctc_loss(logits, labels, optional_last=closing is not None, **settings)


def greedy_loss(logits: Ragged, closing: int | None, **settings: Any) -> Array:
    """The loss of the greedy transcript, from which a transcript's `gap` is measured."""
    # A provider chosen with `kernel=` is for the loss, and may not have the decoding kernel.
    any_kernel: dict[str, Any] = settings | {"kernel": None}
    return loss_with_optional_delimiter(
        logits, ctc_decode(logits, **any_kernel), closing, **settings
    )
