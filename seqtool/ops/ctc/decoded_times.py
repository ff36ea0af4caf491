"""Finds the frames of labels that were decoded."""

from typing import Any

import numpy as np

from seqtool.arrays import Array, to_host
from seqtool.ops.ctc.align import ctc_align
from seqtool.ragged import Ragged

# Aligning costs frames x labels, so a long sequence is cut into parts of about this many labels.
_LABELS_PER_PART = 256


def _cuts(labels: Ragged) -> Array:
    """Returns the indices of the labels at which to cut sequences into parts. There is never a cut
    between equal labels, since a blank must come between them."""
    ids = labels.values
    places = np.arange(len(ids)) - np.repeat(labels.offsets[:-1], labels.lengths)
    due = np.flatnonzero((places > 0) & (places % _LABELS_PER_PART == 0))
    changes = np.append(np.flatnonzero(ids[1:] != ids[:-1]) + 1, len(ids))
    cuts = np.unique(changes[np.searchsorted(changes, due)])
    return np.setdiff1d(cuts, labels.offsets)


def align_decoded(
    logits: Ragged, labels: Ragged, starts: Ragged, **settings: Any
) -> tuple[Ragged, Array]:
    """Returns `ctc_align`'s spans and scores, on the host, in time linear in the frames. `starts`
    gives each label's first frame on some path."""
    cuts = _cuts(labels)
    row_starts = np.repeat(logits.offsets[:-1], labels.lengths)
    frame_offsets = np.sort(np.append(logits.offsets, (row_starts + starts.values)[cuts]))
    parts = Ragged.unchecked(labels.values, np.sort(np.append(labels.offsets, cuts)))
    best = ctc_align(Ragged.unchecked(logits.values, frame_offsets), parts, **settings)
    shifts = np.repeat(frame_offsets[:-1], parts.lengths) - row_starts
    spans = Ragged.unchecked(to_host(best.spans.values) + shifts[:, None], labels.offsets)
    return spans, to_host(best.scores.values)
