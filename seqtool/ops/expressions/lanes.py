"""argmax and cumsum. A lane is the values that one of them runs along: a list, or one channel of
a sequence's frames."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets, has_wrapped, to_host
from seqtool.errors import Fault
from seqtool.ops.expressions.exact import OVERFLOW_REMEDY
from seqtool.ops.expressions.terms import Term


class Lanes(NamedTuple):
    starts: Offsets
    lengths: Offsets
    strides: Offsets | None = None  # None if the lanes lie one after another.

    @classmethod
    def of_lists(cls, offsets: Offsets) -> "Lanes":
        return cls(offsets[:-1], np.diff(offsets))

    def by_length(self) -> Iterator[tuple[Array, Array | slice, int]]:
        """Yields the lanes of each length but 0, their values' places, and that length. NumPy then
        works on them as one matrix, and no lane's result depends on another's."""
        order = np.argsort(self.lengths, kind="stable")
        for lanes in np.split(order, np.flatnonzero(np.diff(self.lengths[order])) + 1):
            if not len(lanes) or not (length := int(self.lengths[lanes[0]])):
                continue
            first, last = self.starts[lanes[0]], self.starts[lanes[-1]] + length
            if self.strides is None and last - first == len(lanes) * length:
                yield lanes, slice(first, last), length
            else:
                strides = 1 if self.strides is None else self.strides[lanes, None]
                yield (
                    lanes,
                    (self.starts[lanes, None] + strides * np.arange(length)).ravel(),
                    length,
                )


def argmax(values: Array, lanes: Lanes) -> Array:
    """The place in each lane of its first NaN, or else of its first maximum. 0 if it is empty."""
    values, out = to_host(values), np.zeros(len(lanes.starts), np.int64)
    for chosen, places, length in lanes.by_length():
        out[chosen] = values[places].reshape(-1, length).argmax(1)
    return out


def _running_sums(values: Array, lanes: Lanes, dtype: type[np.generic]) -> Array:
    out = np.zeros(len(values), dtype)
    with np.errstate(all="ignore"):
        for _, places, length in lanes.by_length():
            out[places] = values[places].reshape(-1, length).cumsum(1, dtype).ravel()
    return out


def cumsum(term: Term, lanes: Lanes) -> Term:
    """Floats are summed in float64, and integers exactly. A null adds nothing, and stays null."""
    values = to_host(term.numbers())
    if term.valid is not None:
        values = np.where(term.valid, values, values.dtype.type(0))
    if term.kind == "f":
        return term.with_values(_running_sums(values, lanes, np.float64), term.valid)
    sums = _running_sums(values, lanes, np.uint64 if values.dtype == np.uint64 else np.int64)
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    if largest * int(lanes.lengths.max(initial=0)) >= 2**63:
        is_wrong = has_wrapped(sums, _running_sums(values, lanes, np.float64))
        fault = Fault(f"a sum does not fit {sums.dtype}", OVERFLOW_REMEDY)
        term.refuse(len(term.levels), np.flatnonzero(is_wrong), lambda _: fault)
    return term.with_values(sums, term.valid)
