"""Elementwise expressions over ragged arrays."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from seqtool.arrays import Array, as_array, on_device, to_host
from seqtool.errors import DataError, UsageError, plural, refuse_rows
from seqtool.kernels import pool
from seqtool.kernels.graph import Node
from seqtool.ops.dispatch import as_float, beside_operands, dtype_name, split_values, target_for
from seqtool.ops.expression import parse
from seqtool.ragged import Ragged


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The widest of the types, in which an integer counts as float64."""
    return np.result_type(*(dtype if dtype.kind == "f" else np.float64 for dtype in dtypes))


def narrowed(values: Array, dtype: np.dtype[Any]) -> Array:
    """Back in float16, if that was widened to be computed."""
    if dtype.type is not np.float16:
        return values
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def run_graph(graph: Node, target: pool.Target, *inputs: Array) -> Array:
    """On flat arrays of one length and one type, float32 or float64."""
    out = np.empty_like(inputs[0])
    run = pool.load("graph", dtype_name(out.dtype), target, graph=graph)
    split_values(target, run, out, *inputs)
    return out


def run_mixed(graph: Node, target: pool.Target, inputs: Sequence[Array]) -> Array:
    """On flat arrays of one length and any types."""
    dtype = float_type(*(values.dtype for values in inputs))
    widened = [as_float(values.astype(dtype, copy=False)) for values in inputs]
    return narrowed(run_graph(graph, target, *widened), dtype)


def explain(graph: Node, target: pool.Target, dtype: np.dtype[Any]) -> str:
    name = dtype_name(np.promote_types(dtype, np.float32))
    provider = pool.choose("graph", name, target, graph=graph)
    return f"{', '.join(provider.explain(graph))} ({provider.name}, {name})"


def _beside(name: str, operand: Any, model: Ragged) -> Array:
    """The operand's value for each of the model's, on the model's device."""
    if isinstance(operand, Ragged):
        if len(operand) != len(model) or operand.values.shape[1:] != model.values.shape[1:]:
            raise DataError(f"{name} is {operand}, which does not match {model}")
        own, expected = operand.lengths, model.lengths
        refuse_rows(
            np.flatnonzero(own != expected),
            lambda row: (
                f"it has {plural(own[row], 'step')}, where another operand has {expected[row]}"
            ),
            name,
        )
        values = operand.values.ravel()
    else:
        numbers = to_host(as_array(operand))
        if numbers.shape != (len(model),) or numbers.dtype.kind not in "iuf":
            raise DataError(
                f"{name} must be a Ragged, or one number for each of {len(model)} sequences"
            )
        step_width = math.prod(model.values.shape[1:])
        values = np.repeat(numbers, model.lengths * step_width)
    return np.asarray(values, like=model.values) if on_device(model.values) else to_host(values)


_parsed = lru_cache(256)(parse)


@beside_operands
def evaluate(
    expression: str,
    operands: Mapping[str, Any],
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Ragged:
    """The value of an expression such as `relu(a + b) * 0.5`, or of the last of several statements.

    An operand is a Ragged, or an array with one number a sequence. The result has the widest of
    their float types, in which an integer counts as float64.
    """
    known = dict(operands)
    for statement in _parsed(expression):
        if missing := [name for name in statement.inputs if name not in known]:
            raise UsageError(f"there is no operand {missing[0]!r}")
        ragged = [known[name] for name in statement.inputs if isinstance(known[name], Ragged)]
        if not ragged:
            raise UsageError("an expression needs at least one Ragged operand")
        model: Ragged = max(ragged, key=lambda operand: on_device(operand.values))
        inputs = [
            model.values.ravel() if known[name] is model else _beside(name, known[name], model)
            for name in statement.inputs
        ]
        values = run_mixed(statement.graph, target_for(device, kernel, threads, *ragged), inputs)
        result = Ragged.unchecked(values.reshape(model.values.shape), model.offsets)
        known[statement.target or ""] = result
    return result
