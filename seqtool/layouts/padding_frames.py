"""Removes trailing frames that are all one value, such as the -100 of Hugging Face's Trainer."""

import numpy as np

from seqtool.layouts.layout import Column

FILLER = -100


def without_filler(column: Column, filler: int = FILLER) -> Column:
    """Trims each sequence's trailing `filler` frames. `column` must hold frames, not yet folded."""
    nest = column.nest
    sequences, frames = nest.levels[-2:]
    last_frames = sequences.offsets[1:][sequences.lengths > 0] - 1
    last_frames = last_frames[frames.lengths[last_frames] > 1]
    if not (nest.values[frames.offsets[last_frames]] == filler).any():
        return column
    is_real = (column.sequences().keep(nest.values != filler).lengths > 0) | (frames.lengths < 2)
    # For each frame, the index just past the last real frame so far.
    ends = np.maximum.accumulate(np.where(is_real, np.arange(1, len(is_real) + 1), 0))
    lengths = np.maximum(np.append(0, ends)[sequences.offsets[1:]] - sequences.offsets[:-1], 0)
    return column._replace(nest=nest.trim(len(nest.levels) - 2, lengths))
