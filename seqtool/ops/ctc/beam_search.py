"""Decoding by beam search."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.errors import UsageError
from seqtool.kernels import pool
from seqtool.kernels.beam import native, reference
from seqtool.kernels.beam.contract import Search, SearchFrames
from seqtool.ops.ctc.best_class import best_classes
from seqtool.ops.ctc.input import ctc_batch
from seqtool.ops.dispatch import dtype_name, target_for
from seqtool.ragged import Ragged

# pyctcdecode's pruning, in nats.
CLASS_FLOOR, MARGIN = -5.0, 10.0
# See `SearchFrames`. 32 characters are about the six words that a language model can see.
THINNING_FRAMES, ENDING_LABELS = 16, 32
# Pruning only saves time, so it is skipped if a sequence's number of logits is at most this and at
# most the beam width. The result is then exact if the beam holds all the possible texts.
_MOST_UNPRUNED = 512
_BLOCK_VALUES = 1 << 16


class Hypotheses(NamedTuple):
    """The hypotheses of each sequence, best first. Scores are in nats."""

    offsets: Offsets
    score: Array
    acoustic: Array
    model: Array
    labels: Ragged
    starts: Ragged  # The frame of each label, on some path.


def _peaks(logits: Array, best: Array, target: pool.Target) -> Array:
    """The log-probability of each frame's best class, without a copy of all the logits."""
    peaks, classes = np.empty(len(logits)), max(1, logits.shape[1])
    log_softmax = pool.load("log_softmax", dtype_name(logits.dtype), target)
    step = max(1, _BLOCK_VALUES // classes)
    ends, logs = np.arange(step + 1) * classes, np.empty(step * classes, logits.dtype)
    for first in range(0, len(logits), step):
        block = logits[first : first + step]
        log_softmax(logs, block.ravel(), ends[: len(block) + 1])
        peaks[first : first + step] = logs[ends[: len(block)] + best[first : first + step]]
    return peaks


def refuse_gpu(device: str | None) -> None:
    if target_for(device, None, 1).device != "cpu":
        raise UsageError("beam search runs only on the CPU", "give `device='cpu'`")


def beam_search(
    logits: Ragged,
    search: Search,
    blank: int = 0,
    *,
    scores: str | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Hypotheses:
    """Decodes each sequence, on one thread. `search` must have a piece for each class."""
    refuse_gpu(device)
    target = target_for("cpu", kernel, threads, logits)
    no_labels = Ragged.unchecked(np.zeros(0, np.int64), np.zeros_like(logits.offsets))
    batch = ctc_batch(logits, no_labels, blank, scores, False)
    if len(search.pieces) < batch.logits.shape[1]:
        raise UsageError(f"{len(search.pieces)} pieces are too few for the logits' classes")
    best = best_classes(batch, target)
    frames = SearchFrames(
        batch.logits,
        logits.offsets,
        best,
        _peaks(batch.logits, best, target),
        batch.blank if len(best) else 0,
        CLASS_FLOOR,
        MARGIN,
        THINNING_FRAMES,
        ENDING_LABELS,
        min(search.width, _MOST_UNPRUNED),
    )
    found = (reference if kernel == "reference" else native).beam_search(search, frames)
    score, acoustic, model = np.ascontiguousarray(found.scores.T)
    labels, starts = (
        Ragged.unchecked(v, found.label_offsets) for v in (found.labels, found.starts)
    )
    # Rounding may put the log-probability of a certain text slightly above 0.
    excess = np.maximum(acoustic, 0)
    return Hypotheses(found.offsets, score - excess, acoustic - excess, model, labels, starts)
