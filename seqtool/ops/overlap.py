"""Finds the windows that also occur in other sequences, or earlier in the same sequence."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, offsets_of, owners, ranges, to_host
from seqtool.errors import DataError, UsageError, byte_size
from seqtool.kernels.contract import Windows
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


def _search(find: Callable[..., Array], tokens: Ragged, win: int, target: Target) -> Array:
    values, windows = token_values(tokens), place_windows(tokens.offsets, win)
    hashes, values = to_host(hashes_of(values, windows, target)), to_host(values)
    parts = {}

    def search_range(start: int, end: int) -> None:
        parts[start] = find(values, hashes, windows.part(start, end))

    split_sequences(target, len(tokens), lambda: windows.out_offsets, search_range)
    return parts[0] if len(parts) == 1 else np.concatenate([parts[at] for at in sorted(parts)])


def _distinct(first: Array, second: Array) -> tuple[Array, Array]:
    """The distinct pairs, sorted."""
    order = np.lexsort((second, first))
    first, second = first[order], second[order]
    is_new = (np.diff(first, prepend=-1) != 0) | (np.diff(second, prepend=-1) != 0)
    return first[is_new], second[is_new]


class _Windows:
    """All the windows of one length in some sequences, which have those `numbers`."""

    def __init__(self, tokens: Ragged, win: int, numbers: Array) -> None:
        self._tokens, self.win, self._numbers = tokens, win, numbers
        values, windows = tokens.values, place_windows(tokens.offsets, win)
        count = int(windows.out_offsets[-1])
        refuse_set_beyond_memory(count, values.nbytes)
        self._set = WindowSet(values, count)
        cuts = np.searchsorted(windows.out_offsets, np.arange(0, count, _WINDOWS_AT_ONCE))
        self._parts = [windows.part(a, b) for a, b in pairwise([*cuts, len(tokens)])]
        for part in self._hashed_parts():
            self._set.add(*part)

    def _hashed_parts(self) -> Iterator[tuple[Array, Windows]]:
        for part in self._parts:
            part = part._replace(out_offsets=part.out_offsets - part.out_offsets[0])
            yield hashes_of(self._tokens.values, part, Target()), part

    def find(self, tokens: Ragged, target: Target) -> Array:
        return _search(self._set.find, tokens, self.win, target)

    @cached_property
    def _copies(self) -> tuple[Array, Array]:
        """The first position of each window that a later sequence has too, and that sequence."""
        offsets, copies = self._tokens.offsets, [np.zeros((0, 2), np.int64)]
        for part in self._hashed_parts():
            hits = self._set.find(self._tokens.values, *part)
            copies.append(hits[hits[:, 0] != hits[:, 1]])
        positions, firsts = np.concatenate(copies).T
        return _distinct(firsts, owners(offsets, positions))

    def holders(self, sequences: Array, found_at: Array) -> tuple[Array, Array]:
        """Pairs each of `sequences` with the number of each sequence that has its window."""
        (firsts, later), (sequences, found_at) = self._copies, _distinct(sequences, found_at)
        starts = np.searchsorted(firsts, found_at)
        counts = np.searchsorted(firsts, found_at, "right") - starts
        held = np.append(owners(self._tokens.offsets, found_at), later[ranges(starts, counts)])
        return np.append(sequences, np.repeat(sequences, counts)), self._numbers[held]


class _Hits(NamedTuple):
    win: int
    positions: Array  # Where the windows that were found start.
    found_at: Array
    among: _Windows | None = None


class KnownWindows:
    """The full windows of some sequences, and the whole of those that are shorter than a window.
    `numbers` are what `Search.matched` calls the sequences."""

    def __init__(self, tokens: Ragged, win: int, numbers: Array) -> None:
        tokens = Ragged.unchecked(to_host(token_values(tokens)), tokens.offsets)
        self._full, lengths = _Windows(tokens, win, numbers), tokens.lengths
        short = np.flatnonzero((lengths > 0) & (lengths < win))

        def beginnings(chosen: Array, length: int) -> _Windows:
            sizes = np.full(len(chosen), length)
            values = tokens.values[ranges(tokens.offsets[chosen], sizes)]
            return _Windows(Ragged.unchecked(values, offsets_of(sizes)), length, numbers[chosen])

        # Each length takes a search of its own. So lengths within a factor of two share a first
        # search for their sequences' beginnings, which most of the input does not pass.
        self._short: list[tuple[_Windows, list[_Windows]]] = []
        for _, group in groupby(np.unique(lengths[short]).tolist(), int.bit_length):
            sizes = list(group)
            whole = [beginnings(short[lengths[short] == size], size) for size in sizes]
            self._short.append((beginnings(short[np.isin(lengths[short], sizes)], sizes[0]), whole))

    def find(self, tokens: Ragged, target: Target) -> Iterator[_Hits]:
        positions, found_at = self._full.find(tokens, target).T
        yield _Hits(self._full.win, positions, found_at, self._full)
        for beginnings, wholes in self._short:
            chosen = np.unique(owners(tokens.offsets, beginnings.find(tokens, target)[:, 0]))
            part = tokens.take(chosen)
            for whole in wholes if len(chosen) else ():
                positions, found_at = whole.find(part, target).T
                shifts = (tokens.offsets[chosen] - part.offsets[:-1])[
                    owners(part.offsets, positions)
                ]
                yield _Hits(whole.win, positions + shifts, found_at, whole)


class Search:
    """Looks each window up in `known`, which must have the same `win`. None finds repeats."""

    def __init__(
        self, tokens: Ragged, win: int, known: KnownWindows | None, target: Target
    ) -> None:
        self._tokens = tokens
        if known is None:
            self._hits = [_Hits(win, *_search(find_repeats, tokens, win, target).T)]
        else:
            self._hits = list(known.find(tokens, target))

    def matches(self) -> Matches:
        starts = np.concatenate([hits.positions for hits in self._hits])
        ends = np.concatenate([hits.positions + hits.win for hits in self._hits])
        if len(self._hits) > 1:
            order = np.argsort(starts, kind="stable")
            starts, ends = starts[order], np.maximum.accumulate(ends[order])
        newly_covered = ends - np.maximum(starts, np.append(0, ends[:-1]))
        bounds = np.searchsorted(starts, self._tokens.offsets)
        covered = np.diff(offsets_of(newly_covered)[bounds])
        return Matches(np.diff(bounds), covered / np.maximum(self._tokens.lengths, 1))

    def matched(self) -> Ragged:
        """For each sequence, the numbers of the known sequences that it shares a window with."""
        pairs = [
            hits.among.holders(owners(self._tokens.offsets, hits.positions), hits.found_at)
            for hits in self._hits
            if hits.among
        ]
        sequences, numbers = _distinct(*map(np.concatenate, zip(*pairs, strict=True)))
        offsets = np.searchsorted(sequences, np.arange(len(self._tokens) + 1))
        return Ragged.unchecked(numbers, offsets)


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
    `overlap`. A sequence of `against` that is shorter than a window is looked for whole.
    Matching is exact, for any integer types. `device` ("cpu" or "cuda:N"), `kernel` (a
    provider's name) and `threads` choose how it runs.

    >>> overlap(Ragged([1, 2, 3, 4], [0, 4]), 2, Ragged([9, 2, 3, 4], [0, 4]))
    Matches(matches=array([2]), overlap=array([0.75]))
    """
    check_either(against, repeats)
    target = target_for(device, kernel, threads, tokens)
    if against is not None and not isinstance(against, Ragged):
        raise UsageError(f"against must be a seqtool.Ragged, not {type(against).__name__}")
    known = None if against is None else KnownWindows(against, win, np.arange(len(against)))
    return Search(tokens, win, known, target).matches()


def check_either(against: object, repeats: bool) -> None:
    if (against is not None) == bool(repeats):
        raise UsageError(
            "exactly one place to look is needed", "give either `against=` or `repeats=True`"
        )
