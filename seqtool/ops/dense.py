"""Pads ragged arrays, and unpads them. Values are only copied, so no kernel is involved."""

from typing import Any

import numpy as np

from seqtool.arrays import (
    Array,
    Offsets,
    as_array,
    check_fill,
    device_of,
    empty_on_device_of,
    offsets_of,
    on_device,
    to_host,
)
from seqtool.errors import DataError, UsageError, check_choice, check_count, refuse_rows
from seqtool.ops.dispatch import on_operands_gpu, target_for
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Ragged

# Batch-major and time-major: N sequences, T steps, C channels.
AXIS_ORDERS = ("ntc", "tnc")
SIDES = ("right", "left")  # Where the padding is.


def _batch_major(dense: Array, axis_order: str) -> Array:
    check_choice("layout", axis_order, AXIS_ORDERS)
    return dense if axis_order == "ntc" else dense.swapaxes(0, 1)


def _unpadded_mask(batch_major: Array, lengths: Offsets, side: str) -> Array:
    check_choice("side", side, SIDES)
    places = np.arange(batch_major.shape[1])[:: 1 if side == "right" else -1]
    return np.asarray(places < lengths[:, None], like=batch_major)


def cut_lengths(lengths: Offsets, max_len: int, side: str) -> tuple[Offsets, Offsets]:
    """Returns how many steps each sequence keeps, and how many it loses from its start."""
    kept = np.minimum(lengths, min(max_len, np.iinfo(np.int64).max))
    return kept, (lengths - kept) * (side == "left")


def _cut(x: Ragged, max_len: int, side: str) -> Ragged:
    kept, skipped = cut_lengths(x.lengths, max_len, side)
    if np.array_equal(kept, x.lengths):
        return x
    runs = np.stack([skipped, kept, x.lengths - skipped - kept], axis=1).ravel()
    return x.keep(np.repeat(np.tile([False, True, False], len(x)), runs))


def _check_placement(
    x: Ragged, device: str | None, kernel: str | None, threads: int | None
) -> None:
    if kernel is not None:
        raise UsageError("padding runs no kernel, so none can be chosen")
    if device not in (None, "cpu") and not on_device(x.values):
        raise UsageError("padding happens where the values are", "give CuPy values for a GPU")
    target_for(device, None, threads, x)


def checked_lengths(lengths: Any, rows: int, steps: int, name: str, of: str) -> Offsets:
    """Checks and returns the lengths of `rows` sequences that are padded to `steps`. Errors call
    the lengths `name`, and the padded array `of`."""
    given = to_host(as_array(lengths))
    if given.shape != (rows,) or (rows and given.dtype.kind not in "iu"):
        raise DataError(f"{of} need {rows} integer {name}, not {given.dtype} {given.shape}")
    checked = given.astype(np.int64)
    if np.count_nonzero(is_wrong := checked.view(np.uint64) > steps):  # Negative ones too.
        refuse_rows(
            np.flatnonzero(is_wrong),
            lambda row: f"the length {given[row]} does not fit {steps} steps",
            name,
        )
    return checked


@on_operands_gpu
def pad(
    x: Ragged,
    layout: str = "ntc",
    fill: float = 0,
    *,
    side: str = "right",
    max_len: int | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> tuple[Array, Offsets]:
    """Pads the sequences of `x` with `fill`. Returns the padded array and the int64 lengths.

    The array is [N, T, ...] if `layout` is "ntc", and [T, N, ...] if it is "tnc". T is `max_len`,
    or else the longest length. `side` ("right" or "left") is where the padding goes, and where a
    longer sequence is cut. Padding runs where the values are, and takes no `kernel`.

    >>> x = Ragged.from_sequences([[1, 2, 3], [4]])
    >>> pad(x, side="left", max_len=2)[0].tolist()
    [[2, 3], [0, 4]]
    """
    _check_placement(x, device, kernel, threads)
    check_fill(fill, x.values.dtype)
    check_count("max_len", max_len)
    x = x if max_len is None else _cut(x, max_len, side)
    lengths = x.lengths
    longest = max_len or int(lengths.max(initial=0))
    outer_axes = (len(x), longest) if layout == "ntc" else (longest, len(x))
    shape = outer_axes + x.values.shape[1:]
    if not on_device(x.values):
        refuse_beyond_memory(shape, x.values.dtype)
    dense = empty_on_device_of(x.values, shape, x.values.dtype)
    dense[...] = fill
    view = _batch_major(dense, layout)
    view[_unpadded_mask(view, lengths, side)] = x.values
    return dense, lengths


def unpad(
    values: Any,
    lengths: Any,
    layout: str = "ntc",
    *,
    side: str = "right",
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """The inverse of `pad`: keeps `lengths[i]` steps of sequence i in the padded `values`. `layout`
    ("ntc" or "tnc") and `side` ("right" or "left") say how they were padded."""
    values = as_array(values)
    if values.ndim < 2:
        raise DataError(f"padded values need two axes or more, not the shape {values.shape}")
    view = _batch_major(values, layout)
    described = f"{layout} values of shape {values.shape}"
    lengths = checked_lengths(lengths, len(view), view.shape[1], "lengths", described)
    with device_of(values):
        ragged = Ragged(view[_unpadded_mask(view, lengths, side)], offsets_of(lengths))
    _check_placement(ragged, device, kernel, threads)
    return ragged
