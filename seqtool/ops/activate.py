"""Activation functions."""

import numpy as np

from seqtool.errors import UsageError
from seqtool.kernels import pool
from seqtool.ops.dispatch import as_float, dtype_name, split_sequences, split_values, target_for
from seqtool.ragged import Offsets, Ragged

ELEMENTWISE = {name: f"v{name}" for name in ("relu", "sigmoid", "tanh", "exp", "identity")}
NORMALISING = {"softmax": "softmax", "log-softmax": "log_softmax"}


def _innermost(x: Ragged) -> Offsets:
    if x.values.ndim == 1:
        return x.offsets
    return np.arange(0, x.values.size + 1, max(1, x.values.shape[-1]), dtype=np.int64)


def activate(
    x: Ragged,
    function: str,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Applies relu, sigmoid, tanh, exp, identity, softmax or log-softmax.

    The last two normalise the innermost axis: each step's values or, where a step is one number,
    each sequence. Float types are kept; integers give float64.
    """
    target = target_for(device, kernel, threads, x)
    values = as_float(x.values).ravel()
    out = np.empty_like(values)
    if function in ELEMENTWISE:
        run = pool.load(ELEMENTWISE[function], dtype_name(values.dtype), target)
        split_values(target, run, out, values)
    elif function in NORMALISING:
        run = pool.load(NORMALISING[function], dtype_name(values.dtype), target)
        ends = _innermost(x)
        split_sequences(
            target, len(ends) - 1, lambda: ends, lambda a, b: run(out, values, ends[a : b + 1])
        )
    else:
        names = ", ".join([*ELEMENTWISE, *NORMALISING])
        raise UsageError(f"unknown function {function!r}; choose from {names}")
    if x.values.dtype.char == "e":  # float16
        with np.errstate(over="ignore"):
            out = out.astype(np.float16)
    return Ragged.unchecked(out.reshape(x.values.shape), x.offsets)
