"""Scaled integers: q = saturate(round(x * scale)), and back."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqtool.arrays import Array, Offsets, as_array, empty_on_device_of, to_host
from seqtool.errors import DataError, Fault, UsageError, check_choice, refuse_rows
from seqtool.kernels import pool
from seqtool.ops.dispatch import as_float, dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ops.elementwise import restore_float16
from seqtool.ragged import Ragged

TYPES = {"s8": "int8", "u8": "uint8", "s32": "int32"}


class ScaleAxes(NamedTuple):
    per_sequence: bool
    per_channel: bool


# iDeep's scale masks 1, 2, 3 and 0.
SCALE_AXES = {
    "sequence": ScaleAxes(per_sequence=True, per_channel=False),
    "channel": ScaleAxes(per_sequence=False, per_channel=True),
    "sequence-channel": ScaleAxes(per_sequence=True, per_channel=True),
    "tensor": ScaleAxes(per_sequence=False, per_channel=False),
}
ROUNDINGS = ("nearest", "down")


def _matrix(x: Ragged, values: Array, per: str) -> tuple[Array, Offsets]:
    """Returns the values as [steps, channels], and their offsets. Channels are the last axis."""
    check_choice("per", per, SCALE_AXES)
    shape = values.shape[1:]
    channels = shape[-1] if shape and SCALE_AXES[per].per_channel else 1
    lines = math.prod(shape) // channels if channels else 0
    return values.reshape(len(values) * lines, channels), x.offsets * lines


def _split(target: pool.Target, matrix: Array, offsets: Offsets, run: Callable[..., None]) -> None:
    split_sequences(target, len(offsets) - 1, lambda: offsets * matrix.shape[1], run)


def _scale_shape(per: str, sequences: int, channels: int) -> tuple[int, ...]:
    return tuple(compress((sequences, channels), SCALE_AXES[per]))


def _scale_matrix(scale: ArrayLike, per: str, sequences: int, channels: int) -> Array:
    scales = to_host(as_array(scale)).astype(np.float64)
    shape = _scale_shape(per, sequences, channels)
    if scales.shape not in (shape, ()):
        raise UsageError(f"scales per {per} must be of shape {shape}, not {scales.shape}")
    if not ((scales > 0) & np.isfinite(scales)).all():
        raise UsageError("a scale must be a positive, finite number")
    scales = scales[:, None] if per == "sequence" and scales.ndim else scales
    return np.ascontiguousarray(np.broadcast_to(scales, (sequences, channels)))


def _magnitudes(
    x: Ragged, matrix: Array, offsets: Offsets, signed: bool, target: pool.Target
) -> Array:
    """Returns the largest magnitude per sequence and channel. Refuses what cannot be quantized."""
    low, high = np.empty((2, len(x), matrix.shape[1]))
    # A provider chosen with `kernel=` is for the main kernel, and may not have this one.
    run = pool.load("extremes", dtype_name(matrix.dtype), target._replace(provider=None))
    _split(
        target, matrix, offsets, lambda a, b: run(low[a:b], high[a:b], matrix, offsets[a : b + 1])
    )
    finite = np.isfinite(high.max(1, initial=0))

    def cause(row: int) -> Fault | str:
        if finite[row]:
            reason = f"it holds {low[row].min():.4g}, and u8 has no negative values"
            return Fault(reason, "use `type='s8'`")
        held = "NaN" if np.isnan(to_host(x[row])).any() else "an infinity"
        return f"it holds {held}, which no integer can stand for"

    fits = finite if signed else finite & (low >= 0).all(1)
    refuse_rows(np.flatnonzero(~fits), cause)
    return np.asarray(np.maximum(high, -low))


def _max_per_scale(magnitudes: Array, per: str) -> Array:
    axes = tuple(axis for axis, has_axis in enumerate(SCALE_AXES[per]) if not has_axis)
    return np.asarray(magnitudes.max(axes, initial=0))


@on_operands_gpu
def largest_magnitudes(
    x: Ragged, type: str, per: str, *, device: str | None, kernel: str | None, threads: int | None
) -> Array:
    """Returns the input for `scales_for`. To scale several batches alike, take their maximum."""
    matrix, offsets = _matrix(x, as_float(x.values), per)
    target = target_for(device, kernel, threads, x)
    return _max_per_scale(_magnitudes(x, matrix, offsets, type != "u8", target), per)


def scales_for(magnitudes: Array, type: str) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        scales = np.minimum(np.iinfo(TYPES[type]).max / magnitudes, np.finfo(float).max)
    return np.where(magnitudes == 0, 1.0, scales)


@on_operands_gpu
def quantize(
    x: Ragged,
    type: str = "s8",
    per: str = "sequence",
    round: str = "nearest",
    scale: ArrayLike | None = None,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> tuple[Ragged, Array]:
    """Scales and rounds `x` to integers. Returns them, and the scales as a float64 NumPy array.

    `type` is "s8", "u8" or "s32". `per` sets the shape of the scales: [N] for "sequence", [C] for
    "channel", [N, C] for "sequence-channel", and one number for "tensor". Unless `scale` gives
    them, they map the largest magnitude to the type's maximum. `round` is "nearest", with ties to
    even, or "down". `device` ("cpu" or "cuda:N"), `kernel` (a provider's name) and `threads` choose
    how it runs.
    """
    check_choice("type", type, TYPES)
    check_choice("round", round, ROUNDINGS)
    target = target_for(device, kernel, threads, x)
    matrix, offsets = _matrix(x, as_float(x.values), per)
    down = round == "down"
    run = pool.load(
        "quantize", dtype_name(matrix.dtype), target, integers=TYPES[type], round_down=down
    )
    magnitudes = _magnitudes(x, matrix, offsets, type != "u8" or scale is not None, target)
    if scale is None:
        scale = scales_for(_max_per_scale(magnitudes, per), type)
    scales = _scale_matrix(scale, per, *magnitudes.shape)
    q = empty_on_device_of(matrix, matrix.shape, TYPES[type])
    _split(
        target, matrix, offsets, lambda a, b: run(q, matrix, offsets[a : b + 1], scales[a:b], down)
    )
    scale = to_host(as_array(scale))
    given = np.broadcast_to(scale, _scale_shape(per, *scales.shape)).astype(np.float64)
    return Ragged.unchecked(q.reshape(x.values.shape), x.offsets), given


@on_operands_gpu
def dequantize(
    q: Ragged,
    scale: ArrayLike,
    per: str = "sequence",
    dtype: DTypeLike = np.float32,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Returns `q / scale`, computed in float64 and rounded to the float type `dtype`. `q` and
    `scale` are the results of `quantize`, and the other arguments are as they are there."""
    target, dtype = target_for(device, kernel, threads, q), np.dtype(dtype)
    integers = dtype_name(q.values.dtype)
    if integers not in TYPES.values():
        raise DataError(f"scaled integers are {', '.join(TYPES.values())}, not {integers}")
    check_choice("dtype", dtype.name, ("float16", "float32", "float64"))
    matrix, offsets = _matrix(q, q.values, per)
    scales = _scale_matrix(scale, per, len(q), matrix.shape[1])
    x = empty_on_device_of(matrix, matrix.shape, np.promote_types(dtype, np.float32))
    run = pool.load("dequantize", dtype_name(x.dtype), target, integers=integers)
    _split(target, matrix, offsets, lambda a, b: run(x, matrix, offsets[a : b + 1], scales[a:b]))
    return Ragged.unchecked(restore_float16(x, dtype).reshape(q.values.shape), q.offsets)
