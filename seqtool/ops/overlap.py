"""Finds the windows that also occur in other sequences, or earlier in the same sequence."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, to_host
from seqtool.errors import DataError, UsageError, byte_size
from seqtool.kernels.overlap import SET_BYTES_PER_WINDOW, WindowSet, find_repeats
from seqtool.kernels.pool import Target
from seqtool.ops.dispatch import on_operands_gpu, split_sequences, target_for
from seqtool.ops.enumerate import hashes_of, place_windows, token_values
from seqtool.ops.limits import memory_bytes
from seqtool.ragged import Ragged

_WINDOWS_AT_ONCE = 1 << 20  # How many hashes are held at a time while a set is filled.


class Matches(NamedTuple):
    """The result of `overlap`: NumPy arrays with one value per sequence."""

    matches: Array  # int64: how many of the sequence's windows were found.
    overlap: Array  # float64: the share of its steps that those windows cover; 0 if it is empty.


def refuse_set_beyond_memory(windows: int, token_bytes: int) -> None:
    size, room = windows * SET_BYTES_PER_WINDOW + token_bytes, memory_bytes()
    if size > 0.8 * room:
        raise DataError(
            f"holding its windows needs {byte_size(size)} or more ({SET_BYTES_PER_WINDOW} bytes "
            f"each, and the tokens), too much for this machine's {byte_size(room)} of memory",
            "make the smaller table the one to compare against, or compare with a part at a time",
        )


class KnownWindows:
    """All the full windows of some sequences, ready to be searched for."""

    def __init__(self, tokens: Ragged, win: int) -> None:
        values, windows = to_host(token_values(tokens)), place_windows(tokens.offsets, win)
        count = int(windows.out_offsets[-1])
        refuse_set_beyond_memory(count, values.nbytes)
        self.set = WindowSet(values, count)
        cuts = np.searchsorted(windows.out_offsets, np.arange(0, count, _WINDOWS_AT_ONCE))
        for start, end in zip(cuts, [*cuts[1:], len(tokens)], strict=False):
            part = windows.part(start, end)
            part = part._replace(out_offsets=part.out_offsets - part.out_offsets[0])
            self.set.add(hashes_of(values, part, Target()), part)


def find_matches(tokens: Ragged, win: int, known: KnownWindows | None, target: Target) -> Matches:
    """Looks each window up in `known`, which must have the same `win`. None finds repeats."""
    values, windows = token_values(tokens), place_windows(tokens.offsets, win)
    hashes, values = to_host(hashes_of(values, windows, target)), to_host(values)
    matches, covered = np.empty((2, len(tokens)), np.int64)
    find = find_repeats if known is None else known.set.find
    split_sequences(
        target,
        len(tokens),
        lambda: windows.out_offsets,
        lambda a, b: find(matches[a:b], covered[a:b], values, hashes, windows.part(a, b)),
    )
    return Matches(matches, covered / np.maximum(tokens.lengths, 1))


@on_operands_gpu
def overlap(
    tokens: Ragged,
    win: int,
    against: Ragged | None = None,
    *,
    repeats: bool = False,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Matches:
    """Counts the full windows of `win` steps in each sequence that also occur elsewhere.

    Give either `against`, the sequences to search, or `repeats=True` to search the earlier part of
    the same sequence. Returns the counts as `matches`, and the share of steps that they cover as
    `overlap`. Matching is exact, for any integer types. `device` ("cpu" or "cuda:N"), `kernel` (a
    provider's name) and `threads` choose how it runs.

    >>> overlap(Ragged([1, 2, 3, 4], [0, 4]), 2, Ragged([9, 2, 3, 4], [0, 4]))
    Matches(matches=array([2]), overlap=array([0.75]))
    """
    check_either(against, repeats)
    target = target_for(device, kernel, threads, tokens)
    if against is not None and not isinstance(against, Ragged):
        raise UsageError(f"against must be a seqtool.Ragged, not {type(against).__name__}")
    known = None if against is None else KnownWindows(against, win)
    return find_matches(tokens, win, known, target)


def check_either(against: object, repeats: bool) -> None:
    if (against is not None) == bool(repeats):
        raise UsageError(
            "exactly one place to look is needed", "give either `against=` or `repeats=True`"
        )
