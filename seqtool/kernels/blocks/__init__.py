"""The inner loops of `chunk` (`src/`). They are for the CPU alone, and so are not in the pool."""

from functools import partial

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.native import ffi_of, library_of

ffi, _library = ffi_of(__name__), library_of(__name__)
_int64s = partial(ffi.from_buffer, "int64_t[]")


def best_fit(lengths: Offsets, size: int) -> Offsets:
    """Returns each sequence's block. From the longest to the shortest, each goes into the fullest
    block that has room for it. Every length must be from 1 to `size`.

    >>> best_fit(np.array([2, 5, 3, 4, 2]), size=8).tolist()
    [1, 0, 0, 1, 1]
    """
    lengths = np.ascontiguousarray(lengths, np.int64)
    # NumPy sorts 16-bit keys in linear time.
    order = np.argsort((size - lengths).astype(np.min_scalar_type(size)), kind="stable")
    blocks, scratch = np.empty_like(lengths), np.empty((len(lengths), 2), np.int64)
    arrays = map(_int64s, (blocks, lengths, order))
    _library.best_fit(*arrays, len(lengths), size, ffi.from_buffer("OpenBlock[]", scratch))
    return blocks


def joined_ranges(values: Array, starts: Offsets, lengths: Offsets) -> Array:
    """Those ranges of a flat array, one after another."""
    assert ((starts >= 0) & (starts + lengths <= len(values)) | (lengths == 0)).all()
    out = np.empty(lengths.sum(), values.dtype)
    in_bytes = [np.multiply(each, values.itemsize, dtype=np.int64) for each in (starts, lengths)]
    arrays = ffi.from_buffer(out), ffi.from_buffer(values), *map(_int64s, in_bytes)
    _library.copy_ranges(*arrays, len(starts))
    return out
