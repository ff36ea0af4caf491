"""Runs graphs of elementwise operations on flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqtool.arrays import Array, on_device
from seqtool.kernels import pool
from seqtool.kernels.graph import Node
from seqtool.ops.dispatch import as_float, dtype_name, split_values


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the widest of the types. An integer counts as float64, and a boolean is ignored."""
    floats = [dtype if dtype.kind == "f" else np.float64 for dtype in dtypes if dtype.kind != "b"]
    return np.result_type(*floats or [np.float64])


def restore_float16(values: Array, dtype: np.dtype[Any]) -> Array:
    """Converts a result back to float16 if `dtype`, the type before computing, is float16."""
    if dtype.type is not np.float16:
        return values
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def run_graph(graph: Node, target: pool.Target, *inputs: Array) -> Array:
    """Runs the graph on flat arrays of one length and one type, float32 or float64."""
    out = np.empty_like(inputs[0])
    run = pool.load("graph", dtype_name(out.dtype), target, graph=graph)
    split_values(target, run, out, *inputs)
    return out


def run_mixed(graph: Node, target: pool.Target, inputs: Sequence[Array]) -> Array:
    """Runs the graph on flat arrays of any types. If one is on a GPU, the others move there."""
    dtype = float_type(*(values.dtype for values in inputs))
    if (leader := next(filter(on_device, inputs), None)) is not None:
        inputs = [np.asarray(values, like=leader) for values in inputs]
    widened = [as_float(values.astype(dtype, copy=False)) for values in inputs]
    return restore_float16(run_graph(graph, target, *widened), dtype)
