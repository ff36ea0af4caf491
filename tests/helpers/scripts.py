"""Scripts for the tests of alignment."""

import numpy as np

from seqtool import Ragged
from seqtool.kernels.contract import WILDCARD, CtcBatch, ScriptBatch
from seqtool.ops.ctc.script import Script


def even_script(labels, size, words_per_part=1):
    """Cuts rows whose lengths are multiples of `size` into words of that many labels."""
    words = np.arange(len(labels.values) // size)
    offsets = np.arange(len(words) + 1)
    flags = words % words_per_part == 0, np.zeros(len(words), bool)
    readings, characters = Ragged(labels.values, size * offsets), np.full(len(words), size)
    return Script(readings, offsets, labels.offsets // size, characters, *flags)


def random_batch(rng, logits, labels, longest, blank=0, delimiter=0, **flags):
    """Cuts the labels into readings of up to that many, and makes some of them WILDCARD. A word has
    up to three readings. The costs are halves, which add up exactly."""

    def cut(rows, most):
        steps = np.cumsum(rng.integers(1, most + 1, rows[-1])).clip(max=rows[-1])
        offsets = np.union1d(rows, steps)
        return offsets, np.searchsorted(offsets, rows)

    label_offsets, row_readings = cut(labels.offsets, longest)
    reading_offsets, word_offsets = cut(row_readings, 3)
    words = len(reading_offsets) - 1
    ids = np.where(rng.random(len(labels.values)) < 0.1, WILDCARD, labels.values)
    is_within_part = rng.random(words + 1) < 0.7
    return ScriptBatch(
        CtcBatch(logits.values, logits.offsets, ids, labels.offsets, blank, **flags),
        word_offsets,
        reading_offsets,
        label_offsets,
        rng.random(words) < 0.3,
        rng.integers(0, 5, words) / 2,
        *rng.integers(1, 6, (2, words + 1)) / 2 * is_within_part,
        *rng.integers(1, 6, (2, len(logits))) / 2,
        delimiter,
    )
