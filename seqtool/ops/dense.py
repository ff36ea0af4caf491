"""Ragged arrays to padded ones, and back. Values only move, so no kernel is involved."""

from typing import Any

import numpy as np

from seqtool.arrays import (
    Array,
    Offsets,
    as_array,
    check_fill,
    device_of,
    empty_beside,
    offsets_of,
    on_device,
    to_host,
)
from seqtool.errors import DataError, UsageError, check_choice, refuse_rows
from seqtool.ops.dispatch import beside_operands, target_for
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Ragged

# Batch-major and time-major: N sequences, T steps, C channels.
AXIS_ORDERS = ("ntc", "tnc")


def _batch_major(dense: Array, axis_order: str) -> Array:
    check_choice("layout", axis_order, AXIS_ORDERS)
    return dense if axis_order == "ntc" else dense.swapaxes(0, 1)


def _true_steps(batch_major: Array, lengths: Offsets) -> Array:
    return np.asarray(np.arange(batch_major.shape[1]) < lengths[:, None], like=batch_major)


def _check_placement(
    x: Ragged, device: str | None, kernel: str | None, threads: int | None
) -> None:
    if kernel is not None:
        raise UsageError("padding runs no kernel, so none can be chosen")
    if device not in (None, "cpu") and not on_device(x.values):
        raise UsageError("padding happens where the values are", "give CuPy values for a GPU")
    target_for(device, None, threads, x)


def checked_lengths(lengths: Any, rows: int, steps: int, name: str, of: str) -> Offsets:
    """The lengths of that many sequences, each padded to `steps`. Errors use `name` and `of`."""
    given = to_host(as_array(lengths))
    if given.shape != (rows,) or (rows and given.dtype.kind not in "iu"):
        raise DataError(f"{of} need {rows} integer {name}, not {given.dtype} {given.shape}")
    refuse_rows(
        np.flatnonzero((given < 0) | (given > steps)),
        lambda row: f"the length {given[row]} does not fit {steps} steps",
        name,
    )
    return given.astype(np.int64)


@beside_operands
def pad(
    x: Ragged,
    layout: str = "ntc",
    fill: float = 0,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> tuple[Array, Offsets]:
    """The values as [N, T, ...] or, for "tnc", [T, N, ...], and the lengths as int64."""
    _check_placement(x, device, kernel, threads)
    check_fill(fill, x.values.dtype)
    lengths = x.lengths
    longest = int(lengths.max(initial=0))
    outer_axes = (len(x), longest) if layout == "ntc" else (longest, len(x))
    shape = outer_axes + x.values.shape[1:]
    if not on_device(x.values):
        refuse_beyond_memory(shape, x.values.dtype)
    dense = empty_beside(x.values, shape, x.values.dtype)
    dense[...] = fill
    view = _batch_major(dense, layout)
    view[_true_steps(view, lengths)] = x.values
    return dense, lengths


def unpad(
    values: Any,
    lengths: Any,
    layout: str = "ntc",
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """The inverse of `pad`."""
    values = as_array(values)
    if values.ndim < 2:
        raise DataError(f"padded values need two axes or more, not the shape {values.shape}")
    view = _batch_major(values, layout)
    described = f"{layout} values of shape {values.shape}"
    lengths = checked_lengths(lengths, len(view), view.shape[1], "lengths", described)
    with device_of(values):
        ragged = Ragged(view[_true_steps(view, lengths)], offsets_of(lengths))
    _check_placement(ragged, device, kernel, threads)
    return ragged
