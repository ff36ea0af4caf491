"""Ragged arrays to padded ones, and back. Values only move, so no kernel is involved."""

import math
from typing import Any

import numpy as np

from seqtool.errors import DataError, UsageError, refuse_rows
from seqtool.ops.dispatch import beside_operands, target_for
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Array, Offsets, Ragged, empty_beside, offsets_of, on_device, to_host

# Batch-major and time-major: N sequences, T steps, C channels.
LAYOUTS = ("ntc", "tnc")


def _batch_major(dense: Array, layout: str) -> Array:
    if layout not in LAYOUTS:
        raise UsageError(f"layout must be ntc or tnc, not {layout!r}")
    return dense if layout == "ntc" else dense.swapaxes(0, 1)


def _true_steps(batch_major: Array, lengths: Offsets) -> Array:
    return np.asarray(np.arange(batch_major.shape[1]) < lengths[:, None], like=batch_major)


def _check_placement(
    x: Ragged, device: str | None, kernel: str | None, threads: int | None
) -> None:
    if kernel is not None:
        raise UsageError("padding runs no kernel, so none can be chosen")
    if device not in (None, "cpu") and not on_device(x.values):
        raise UsageError("padding happens where the values are; give CuPy values for a GPU")
    target_for(device, None, threads, x)


def check_fill(fill: float, dtype: np.dtype[Any]) -> None:
    if dtype.kind == "f":
        fits = not math.isfinite(fill) or abs(fill) <= float(np.finfo(dtype).max)
    else:
        fits = np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max and fill == int(fill)
    if not fits:
        raise UsageError(f"the padding value {fill} does not fit {dtype}")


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
    sizes = len(x), int(lengths.max(initial=0))
    shape = (*(sizes if layout == "ntc" else sizes[::-1]), *x.values.shape[1:])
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
    values, lengths = values if on_device(values) else np.asarray(values), to_host(lengths)
    if values.ndim < 2:
        raise DataError(f"padded values need two axes or more, not the shape {values.shape}")
    view = _batch_major(values, layout)
    if lengths.shape != view.shape[:1] or (lengths.size and lengths.dtype.kind not in "iu"):
        raise DataError(
            f"{layout} values of shape {values.shape} need {len(view)} integer lengths, "
            f"not {lengths.dtype} {lengths.shape}"
        )
    refuse_rows(
        np.flatnonzero((lengths < 0) | (lengths > view.shape[1])),
        lambda row: f"the length {lengths[row]} does not fit {view.shape[1]} steps",
        "lengths",
    )
    ragged = Ragged(view[_true_steps(view, lengths)], offsets_of(lengths))
    _check_placement(ragged, device, kernel, threads)
    return ragged
