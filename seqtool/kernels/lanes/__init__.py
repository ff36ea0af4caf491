"""argmax and cumsum along lanes: lists, or the channels of a sequence's frames."""

from typing import Any, NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.native import ffi_of, library_of

_ffi, _library = ffi_of(__name__), library_of(__name__)
_TYPES = ("float32", "float64", "int64", "uint64")  # As in abi.h.


class Lanes(NamedTuple):
    """Value k of lane i is `values[starts[i] + k * strides[i]]`."""

    starts: Offsets
    lengths: Offsets
    strides: Offsets

    @classmethod
    def of_lists(cls, offsets: Offsets) -> "Lanes":
        return cls(offsets[:-1], np.diff(offsets), np.ones(len(offsets) - 1, np.int64))


def _run(kernel: Any, out: Array, values: Array, lanes: Lanes) -> Array:
    if values.dtype.name not in _TYPES:
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
    numbers = _ffi.from_buffer(np.ascontiguousarray(values))
    places = [_ffi.from_buffer("int64_t[]", np.ascontiguousarray(x, np.int64)) for x in lanes]
    given = numbers, _TYPES.index(values.dtype.name), *places, len(lanes.starts)
    kernel(_ffi.from_buffer("int64_t[]", out), _ffi.new("Lanes*", given))
    return out


def argmax(values: Array, lanes: Lanes) -> Array:
    """The place in each lane of its first NaN, or else of its first maximum. 0 if it is empty."""
    return _run(_library.lane_argmax, np.empty(len(lanes.starts), np.int64), values, lanes)


def running_sums(values: Array, lanes: Lanes) -> Array:
    """Floats are summed in float64, and integers in 64 bits, which may wrap."""
    dtype = "f8" if values.dtype.kind == "f" else "u8" if values.dtype == np.uint64 else "i8"
    return _run(_library.lane_cumsum, np.zeros(len(values), dtype), values, lanes)
