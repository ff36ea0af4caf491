"""What a path pays for departing from its script. `benchmarks/alignment.py` tries them out."""

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.contract import CtcBatch
from seqtool.ops.ctc.best_class import below_peak

# Models differ in confidence, so the costs are fractions of a row's contrast (see `contrasts`).
FREE_COST = 1 / 8  # For a frame of speech that the text lacks.
WILDCARD_COST = 3 / 32  # For a wildcard's frame. Above FREE_COST, an aside would take its speech.
SKIP_COST = 3 / 32  # For each label, and each character, of a word that is left out.
SKIP_COST_IN_SPOKEN_SENTENCE = 1 / 2  # At least this for each label, if other words were spoken.
OPENING_COST = 1.5  # To start an aside or a skip within a sentence. Between sentences that is free.
# To leave out the start or the end of a sentence. Any less, and its first word alone might be put
# on some other speech.
CUTTING_COST = 3.5

USUAL_CONTRAST = 16  # About that of wav2vec2. Used if a row has nothing to measure.
MAX_CONTRAST = 40  # A masked class counts as this far below the peak.
_SAMPLES = 64


def contrasts(batch: CtcBatch, best: Array) -> Array:
    """Returns each row's contrast: what a misplaced label costs, in nats, whatever the text.

    It is a sampled mean of how far a class heard elsewhere in the row lies below a frame's peak.
    """
    heard = np.flatnonzero(best != batch.blank)
    heard_offsets = np.searchsorted(heard, batch.frame_offsets)
    rows = np.flatnonzero(np.diff(heard_offsets))

    def sample(offsets: Array, steps: Array) -> Array:
        return np.asarray(offsets[rows, None] + np.diff(offsets)[rows, None] * steps // _SAMPLES)

    steps = np.arange(_SAMPLES)
    frames = sample(batch.frame_offsets, steps)
    classes = best[heard[sample(heard_offsets, steps * 27 % _SAMPLES)]]  # In a scattered order.
    depths = below_peak(batch, best, frames, classes).clip(max=MAX_CONTRAST)
    counts = (depths > 0).sum(1)
    result = np.full(len(heard_offsets) - 1, float(USUAL_CONTRAST))
    result[rows[counts > 0]] = depths.sum(1)[counts > 0] / counts[counts > 0]
    # Costs with few bits add up exactly, so ties stay ties.
    return np.asarray(np.ceil(16 * result) / 16)
