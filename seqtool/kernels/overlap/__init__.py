"""The search for equal windows (`src/`). It is for the CPU alone, and so is not in the pool."""

from typing import Any

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.contract import Windows
from seqtool.native import ffi_of, library_of

ffi, _library = ffi_of(__name__), library_of(__name__)

_SLOTS_PER_WINDOW, _WINDOWS_PER_FILTER_WORD = 1.5, 4
SET_BYTES_PER_WINDOW = round(8 * (_SLOTS_PER_WINDOW + 1 / _WINDOWS_PER_FILTER_WORD))


def _int64s(array: Array) -> Any:
    return ffi.from_buffer("int64_t[]", array)


def _uint64s(array: Array) -> Any:
    return ffi.from_buffer("uint64_t[]", array)


# These structs are valid for as long as their arrays live.
def _tokens(values: Array) -> tuple[Any, int, bool]:
    return ffi.from_buffer(values), values.itemsize, values.dtype.kind == "i"


def _hashed(values: Array, hashes: Array, windows: Windows) -> Any:
    arrays = _int64s(windows.offsets), _uint64s(hashes), _int64s(windows.out_offsets)
    return ffi.new("Hashed*", (_tokens(values), *arrays, len(windows.offsets) - 1, windows.win))


class WindowSet:
    """A hash set with room for `count` windows of `values`. Once filled, threads may share it."""

    def __init__(self, values: Array, count: int) -> None:
        self._values = values
        self._slots = np.zeros(int(count * _SLOTS_PER_WINDOW) + 1, np.uint64)
        self._filter = np.zeros(count // _WINDOWS_PER_FILTER_WORD + 1, np.uint64)
        tables = _uint64s(self._slots), _uint64s(self._filter), len(self._slots), len(self._filter)
        self._set = ffi.new("WindowSet*", (_tokens(values), *tables))

    def add(self, hashes: Array, windows: Windows) -> None:
        _library.add_windows(self._set, _hashed(self._values, hashes, windows))

    def find(self, values: Array, hashes: Array, windows: Windows) -> Array:
        """Returns a row for each window that is in this set: its position in `values`, and that of
        the first equal window in the set's own values."""
        return _hits(_library.find_windows, values, hashes, windows, self._set)


def find_repeats(values: Array, hashes: Array, windows: Windows) -> Array:
    """Like `WindowSet.find`, for the windows that also occur earlier in their sequence."""
    slots = np.empty(2 * np.diff(windows.out_offsets).max(initial=1), np.uint64)
    return _hits(_library.find_repeats, values, hashes, windows, _uint64s(slots))


def _hits(find: Any, values: Array, hashes: Array, windows: Windows, where: Any) -> Array:
    # The room that is not written to takes no memory.
    hits = np.empty((windows.out_offsets[-1] - windows.out_offsets[0], 2), np.int64)
    return hits[: find(ffi.from_buffer("Hit[]", hits), _hashed(values, hashes, windows), where)]
