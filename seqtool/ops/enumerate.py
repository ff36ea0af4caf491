"""Sliding windows, and their hashes."""

import numpy as np

from seqtool.arrays import Array, Offsets, empty_on_device_of, offsets_of
from seqtool.errors import DataError, UsageError, byte_size, check_choice, refuse_rows
from seqtool.kernels import pool
from seqtool.kernels.contract import Windows
from seqtool.ops.dispatch import (
    dtype_name,
    on_operands_gpu,
    split_sequences,
    target_for,
    whole_number,
)
from seqtool.ops.limits import MAX_ROW_VALUES, MAX_WINDOW, too_many_values
from seqtool.ragged import Ragged

PAD_SIDES = ("right", "left")
# No sequence is this long, so a longer stride gives the same windows, but could overflow.
_LONGEST_STRIDE = 1 << 40


def token_values(tokens: Ragged) -> Array:
    values = tokens.values
    if values.dtype.kind == "f" or values.shape[1:] not in ((), (1,)):
        raise DataError(f"windows need one integer per step, not {values.dtype} {values.shape}")
    return values.ravel()


def place_windows(
    offsets: Offsets, win: int, stride: int = 1, pad_side: str = "right", padded: bool = False
) -> Windows:
    win, stride = whole_number(win, "win"), whole_number(stride, "stride")
    check_choice("pad_side", pad_side, PAD_SIDES)
    if win < 1:
        raise UsageError(f"a window needs at least 1 step, not {win}")
    if win > MAX_WINDOW:
        raise UsageError(
            f"a window of {win:,} steps is too long", f"the limit is {MAX_WINDOW:,} steps"
        )
    if stride < 1:
        raise UsageError(f"a stride needs at least 1 step, not {stride}")
    stride = min(stride, _LONGEST_STRIDE)
    first = 1 - win if pad_side == "left" else 0
    if padded and stride == 1:
        return Windows(offsets, offsets, win, stride, first)
    room = offsets[1:] - offsets[:-1]  # The steps at which a window may start, or end.
    if not padded:
        first %= stride
        room = np.maximum(room - (first + win - 1), 0)
    counts = room if stride == 1 else (room + (stride - 1)) // stride
    return Windows(offsets, offsets_of(counts), win, stride, first)


@on_operands_gpu
def enumerate_windows(
    tokens: Ragged,
    win: int,
    pad: int | None = 0,
    *,
    stride: int = 1,
    pad_side: str = "right",
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Returns the sliding windows of `win` steps over `tokens`, as [windows, win] values.

    A window starts at every `stride`th step or, with `pad_side="left"`, ends there. Outside its
    sequence it is filled with `pad`; with `pad=None` only full windows are made. Any integer type
    is kept. `device` ("cpu" or "cuda:N"), `kernel` (a provider's name) and `threads` choose how it
    runs.

    >>> enumerate_windows(Ragged([1, 2, 3], [0, 3]), 2, pad_side="left").to_list()
    [[[0, 1], [1, 2], [2, 3]]]
    """
    target = target_for(device, kernel, threads, tokens)
    values = token_values(tokens)
    if whole_number(win, "win") > MAX_WINDOW:
        raise UsageError(
            f"a window of {win:,} steps would need {byte_size(win * values.itemsize)} for every "
            f"step of the input",
            f"the limit is {MAX_WINDOW:,} steps",
        )
    windows = place_windows(tokens.offsets, win, stride, pad_side, padded=pad is not None)
    if pad is not None:
        limits = np.iinfo(values.dtype)
        if not limits.min <= whole_number(pad, "pad") <= limits.max:
            raise UsageError(
                f"pad {pad} does not fit {values.dtype} ({limits.min} to {limits.max})"
            )
    count, win = int(windows.out_offsets[-1]), windows.win
    if count * win > MAX_ROW_VALUES:
        sizes = np.diff(windows.out_offsets) * win
        refuse_rows(
            np.flatnonzero(sizes > MAX_ROW_VALUES),
            lambda row: too_many_values(int(sizes[row]), values.itemsize),
        )

    bits = values.view(f"u{values.itemsize}")
    pad_bits = int(pad or 0) % 2 ** (8 * values.itemsize)
    out = empty_on_device_of(bits, (count, win), bits.dtype)
    run = pool.load("enumerate", dtype_name(bits.dtype), target)
    split_sequences(
        target,
        len(tokens),
        lambda: windows.out_offsets * win,
        lambda a, b: run(out, bits, windows.part(a, b), pad_bits),
    )
    return Ragged.unchecked(out.view(values.dtype), windows.out_offsets)


def hashes_of(values: Array, windows: Windows, target: pool.Target, buckets: int = 0) -> Array:
    bits, is_signed = values.view(f"u{values.itemsize}"), values.dtype.kind == "i"
    out = empty_on_device_of(bits, (int(windows.out_offsets[-1]),), np.uint64)
    run = pool.load("hash_windows", dtype_name(bits.dtype), target)
    split_sequences(
        target,
        len(windows.offsets) - 1,
        lambda: windows.offsets - windows.offsets[0],
        lambda a, b: run(out, bits, windows.part(a, b), is_signed, buckets),
    )
    return out


@on_operands_gpu
def hash_windows(
    tokens: Ragged,
    win: int,
    buckets: int | None = None,
    *,
    stride: int = 1,
    pad_side: str = "right",
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Returns a uint64 hash of each window that `enumerate_windows` gives with `pad=None`.

    With `buckets`, the hash is taken modulo that number. It is the same for any integer type, on
    any device and in every release. The other arguments are those of `enumerate_windows`.

    >>> hash_windows(Ragged([7, 8, 7, 8], [0, 4]), 2, buckets=1000).to_list()
    [[733, 366, 733]]
    """
    target = target_for(device, kernel, threads, tokens)
    values = token_values(tokens)
    windows = place_windows(tokens.offsets, win, stride, pad_side)
    if buckets is not None and not 1 <= whole_number(buckets, "buckets") < 2**64:
        raise UsageError(f"buckets must be from 1 to 2**64 - 1, not {buckets}")
    hashes = hashes_of(values, windows, target, int(buckets or 0))
    return Ragged.unchecked(hashes, windows.out_offsets)
