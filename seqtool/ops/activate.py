"""Activation functions."""

import math
from functools import lru_cache
from numbers import Real

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.errors import UsageError
from seqtool.kernels import pool
from seqtool.kernels.graph import ACTIVATIONS, DEFAULT_ALPHAS, Constant, Node
from seqtool.ops.dispatch import as_float, dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ops.elementwise import restore_float16, run_graph
from seqtool.ragged import Ragged

ELEMENTWISE = [name.replace("_", "-") for name in (*ACTIVATIONS, *DEFAULT_ALPHAS, "clip")]
NORMALISING = {"softmax": "softmax", "log-softmax": "log_softmax"}


def _constant(name: str, number: object) -> Node:
    if not isinstance(number, Real) or math.isnan(number):
        raise UsageError(f"{name} must be a number, not {number!r}")
    return Node("constant", (), Constant(number))


def activation_graph(
    function: str, alpha: float | None, low: float | None, high: float | None
) -> Node | None:
    """Checks a function's options, and returns its graph. Softmax has none."""
    # As keys of a cache, 0.0 and -0.0 are equal, but their spellings are not.
    return _graph(function, alpha, low, high, f"{alpha} {low} {high}")


@lru_cache(64)
def _graph(
    function: str, alpha: float | None, low: float | None, high: float | None, _spelling: str
) -> Node | None:
    if function not in (names := [*ELEMENTWISE, *NORMALISING]):
        raise UsageError(f"unknown function {function!r}", f"choose from {', '.join(names)}")
    op, graph = function.replace("-", "_"), Node("input")
    if alpha is not None and op not in DEFAULT_ALPHAS:
        raise UsageError(f"{function} has no alpha", "`alpha=` is for leaky-relu and elu")
    if (op == "clip") == (low is None and high is None):
        raise UsageError("bounds are for clip, which needs one", "see `min=` and `max=`")
    if op in DEFAULT_ALPHAS:
        return Node(op, (graph, _constant("alpha", DEFAULT_ALPHAS[op] if alpha is None else alpha)))
    if op != "clip":
        return None if function in NORMALISING else Node(op, (graph,))
    graph = graph if low is None else Node("maximum", (graph, _constant("min", low)))
    graph = graph if high is None else Node("minimum", (graph, _constant("max", high)))
    if low is not None and high is not None and low > high:
        raise UsageError(f"the lower bound {low} is above the upper bound {high}")
    return graph


def _softmax_offsets(x: Ragged, target: pool.Target) -> Offsets | range:
    if x.values.shape[1:] in ((), (1,)):
        return x.offsets
    steps = 0, x.values.size + 1, max(1, x.values.shape[-1])
    # Writing out an offset for each step would take a hundred times as long as a GPU's work.
    return range(*steps) if target.device == "cuda" else np.arange(*steps, dtype=np.int64)


def normalised(op: str, values: Array, ends: Offsets | range, target: pool.Target) -> Array:
    """The "softmax" or "log_softmax" of each segment of flat float32 or float64 values."""
    run, out = pool.load(op, dtype_name(values.dtype), target), np.empty_like(values)
    split_sequences(
        target,
        len(ends) - 1,
        lambda: np.asarray(ends),
        lambda a, b: run(out, values, ends[a : b + 1]),
    )
    return out


@on_operands_gpu
def activate(
    x: Ragged,
    function: str,
    *,
    alpha: float | None = None,
    min: float | None = None,
    max: float | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """Applies `function` to `x`: one of the functions that `Activate` lists.

    `alpha` is for leaky-relu and elu, and `min` and `max` are for clip.
    Softmax and log-softmax normalise the innermost axis: each step's values or, where a step is one
    number (values of shape [N] or [N, 1]), each sequence. Float types are kept; integers give
    float64.
    `device` ("cpu" or "cuda:N"), `kernel` (a provider's name) and `threads` choose how it runs.
    """
    target = target_for(device, kernel, threads, x)
    given = x.values
    values = as_float(given if given.ndim == 1 else given.ravel())
    if graph := activation_graph(function, alpha, min, max):
        out = run_graph(graph, target, values)
    else:
        out = normalised(NORMALISING[function], values, _softmax_offsets(x, target), target)
    out = restore_float16(out, given.dtype)
    return Ragged.unchecked(out if given.ndim == 1 else out.reshape(given.shape), x.offsets)
