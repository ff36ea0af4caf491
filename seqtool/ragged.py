"""Sequences of unequal length, without padding."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from seqtool.arrays import (
    Array,
    Offsets,
    as_array,
    check_fill,
    device_of,
    has_wrapped,
    offsets_fault,
    offsets_of,
    to_host,
)
from seqtool.errors import DataError, Fault, UsageError, check_choice, refuse_rows

_REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "max": np.maximum,
    "min": np.minimum,
}


def _refuse_masked(values: object) -> None:
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        raise DataError("values are masked", "remove or fill the masked ones")


def _as_exact_array(sequence: Any, dtype: DTypeLike | None) -> Array:
    if dtype is None or np.dtype(dtype).kind not in "iu":
        return as_array(sequence, dtype)
    with np.errstate(invalid="ignore"):
        integers = as_array(sequence, dtype)
    if (to_host(integers) != to_host(as_array(sequence))).any():
        raise ValueError(f"a value does not fit {np.dtype(dtype)}")
    return integers


class Ragged:
    """N sequences: sequence i is `values[offsets[i]:offsets[i + 1]]`.

    `values` has the shape [steps, ...]. It may be a list, an array or a tensor with DLPack, and is
    kept as a NumPy or CuPy array: not copied if it is contiguous, but bfloat16 becomes float32.
    `offsets` is a read-only NumPy copy of the N+1 offsets, checked once here.

    >>> x = Ragged([1, 2, 3], [0, 2, 2, 3])
    >>> x.to_list()
    [[1, 2], [], [3]]
    >>> len(x), x.lengths.tolist()
    (3, [2, 0, 1])
    """

    __slots__ = ("_offsets", "_values")

    def __init__(self, values: Any, offsets: Any) -> None:
        _refuse_masked(values)
        try:
            values = as_array(values)
        except ValueError as error:
            raise DataError("the steps are of unequal width") from error
        if values.ndim == 0 or values.dtype.kind not in "iuf" or values.dtype.itemsize > 8:
            raise DataError(
                f"values must be numbers of shape [steps, ...], not {values.dtype} {values.shape}"
            )
        offsets = to_host(as_array(offsets))
        if offsets.ndim != 1 or (offsets.size and offsets.dtype.kind not in "iu"):
            raise DataError(f"offsets must be a list of integers, not {offsets.dtype}")
        if fault := offsets_fault(offsets, len(values)):
            raise DataError(fault)
        with device_of(values):
            self._values: Array = values.astype(values.dtype.newbyteorder("="), "C", copy=False)
        self._offsets: Offsets = offsets.astype(np.int64)
        self._offsets.flags.writeable = False

    @classmethod
    def unchecked(cls, values: Array, offsets: Offsets) -> Ragged:
        """Builds a Ragged without checks, from contiguous values and matching int64 offsets."""
        ragged = cls.__new__(cls)
        ragged._values, ragged._offsets = values, offsets
        return ragged

    @classmethod
    def from_sequences(cls, sequences: Iterable[Any], dtype: DTypeLike | None = None) -> Ragged:
        """Builds a Ragged from one list, array or tensor per sequence.

        >>> x = Ragged.from_sequences([[1, 2], [], [3]])
        >>> x.values.tolist(), x.offsets.tolist()
        ([1, 2, 3], [0, 2, 2, 3])
        """
        sequences = list(sequences)
        for sequence in sequences:
            _refuse_masked(sequence)
        try:
            arrays = [_as_exact_array(sequence, dtype) for sequence in sequences]
            filled = [array for array in arrays if len(array)] or [np.empty(0, dtype or np.int64)]
            with device_of(filled[0]):
                values = np.concatenate(filled)
        except (ValueError, TypeError, OverflowError) as error:
            raise DataError(
                f"the sequences are not lists of numbers of one width and type: {error}"
            ) from error
        if values.dtype.kind == "f" and all(a.dtype.kind in "iu" for a in filled):
            raise DataError("the integers fit no one type", "give a dtype")
        return cls(values, offsets_of([len(array) for array in arrays]))

    @classmethod
    def from_arrow(cls, column: Any) -> Ragged:
        """Builds a Ragged from an Arrow list or tensor column without nulls, one sequence per row.

        >>> import pyarrow as pa
        >>> Ragged.from_arrow(pa.array([[1, 2], [], [3]])).to_list()
        [[1, 2], [], [3]]
        """
        from seqtool.arrow.lists import values_and_offsets  # Slow to import, and seldom needed.

        return cls(*values_and_offsets(column))

    def to_arrow(self) -> Any:
        """An Arrow list array, with a fixed-size list for each further axis.

        >>> Ragged.from_sequences([[[1, 2], [3, 4]], []]).to_arrow().to_pylist()
        [[[1, 2], [3, 4]], []]
        """
        from seqtool.arrow.lists import lists_of

        return lists_of(self._values, self._offsets)

    def to_list(self) -> list[Any]:
        """
        >>> Ragged([[1, 2], [3, 4], [5, 6]], [0, 1, 3]).to_list()
        [[[1, 2]], [[3, 4], [5, 6]]]
        """
        values = to_host(self._values)
        return [values[start:end].tolist() for start, end in pairwise(self._offsets)]

    def take(self, indices: Any) -> Ragged:
        """The sequences at `indices`, in that order. A negative index counts from the end.

        >>> Ragged.from_sequences([[1, 2], [], [3]]).take([-1, 0, 0]).to_list()
        [[3], [1, 2], [1, 2]]
        """
        rows = to_host(as_array(indices))
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise UsageError(f"indices must be a list of integers, not {rows.dtype} {rows.shape}")
        outside = rows[(rows < -len(self)) | (rows >= len(self))]
        if len(outside):
            raise IndexError(f"there is no sequence {outside[0]} among {len(self)}")
        rows = rows.astype(np.int64)
        starts, lengths = self._offsets[:-1][rows], self.lengths[rows]
        offsets = offsets_of(lengths)
        steps = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        with device_of(self._values):
            return Ragged(self._values.take(steps, 0), offsets)

    def keep(self, mask: Any) -> Ragged:
        """The steps where `mask` is true. Every sequence stays, even if it is left empty.

        `mask` has a boolean for each step, flat or as a list for each sequence. It may also be a
        Ragged of these lengths, in which any number but 0 is true.

        >>> x = Ragged.from_sequences([[1, 2], [], [3]])
        >>> x.keep(x.values < 3).to_list()
        [[1, 2], [], []]
        >>> x.keep([[False, True], [], [True]]).to_list()
        [[2], [], [3]]
        """
        if isinstance(mask, list) and mask and np.iterable(mask[0]):
            mask = Ragged.from_sequences(mask, np.float32)
        if isinstance(mask, Ragged):
            if not np.array_equal(mask.offsets, self._offsets):
                raise DataError("the mask's sequences must be as many and as long as the values'")
            mask = to_host(mask.values) != 0
        mask = to_host(as_array(mask))
        if mask.shape != self._values.shape[:1] or (mask.size and mask.dtype != bool):
            raise DataError(
                f"mask must be one boolean for each of the {len(self._values)} steps, "
                f"not {mask.dtype} {mask.shape}"
            )
        steps = np.flatnonzero(mask)
        with device_of(self._values):
            return Ragged(self._values.take(steps, 0), np.searchsorted(steps, self._offsets))

    def reduce(self, op: str, empty: float | None = None) -> Array:
        """Each sequence's "sum", "mean", "max" or "min" over its steps, of shape [N, ...].

        An empty sequence gives `empty`. Without it, the sum is 0 and other ops are refused.
        Means and the sums of floats are float64. The sums of integers are exact, in 64 bits, or
        refused. NaN stays NaN. CuPy values are reduced on the host, and the result is copied back.

        >>> x = Ragged.from_sequences([[1, 2], [], [3]])
        >>> x.reduce("sum").tolist(), x.reduce("max", empty=-1).tolist()
        ([3, 0, 3], [2, -1, 3])
        >>> Ragged.from_sequences([[[1, 10], [2, 30]], [[5, 6]]]).reduce("mean").tolist()
        [[1.5, 20.0], [5.0, 6.0]]
        """
        check_choice("op", op, _REDUCTIONS)
        # CuPy has no maximum of segments, and its sums are differences of one running total.
        values, lengths = to_host(self._values), self.lengths
        if empty is None and op != "sum":
            cause = Fault(f"an empty sequence has no {op}", "give `empty=` a value for it")
            refuse_rows(np.flatnonzero(lengths == 0), lambda _: cause)
        dtype = values.dtype
        if op in ("sum", "mean"):
            dtype = np.dtype(np.float64 if op == "mean" else f"{dtype.kind}8")
        check_fill(empty or 0, dtype, "empty value")
        result = np.full((len(self), *values.shape[1:]), 0 if empty is None else empty, dtype)
        rows = np.flatnonzero(lengths)
        with np.errstate(over="ignore", invalid="ignore"):
            reduced = _REDUCTIONS[op].reduceat(values, self._offsets[rows], dtype=dtype)
        if op == "sum" and dtype.kind != "f":
            rounded = np.add.reduceat(values, self._offsets[rows], dtype=np.float64)
            wrapped = np.unique(np.nonzero(has_wrapped(reduced, rounded))[0])
            refuse_rows(rows[wrapped], lambda _: f"its sum does not fit {dtype}")
        result[rows] = (reduced.T / lengths[rows]).T if op == "mean" else reduced
        with device_of(self._values):
            return np.asarray(result, like=self._values)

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

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> Ragged: ...
    def __getitem__(self, index: int | slice) -> Array | Ragged:
        """A sequence's values, or a Ragged of a slice. Only a slice with a step is a copy.

        >>> x = Ragged.from_sequences([[1, 2], [], [3]])
        >>> x[0].tolist(), x[1:3].to_list(), x[::-2].to_list()
        ([1, 2], [[], [3]], [[3], [1, 2]])
        """
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self._values[self._offsets[rows] : self._offsets[rows + 1]]
        if rows.step != 1:
            return self.take(rows)
        offsets = self._offsets[rows.start : rows.start + len(rows) + 1]
        return Ragged(self._values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} sequences, values {self._values.dtype} {self._values.shape}>"
