"""95 % intervals of error rates, by drawing rows with replacement."""

from collections.abc import Iterator

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, owners

RESAMPLES = 2000
_SEED = 0
_NUMBERS_AT_ONCE = 1 << 19
# Drawing how often a kind of row recurs costs about as much as drawing this many single rows.
_ROWS_A_KIND = 12


def _steps(width: int) -> Iterator[int]:
    """The resamples, a few at a time."""
    step = max(1, _NUMBERS_AT_ONCE // width)
    return (min(step, RESAMPLES - done) for done in range(0, RESAMPLES, step))


def _sums_by_kind(kinds: Array, counts: Array) -> Array:
    """[resample, column], for one group in which many rows are alike."""
    random, rows = np.random.default_rng(_SEED), counts.sum()
    return np.concatenate(
        [random.multinomial(rows, counts / rows, step) @ kinds for step in _steps(len(kinds))]
    )


def _sums_by_row(groups: Array) -> Array:
    """[group, row, column] to [group, resample, column].

    The groups have one size, so the same draws serve them all, as a product of matrices.
    """
    random, (count, rows, columns) = np.random.default_rng(_SEED), groups.shape
    side_by_side = groups.transpose(1, 0, 2).reshape(rows, -1)
    sums = []
    for step in _steps(rows):
        drawn = random.integers(rows, size=(step, rows)) + rows * np.arange(step)[:, None]
        times = np.bincount(drawn.ravel(), minlength=step * rows).reshape(step, rows)
        sums.append(times.astype(float) @ side_by_side)
    return np.concatenate(sums).reshape(RESAMPLES, count, columns).transpose(1, 0, 2)


def _percentiles(sums: Array) -> Array:
    """[group, resample, column] to [group, rate, end]. A resample without words has no rate."""
    sums = sums.transpose(0, 2, 1)
    words = np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
    rates = np.sort(np.divide(sums[:, 1:], words, order="C"))  # NaN comes last.
    known = np.count_nonzero(sums[:, :1], axis=2, keepdims=True)
    return np.take_along_axis(rates, np.dstack([known // 40, known - 1 - known // 40]), 2)


def intervals(kinds: Array, counts: Array, groups: Offsets) -> Array:
    """[group, rate, low and high]; NaN for a group without two rows, or without words.

    A kind of row is its number of words, followed by a number of errors for each rate. It occurs
    `counts` times. `groups` are offsets among the kinds. No group's result depends on another's.
    """
    occurs = counts > 0
    # As floats they are still whole numbers, so sums are exact in any order.
    kinds, counts, groups = kinds[occurs].astype(float), counts[occurs], offsets_of(occurs)[groups]
    found = np.full((len(groups) - 1, kinds.shape[1] - 1, 2), np.nan)
    rows_before = offsets_of(counts)
    sizes = np.diff(rows_before[groups])
    are_alike = sizes > _ROWS_A_KIND * np.diff(groups)
    for group in np.flatnonzero(are_alike):
        own = slice(groups[group], groups[group + 1])
        found[group] = _percentiles(_sums_by_kind(kinds[own], counts[own])[None])[0]
    for size in np.unique(sizes[~are_alike & (sizes > 1)]):
        same_size = np.flatnonzero(~are_alike & (sizes == size))
        step = max(1, _NUMBERS_AT_ONCE // max(size, RESAMPLES))
        for some in np.split(same_size, range(step, len(same_size), step)):
            rows = rows_before[groups[some], None] + np.arange(size)
            found[some] = _percentiles(_sums_by_row(kinds[owners(rows_before, rows)]))
    return found
