"""Sequences of unequal length, without padding."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from seqtool.errors import DataError

# A NumPy array, or a CuPy array, which has the same interface.
Array: TypeAlias = NDArray[Any]
Offsets: TypeAlias = NDArray[np.int64]


def on_device(array: object) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


def to_host(array: Any) -> Array:
    return np.asarray(array.get() if on_device(array) else array)


def empty_beside(neighbour: Array, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array on the device that holds `neighbour`."""
    return np.empty_like(neighbour, dtype, order="C", shape=shape)


def offsets_of(lengths: ArrayLike) -> Offsets:
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def owners(offsets: Offsets, positions: ArrayLike) -> Offsets:
    """The sequence that holds each position."""
    return np.asarray(np.searchsorted(offsets, positions, side="right") - 1, np.int64)


def offsets_fault(offsets: Array, steps: int) -> str | None:
    """Why these are not the offsets of that many steps, if they are not."""
    if len(offsets) == 0:
        return "offsets are empty; N sequences need N+1 offsets, starting at 0"
    if offsets[0] != 0:
        return f"offsets start at {offsets[0]}, not at 0"
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax())
        return f"offsets fall from {offsets[at]} to {offsets[at + 1]} at position {at + 1}"
    if offsets[-1] != steps:
        return f"offsets end at {offsets[-1]}, but the number of steps is {steps}"
    return None


def _refuse_masked(values: object) -> None:
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        raise DataError("values are masked; remove or fill the masked ones")


class Ragged:
    """N sequences: sequence i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is a NumPy or CuPy array of shape [steps, ...], and is not copied if it is contiguous.
    `offsets` is a read-only NumPy copy of the N+1 offsets, checked once here.
    """

    __slots__ = ("_offsets", "_values")

    def __init__(self, values: Any, offsets: Any) -> None:
        _refuse_masked(values)
        try:
            values = values if on_device(values) else np.asarray(values)
        except ValueError as error:
            raise DataError("the steps are of unequal width") from error
        if values.ndim == 0 or values.dtype.kind not in "iuf" or values.dtype.itemsize > 8:
            raise DataError(
                f"values must be numbers of shape [steps, ...], not {values.dtype} {values.shape}"
            )
        offsets = to_host(offsets)
        if offsets.ndim != 1 or (offsets.size and offsets.dtype.kind not in "iu"):
            raise DataError(f"offsets must be a list of integers, not {offsets.dtype}")
        if fault := offsets_fault(offsets, len(values)):
            raise DataError(fault)
        self._values: Array = values.astype(values.dtype.newbyteorder("="), "C", copy=False)
        self._offsets: Offsets = offsets.astype(np.int64)
        self._offsets.flags.writeable = False

    @classmethod
    def unchecked(cls, values: Array, offsets: Offsets) -> Ragged:
        """For contiguous values and int64 offsets that are already known to fit them."""
        ragged = cls.__new__(cls)
        ragged._values, ragged._offsets = values, offsets
        return ragged

    @classmethod
    def from_sequences(
        cls, sequences: Iterable[ArrayLike], dtype: DTypeLike | None = None
    ) -> Ragged:
        """From one array or list for each sequence."""
        sequences = list(sequences)
        for sequence in sequences:
            _refuse_masked(sequence)
        try:
            arrays = [np.asarray(sequence, dtype) for sequence in sequences]
            filled = [array for array in arrays if len(array)]
            values = np.concatenate(filled) if filled else np.empty(0, dtype or np.int64)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"the sequences are not lists of numbers of one width: {error}"
            ) from error
        if values.dtype.kind == "f" and filled and all(a.dtype.kind in "iu" for a in filled):
            raise DataError("the integers fit no one type; give a dtype")
        return cls(values, offsets_of([len(array) for array in arrays]))

    @classmethod
    def from_arrow(cls, column: Any) -> Ragged:
        """From an Arrow list or tensor column without nulls, one sequence a row."""
        from seqtool.tables.lists import ragged_from_arrow

        return ragged_from_arrow(column)

    def to_arrow(self) -> Any:
        """An Arrow list array, with a fixed-size list for each further axis."""
        from seqtool.tables.lists import ragged_to_arrow

        return ragged_to_arrow(self)

    def to_list(self) -> list[Any]:
        values = to_host(self._values)
        return [values[start:end].tolist() for start, end in pairwise(self._offsets)]

    @property
    def values(self) -> Array:
        return self._values

    @property
    def offsets(self) -> Offsets:
        return self._offsets

    @property
    def lengths(self) -> Offsets:
        return self._offsets[1:] - self._offsets[:-1]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Array:
        index = range(len(self))[index]
        return self._values[self._offsets[index] : self._offsets[index + 1]]

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} sequences, values {self._values.dtype} {self._values.shape}>"
