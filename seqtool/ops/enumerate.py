"""Sliding windows."""

import numpy as np

from seqtool.arrays import empty_beside, offsets_of
from seqtool.errors import DataError, UsageError, byte_size, refuse_rows
from seqtool.kernels import pool
from seqtool.ops.dispatch import (
    beside_operands,
    dtype_name,
    split_sequences,
    target_for,
    whole_number,
)
from seqtool.ops.limits import MAX_ROW_VALUES, MAX_WINDOW, too_many_values
from seqtool.ragged import Ragged


@beside_operands
def enumerate_windows(
    tokens: Ragged,
    win: int,
    pad: int | None = 0,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """The window of `win` steps that starts at each step, as values of shape [windows, win].

    Past its sequence's end a window is filled with `pad`. With `pad=None` only full windows are
    made. Any integer type is kept.
    """
    target = target_for(device, kernel, threads, tokens)
    values, offsets = tokens.values, tokens.offsets
    if values.dtype.kind == "f" or values.shape[1:] not in ((), (1,)):
        raise DataError(f"windows need one integer a step, not {values.dtype} {values.shape}")
    win = whole_number(win, "win")
    if win < 1:
        raise UsageError(f"a window needs at least 1 step, not {win}")
    if win > MAX_WINDOW:
        raise UsageError(
            f"a window of {win:,} steps would need {byte_size(win * values.itemsize)} for every "
            f"step of the input",
            f"the limit is {MAX_WINDOW:,} steps",
        )
    if pad is None:
        out_offsets = offsets_of(np.maximum(tokens.lengths - (win - 1), 0))
    else:
        out_offsets = offsets
        held = np.iinfo(values.dtype)
        if not held.min <= whole_number(pad, "pad") <= held.max:
            raise UsageError(f"pad {pad} does not fit {values.dtype} ({held.min} to {held.max})")
    windows = int(out_offsets[-1])
    if windows * win > MAX_ROW_VALUES:
        sizes = np.diff(out_offsets) * win
        refuse_rows(
            np.flatnonzero(sizes > MAX_ROW_VALUES),
            lambda row: too_many_values(int(sizes[row]), values.itemsize),
        )

    bits = values.ravel().view(f"u{values.itemsize}")
    pad_bits = int(pad or 0) % 2 ** (8 * values.itemsize)
    out = empty_beside(bits, (windows, win), bits.dtype)
    run = pool.load("enumerate", dtype_name(bits.dtype), target)
    split_sequences(
        target,
        len(tokens),
        lambda: out_offsets * win,
        lambda a, b: run(out, bits, offsets[a : b + 1], out_offsets[a : b + 1], pad_bits),
    )
    return Ragged.unchecked(out.view(values.dtype), out_offsets)
