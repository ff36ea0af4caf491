"""`x[i]` and `x[a:b]`, which choose among the steps of each sequence, as Python does in a list."""

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, ranges, to_host
from seqtool.errors import DataError, Fault, plural
from seqtool.ops.expressions.terms import CHANNEL, STEP, Term, all_valid, broadcast

Index = Term | int | float
_FAR = 1 << 61  # Beyond any length, with room for a sum.


def whole_numbers(index: Index, lists: Term) -> tuple[Term, Term]:
    """Returns `lists`, which has a value for each list, and an int64 index of the same shape."""
    if isinstance(index, int):
        numbers = np.full(len(lists.values), max(-_FAR, min(index, _FAR)))
        return lists, lists.with_values(numbers, None)
    if isinstance(index, float) or index.kind not in "iu":
        kind = "a float" if isinstance(index, float) or index.kind == "f" else "no number"
        raise DataError(f"an index must be an integer, and one for {lists.name!r} is {kind}")
    numbers = to_host(index.values)
    numbers = np.minimum(numbers, _FAR) if numbers.itemsize == 8 else numbers
    numbers = np.maximum(numbers.astype(np.int64), -_FAR)
    shape, terms = broadcast([lists, index._replace(values=numbers)])
    lists, index = (shape.with_values(term.values, term.valid) for term in terms)
    return lists, index


def _depth(term: Term) -> int:
    """The level of the steps or, where an earlier operation removed them, the level below."""
    term.require_lists("[]")
    inner = [depth for depth, axis in enumerate(term.axes) if axis in (STEP, CHANNEL)]
    return inner[0] if inner else 0


def _per_sequence(index: Index, term: Term, depth: int) -> Term:
    if isinstance(index, Term) and len(index.axes) > depth:
        raise DataError(
            f"an index is one number for each sequence, and {index.name!r} has more",
            "to take a class from each frame, use gather(frames, ids)" * (CHANNEL in term.axes),
        )
    return whole_numbers(index, term.per_list(depth, term.levels[depth][:-1]))[1]


def _entries(term: Term, depth: int, places: Offsets, found: Array | None = None) -> Term:
    """Keeps the entries `places` of the lists at `depth`, with a null where `found` is false. The
    caller must replace the level at `depth`."""
    levels, valid_lists = list(term.levels[: depth + 1]), term.valid_lists
    for offsets in term.levels[depth + 1 :]:
        if found is not None:
            places = np.where(found, places, -1)  # That is the empty, null list appended below.
        if len(levels) + 1 == len(term.levels):
            valid_lists = found if valid_lists is None else np.append(valid_lists, False)[places]
        lengths = np.append(np.diff(offsets), 0)[places]
        levels.append(offsets_of(lengths))
        places, found = ranges(offsets[places], lengths), None
    return term.picked(places, found)._replace(levels=tuple(levels), valid_lists=valid_lists)


def indexed(term: Term, index: Index) -> Term:
    depth = _depth(term)
    offsets, wanted = term.levels[depth], _per_sequence(index, term, depth)
    lengths, is_innermost = np.diff(offsets), depth + 1 == len(term.levels)
    found = all_valid([wanted.valid, term.valid_lists if is_innermost else None])
    places = np.where(wanted.values < 0, wanted.values + lengths, wanted.values)

    def fault(at: int) -> Fault:
        return Fault(
            f"the index {wanted.values[at]} is out of range for {plural(lengths[at], 'step')}",
            "`on_error='null'` gives such rows nulls, and a slice is never out of range",
        )

    is_outside = ((places < 0) | (places >= lengths)) & (True if found is None else found)
    term.refuse(depth, np.flatnonzero(is_outside), fault)
    step = _entries(term, depth, offsets[:-1] + places, found)
    return step._replace(
        levels=step.levels[:depth] + step.levels[depth + 1 :],
        axes=term.axes[:depth] + term.axes[depth + 1 :],
        width=None if is_innermost else term.width,
        valid_lists=None if is_innermost else step.valid_lists,
        is_sliced=False,
        is_per_frame=False,
    )


def _bound(index: Index | None, term: Term, depth: int, omitted: Array, first: int) -> Array:
    """A slice's start or stop within each sequence, from `first` (0 or -1) to its last place."""
    if index is None:
        return omitted
    wanted, lengths = _per_sequence(index, term, depth), np.diff(term.levels[depth])
    if wanted.valid is not None:
        is_open = ~wanted.valid & (lengths > 0)
        term.refuse(depth, np.flatnonzero(is_open), lambda _: "a slice's bound is null")
    places = np.where(wanted.values < 0, wanted.values + lengths, wanted.values)
    return np.asarray(np.clip(places, first, lengths + first))


def sliced(term: Term, start: Index | None, stop: Index | None, stride: int) -> Term:
    depth, stride = _depth(term), max(-_FAR, min(stride, _FAR))
    offsets, is_backwards = term.levels[depth], stride < 0
    first = -1 if is_backwards else 0  # Going backwards, a slice stops before place 0.
    lowest, highest = np.full(len(offsets) - 1, first), np.diff(offsets) + first
    starts = _bound(start, term, depth, highest if is_backwards else lowest, first)
    stops = _bound(stop, term, depth, lowest if is_backwards else highest, first)
    counts = np.maximum(-((starts - stops) // stride), 0)
    if stride == 1:
        places = ranges(offsets[:-1] + starts, counts)
    else:
        places = np.repeat(offsets[:-1] + starts, counts) + ranges(0 * counts, counts) * stride
    kept = _entries(term, depth, places)
    kept = kept._replace(
        levels=(*kept.levels[:depth], offsets_of(counts), *kept.levels[depth + 1 :])
    )
    if term.axes[depth] == STEP:
        return kept._replace(is_sliced=True)
    width = None if depth + 1 == len(term.levels) else term.width
    return kept._replace(axes=(*term.axes[:depth], CHANNEL, *term.axes[depth + 1 :]), width=width)
