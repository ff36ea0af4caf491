"""Activation functions."""

import numpy as np

from seqtool.arrays import Offsets
from seqtool.errors import UsageError
from seqtool.kernels import pool
from seqtool.kernels.graph import ACTIVATIONS, Node
from seqtool.ops.dispatch import as_float, dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ops.elementwise import restore_float16, run_graph
from seqtool.ragged import Ragged

ELEMENTWISE = {name: Node(name, (Node("input"),)) for name in ACTIVATIONS}
NORMALISING = {"softmax": "softmax", "log-softmax": "log_softmax"}


def _softmax_offsets(x: Ragged, target: pool.Target) -> Offsets | range:
    if x.values.shape[1:] in ((), (1,)):
        return x.offsets
    steps = 0, x.values.size + 1, max(1, x.values.shape[-1])
    # Writing out an offset for each step would take a hundred times as long as a GPU's work.
    return range(*steps) if target.device == "cuda" else np.arange(*steps, dtype=np.int64)


@on_operands_gpu
def activate(
    x: Ragged,
    function: str,
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Applies `function` to `x`: relu, sigmoid, tanh, exp, identity, softmax or log-softmax.

    The last two normalise the innermost axis: each step's values or, where a step is one number
    (values of shape [N] or [N, 1]), each sequence. Float types are kept; integers give float64.
    `device` ("cpu" or "cuda:N"), `kernel` (a provider's name) and `threads` choose how it runs.
    """
    target = target_for(device, kernel, threads, x)
    values = as_float(x.values).ravel()
    if function in ELEMENTWISE:
        out = run_graph(ELEMENTWISE[function], target, values)
    elif function in NORMALISING:
        run = pool.load(NORMALISING[function], dtype_name(values.dtype), target)
        out = np.empty_like(values)
        ends = _softmax_offsets(x, target)
        split_sequences(
            target,
            len(ends) - 1,
            lambda: np.asarray(ends),
            lambda a, b: run(out, values, ends[a : b + 1]),
        )
    else:
        names = ", ".join([*ELEMENTWISE, *NORMALISING])
        raise UsageError(f"unknown function {function!r}", f"choose from {names}")
    return Ragged.unchecked(restore_float16(out, x.values.dtype).reshape(x.values.shape), x.offsets)
