"""`evaluate`, which computes an expression over ragged arrays."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from seqtool.arrays import Array, as_array, on_device, to_host
from seqtool.errors import DataError, UsageError
from seqtool.ops.dispatch import on_operands_gpu, target_for
from seqtool.ops.expressions.interpreter import Interpreter
from seqtool.ops.expressions.parser import SOFTMAXES, Expression, Statement, parse
from seqtool.ops.expressions.terms import CHANNEL, STEP, Term
from seqtool.ragged import Ragged

_FOR_FRAMES = (*SOFTMAXES, "entropy", "gather")


@lru_cache(256)
def _parsed(text: str) -> tuple[list[Statement], list[str]]:
    """The statements, and the operands that they need."""
    statements, names, assigned = parse(text), list[str](), set()
    for target, expression in statements:
        names += [name for name in expression.names() if name not in assigned]
        assigned.add(target)
    return statements, names


def _term(name: str, operand: Any, template: Ragged) -> Term:
    if not isinstance(operand, Ragged):
        numbers = to_host(as_array(operand))
        if numbers.shape != (len(template),) or numbers.dtype.kind not in "biuf":
            raise DataError(
                f"{name} must be a Ragged, or one number for each of {len(template)} sequences"
            )
        return Term(name, numbers)
    values = operand.values
    if len(operand) != len(template):
        raise DataError(f"{name} is {operand}, which does not match {template}")
    if values.ndim == 1:
        return Term(name, values, None, (operand.offsets,), (STEP,))
    width = math.prod(values.shape[1:])
    levels = operand.offsets, np.arange(len(values) + 1) * width
    return Term(name, values.ravel(), None, levels, (STEP, CHANNEL), width)


def _result(term: Term, template: Ragged) -> Ragged | Array:
    if term.valid is not None:
        empty = np.flatnonzero(~term.valid)
        term.refuse(len(term.levels), empty, lambda _: "an empty sequence has no such value")
    values = term.values
    if STEP in term.axes and term.kind == "b":
        values = values.view(np.uint8)
    if on_device(template.values):
        values = np.asarray(values, like=template.values)
    step_shape = template.values.shape[1:] if CHANNEL in term.axes else ()
    if step_shape and term.width is None:  # Its channels were sliced.
        step_shape = (len(values) // max(1, len(term.levels[-1]) - 1),)
    if STEP not in term.axes:
        result: Array = values.reshape((len(template), *step_shape))
        return result
    offsets = term.levels[0]
    return Ragged.unchecked(values.reshape((int(offsets[-1]), *step_shape)), offsets)


@on_operands_gpu
def evaluate(
    expression: str,
    operands: Mapping[str, Any],
    *,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
) -> Any:
    """Computes an `expression` such as `relu(a + b) * 0.5`, or the last of several statements.

    `operands` maps each name to a Ragged, or to an array with one number per sequence. The result
    is also one of these; in a Ragged, true and false are 1 and 0. Where a table would get a null,
    as for the mean of an empty sequence, BadRowsError is raised. `device` ("cpu" or "cuda:N"),
    `kernel` (a provider's name) and `threads` choose how it runs.

    >>> x = Ragged.from_sequences([[1, 2, 6], [4]])
    >>> evaluate("x - min(x)", {"x": x}).to_list(), evaluate("mean(x)", {"x": x}).tolist()
    ([[0, 1, 5], [0]], [3.0, 4.0])
    """
    statements, names = _parsed(expression)
    terms: dict[str, Term] = {}
    ragged = {name: operands[name] for name in names if isinstance(operands.get(name), Ragged)}
    if missing := [name for name in names if name not in operands]:
        raise UsageError(f"there is no operand {missing[0]!r}")
    if not ragged:
        raise UsageError("an expression needs at least one Ragged operand")
    template = max(ragged.values(), key=lambda x: (x.values.ndim, on_device(x.values)))
    for name, operand in ragged.items():
        if operand.values.shape[1:] not in ((), template.values.shape[1:]):
            raise DataError(f"{name} is {operand}, which does not match {template}")

    def read(part: Expression) -> Term | None:
        if part.op == "is_null":
            raise UsageError("only a table's columns can be None")
        is_per_frame = part.value == -1 and part.op != "slice"
        if part.path:
            raise UsageError("only a table's columns can have fields")
        if template.values.ndim > 2 and (part.op in _FOR_FRAMES or is_per_frame):
            raise UsageError(f"{part.op} takes steps of one axis, not {template}")
        if part.op != "column":
            return None
        return terms.get(part.value) or _term(part.value, operands[part.value], template)

    target = target_for(device, kernel, threads, *ragged.values())
    for statement in statements:
        terms[statement.target or ""] = last = Interpreter(read, target).term(statement.expression)
    if statement.expression.op == "column":
        last = last._replace(values=last.values.copy())
    return _result(last, template)
