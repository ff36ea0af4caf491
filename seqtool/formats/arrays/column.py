"""Infers the name and type of a column that has one array per row. Refuses ambiguous arrays."""

import math
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.lists import lists_of, steps_to_arrow
from seqtool.errors import DataError
from seqtool.formats.arrays.stored import DType, Shape

_FAMILIES = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans"}
_ONE_KIND = "each array is a row of one column, so keep those of other kinds apart"


class Form(NamedTuple):
    """The properties of an array that determine its column's type."""

    dtype: DType
    shape: Shape
    may_be_floats: bool


class ArrayColumn(NamedTuple):
    """The type of a column that has one array per row."""

    dtype: DType
    step: Shape | None  # The shape of one step. None where each array is a single number.

    @property
    def name(self) -> str:
        if self.step and self.dtype.kind == "f":
            return "logits"
        return "tokens" if self.step == () and self.dtype.kind in "iu" else "values"

    def of(self, arrays: list[Array]) -> pa.Array:
        step = self.step or ()
        parts = [array.reshape(-1, *step) for array in arrays if array.size]
        if len(parts) == 1:
            values = np.require(parts[0], self.dtype, ["C", "A"])  # A long recording is not copied.
        else:
            parts = parts or [np.empty((0, *step))]
            values = np.concatenate(parts, dtype=self.dtype, casting="unsafe")
        if self.step is None:
            return steps_to_arrow(values)
        width = math.prod(step)
        return lists_of(values, offsets_of([array.size // width for array in arrays]))


def _check_form(form: Form, source: str) -> None:
    dtype, shape = form.dtype, form.shape
    if dtype.kind not in _FAMILIES or dtype.itemsize > 8:
        # NumPy saves bfloat16 as two bytes of no type.
        raise DataError(f"it holds {dtype}, which seqtool does not read", "save float32", source)
    reason, remedy = f"its shape is {shape}, and an array must be [steps] or [frames, classes]", ""
    if len(shape) > 3:
        remedy = "save each sequence as an array of its own, without other axes"
    elif len(shape) == 3 and shape[0] != 1:
        remedy = "save each sequence of the batch as an array of its own, without its padding"
        if 1 in shape:
            remedy = f"if it is one sequence, save array.squeeze({shape.index(1)}); else {remedy}"
    elif len(shape) > 1 and shape[-2] > 1 and not shape[-1]:
        remedy = "if it is [classes, frames], save it transposed"
    if remedy:
        raise DataError(reason, remedy, source)


def _disagreement(forms: Mapping[Form, str], first: Form, other: Form, remedy: str) -> DataError:
    return DataError(
        f"it is {other.dtype} of shape {other.shape}, and {forms[first]} is {first.dtype} of "
        f"shape {first.shape}",
        remedy,
        forms[other],
    )


def _shapes(forms: list[Form]) -> list[Shape]:
    """Return the shapes without a leading batch axis of 1. [1, N] is one frame if it can be."""
    shapes = [form.shape[1:] if len(form.shape) == 3 else form.shape for form in forms]
    if all(len(shape) == 1 or shape[:1] == (1,) for shape in shapes):
        are_frames = all(form.dtype.kind == "f" for form in forms) and len(set(shapes)) == 1
        if not are_frames and all(len(form.shape) < 3 for form in forms):
            return [shape[-1:] for shape in shapes]
    return shapes


def column_for(forms: Mapping[Form, str]) -> ArrayColumn:
    """Return the column that fits all the forms. `forms` maps each to its first array's name."""
    for form, source in forms.items():
        _check_form(form, source)
    # An empty array is an empty row, whatever its type and width: np.array([]) is float64.
    filled = [form for form in forms if math.prod(form.shape)] or list(forms)[:1]
    typed = [form for form in filled if not form.may_be_floats]
    if not any(form.dtype.kind == "f" for form in typed):
        typed = filled
    dtype = typed[0].dtype
    for form in typed:
        dtype = np.promote_types(dtype, form.dtype)
        # uint64 and a signed type would become floats.
        if len({_FAMILIES[each.kind] for each in (dtype, form.dtype, typed[0].dtype)}) > 1:
            raise _disagreement(forms, typed[0], form, _ONE_KIND)
    shapes = _shapes(filled)
    for form, shape in zip(filled, shapes, strict=True):
        if len(shape) != len(shapes[0]):
            raise _disagreement(forms, filled[0], form, _ONE_KIND)
        if shape[1:] != shapes[0][1:]:
            remedy = "all must be [frames, classes], with the same classes"
            if shape[0] in shapes[0] or shape[1] == shapes[0][0]:
                remedy += ": save any that is [classes, frames] transposed"
            raise _disagreement(forms, filled[0], form, remedy)
    if not shapes[0]:  # A column of single numbers cannot hold an empty array.
        for form in filter(attrgetter("shape"), forms):
            raise _disagreement(forms, filled[0], form, _ONE_KIND)
        return ArrayColumn(dtype, None)
    return ArrayColumn(dtype, tuple(max(size, 1) for size in shapes[0][1:]))
