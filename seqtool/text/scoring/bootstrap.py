"""Bootstraps 95 % confidence intervals of error rates, by drawing rows with replacement."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, owners

RESAMPLES = 2000
_SEED = 0
_NUMBERS_AT_ONCE = 1 << 19
# Drawing how often a kind of row recurs costs about as much as drawing this many single rows.
_ROWS_PER_KIND = 12


def _resample_counts(width: int) -> Iterator[int]:
    """Yields how many resamples to draw at a time, if each takes `width` numbers."""
    step = max(1, _NUMBERS_AT_ONCE // width)
    return (min(step, RESAMPLES - done) for done in range(0, RESAMPLES, step))


def _sums_by_kind(kinds: Array, counts: Array) -> Array:
    """Returns the sums as [resample, column], for one group in which many rows are alike."""
    random, rows = np.random.default_rng(_SEED), counts.sum()
    return np.concatenate(
        [
            random.multinomial(rows, counts / rows, step) @ kinds
            for step in _resample_counts(len(kinds))
        ]
    )


def _sums_by_row(groups: Array) -> Array:
    """Resamples [group, row, column] and returns the sums as [group, resample, column].

    The groups are of equal size, so one matrix product applies the same draws to all of them.
    """
    random, (count, rows, columns) = np.random.default_rng(_SEED), groups.shape
    side_by_side = groups.transpose(1, 0, 2).reshape(rows, -1)
    sums = []
    for step in _resample_counts(rows):
        drawn = random.integers(rows, size=(step, rows)) + rows * np.arange(step)[:, None]
        times = np.bincount(drawn.ravel(), minlength=step * rows).reshape(step, rows)
        sums.append(times.astype(float) @ side_by_side)
    return np.concatenate(sums).reshape(RESAMPLES, count, columns).transpose(1, 0, 2)


def _percentiles(sums: Array) -> Array:
    """Turns [group, resample, column] into [group, rate, end], skipping wordless resamples."""
    sums = sums.transpose(0, 2, 1)
    words = np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
    rates = np.sort(np.divide(sums[:, 1:], words, order="C"))  # NaN comes last.
    known = np.count_nonzero(sums[:, :1], axis=2, keepdims=True)
    return np.take_along_axis(rates, np.dstack([known // 40, known - 1 - known // 40]), 2)


def intervals(
    kinds: Array, counts: Array, groups: Offsets, map_: Callable[..., Iterable[Array]] = map
) -> Array:
    """Returns [group, rate, (low, high)]; NaN for a group with no words or under two rows.

    Each row of `kinds` is a distinct kind of table row: its number of words, then its number of
    errors for each rate. `counts` says how often each kind occurs, and `groups` are offsets into
    `kinds`. No group's result depends on another's, so `map_` may use threads.
    """
    occurs = counts > 0
    # As floats they are still whole numbers, so sums are exact in any order.
    kinds, counts, groups = kinds[occurs].astype(float), counts[occurs], offsets_of(occurs)[groups]
    found = np.full((len(groups) - 1, kinds.shape[1] - 1, 2), np.nan)
    rows_before = offsets_of(counts)
    sizes = np.diff(rows_before[groups])
    are_alike = sizes > _ROWS_PER_KIND * np.diff(groups)

    def by_kind(group: int) -> Array:
        in_group = slice(groups[group], groups[group + 1])
        return _percentiles(_sums_by_kind(kinds[in_group], counts[in_group])[None])

    if are_alike.any():
        found[are_alike] = np.concatenate(list(map_(by_kind, np.flatnonzero(are_alike))))
    for size in np.unique(sizes[~are_alike & (sizes > 1)]):
        same_size = np.flatnonzero(~are_alike & (sizes == size))
        step = max(1, _NUMBERS_AT_ONCE // max(size, RESAMPLES))
        for some in np.split(same_size, range(step, len(same_size), step)):
            rows = rows_before[groups[some], None] + np.arange(size)
            found[some] = _percentiles(_sums_by_row(kinds[owners(rows_before, rows)]))
    return found
