"""Widens the times of words from their labels' peaks to their boundaries.

A CTC model marks only a moment of each sound. So the peaks start late and end early, and two words
that touch seem to have a gap between them.
"""

from collections.abc import Sequence

import numpy as np

from seqtool.arrays import Offsets, offsets_of
from seqtool.ops.ctc.word_times import Stretches

# In milliseconds: how far a word reaches into a pause.
_BEFORE, _AFTER = 80, 120


def to_boundaries(
    kinds: Sequence[Stretches], row_frames: Offsets, frame_ms: float
) -> list[Stretches]:
    """Widens the stretches of all `kinds`, such as words and unscripted speech, into the gaps
    between them. `row_frames` has each sequence's length."""
    starts, ends, rows = (
        np.concatenate([getattr(kind, name) for kind in kinds])
        for name in ("starts", "ends", "rows")
    )
    [spoken] = np.nonzero(ends > 0)
    order = spoken[np.argsort(offsets_of(row_frames)[rows[spoken]] + starts[spoken], kind="stable")]
    first, last, rows = starts[order], ends[order], rows[order]
    before, after = _BEFORE / frame_ms, _AFTER / frame_ms

    starts[order] = np.maximum(first - int(before + 0.5), 0)
    ends[order] = np.minimum(last + int(after + 0.5), row_frames[rows])
    gaps = first[1:] - last[:-1]
    [closed] = np.nonzero((rows[1:] == rows[:-1]) & (gaps <= before + after + 1))
    ends[order[closed]] = starts[order[closed + 1]] = last[closed] + (gaps[closed] + 1) // 2
    cuts = np.cumsum([len(kind.starts) for kind in kinds])[:-1]
    own = zip(kinds, np.split(starts, cuts), np.split(ends, cuts), strict=True)
    return [Stretches(kind.offsets, own_starts, own_ends) for kind, own_starts, own_ends in own]
