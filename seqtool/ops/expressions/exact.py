"""What is done without rounding, on the host: integer arithmetic, comparisons and logic."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, to_host
from seqtool.arrow import buffers
from seqtool.errors import DataError, Fault, UsageError
from seqtool.ops.expressions import ordering
from seqtool.ops.expressions.parser import EXACT
from seqtool.ops.expressions.terms import Term, aligned, all_valid

Operand = Term | int | float | str


def _lined_up(operands: Sequence[Operand]) -> tuple[Term, list[Any]]:
    """The result's shape with its nulls, and the operands' values in that shape."""
    model, terms = aligned([each for each in operands if isinstance(each, Term)])
    own = iter(term.values if term.kind == "O" else to_host(term.values) for term in terms)
    values = [next(own) if isinstance(each, Term) else each for each in operands]
    return model._replace(valid=all_valid(term.valid for term in terms)), values


def _integer_type(values: Sequence[Array | int]) -> np.dtype[Any]:
    for number in values:
        if isinstance(number, int) and not -(2**63) <= number < 2**64:
            raise UsageError(f"{number} does not fit 64 bits", f"to round, write {number:.1e}")
    is_unsigned = any(x >= 2**63 if isinstance(x, int) else x.dtype == np.uint64 for x in values)
    return np.dtype(np.uint64 if is_unsigned else np.int64)


def _may_overflow(op: str, values: Sequence[Array | int], dtype: np.dtype[Any]) -> bool:
    """Each operation has its extremes where its operands have theirs, or at 0."""
    ends = [[x] if isinstance(x, int) else [int(x.min()), int(x.max())] for x in values]
    held = np.iinfo(dtype)
    return not all(held.min <= EXACT[op](*corner) <= held.max for corner in product(*ends))


def integer_operation(op: str, operands: Sequence[Operand]) -> Term:
    """In int64, or in uint64 if an operand is. A result that does not fit is a bad row."""
    model, values = _lined_up(operands)
    dtype = _integer_type(values)
    wrapped = [np.array(x % 2**64, np.uint64) if isinstance(x, int) else x for x in values]
    result = EXACT[op](*(x.astype(dtype, copy=False) for x in wrapped))
    if len(result) and _may_overflow(op, values, dtype):
        # A result that wrapped is a multiple of 2**64 from the truth, far beyond any rounding.
        rounded = EXACT[op](*(np.asarray(x, np.float64) for x in values))
        is_wrong = abs(rounded - result) > 2.0**63

        def fault(at: int) -> Fault:
            true = EXACT[op](*(x if isinstance(x, int) else int(x[at]) for x in values))
            remedy = "to compute in float64, multiply the column by 1.0 first"
            return Fault(f"the result {true} does not fit {dtype}", remedy)

        is_wrong &= True if model.valid is None else model.valid
        model.refuse(len(model.levels), np.flatnonzero(is_wrong), fault)
    return model.with_values(result, model.valid)


def _beside(number: Any, other: Any) -> Any:
    """A number is rounded to the floats that it meets, unless that would make it infinite."""
    if not isinstance(number, int | float) or other.dtype.kind == "b":
        return number if isinstance(number, np.ndarray) else np.float64(number)
    if other.dtype.kind != "f":
        is_whole = float(number).is_integer()
        return int(number) if is_whole else float(number)
    fits = abs(number) <= float(np.finfo(other.dtype).max)
    return other.dtype.type(number) if fits else np.float64(number)


def _in_arrow(value: Any, other: Any) -> Any:
    if isinstance(value, str):
        text = buffers.from_texts([value])
        is_time = isinstance(other, pa.Array) and pa.types.is_temporal(other.type)
        return (text.cast(other.type) if is_time else text)[0]
    if isinstance(value, int | float):
        return buffers.from_numpy(np.array([value]))[0]
    return buffers.from_numpy(value) if isinstance(value, np.ndarray) else value


def _described(operand: Operand) -> str:
    if not isinstance(operand, Term):
        return f"the text {operand!r}" if isinstance(operand, str) else f"the number {operand}"
    return (
        f"{operand.name!r} ({operand.values.type if operand.kind == 'O' else operand.values.dtype})"
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, pa.Array) and buffers.is_string(value.type))


def _arrays(model: Term, values: list[Any]) -> list[pa.Array]:
    """With a constant repeated, and with nulls where the result has them."""
    count, arrays = len(model.values), []
    rows = buffers.from_numpy(np.arange(count), model.valid)
    for value in values:
        side = _in_arrow(value, None)
        whole = pa.repeat(side, count) if isinstance(side, pa.Scalar) else side
        arrays.append(whole if model.valid is None else buffers.take(whole, rows))
    return arrays


def _order(op: str, model: Term, operands: Sequence[Operand], values: list[Any]) -> Array | None:
    """Below, at or above 0 for each pair of ordered categories, or of texts that may stand for
    numbers or dates. None if the values can be compared as they are."""
    is_equality, are_texts = op in ("equal", "not_equal"), all(map(_is_text, values))
    ordered = [
        x for x in operands if isinstance(x, Term) and x.order is not None and not is_equality
    ]
    constants = [index for index, value in enumerate(values) if isinstance(value, str)]
    if not ordered and not (are_texts and (constants or not is_equality)):
        return None

    if ordered:
        left, right = (ordering.ranks(ordered[0], side) for side in _arrays(model, values))
        return np.asarray(buffers.to_numpy(left) - buffers.to_numpy(right))
    # A constant tells what is meant. Equality with "007" is that of ids, so there only dates count.
    pattern = ordering.ISO_DATE if is_equality else f"{ordering.DATE}|{ordering.NUMBER}"
    if constants and not ordering.matches(buffers.from_texts([values[constants[0]]]), pattern)[0]:
        return None
    if all(ordering.are_days(buffers.from_texts([x]) if isinstance(x, str) else x) for x in values):
        return None
    sides = [side.cast(pa.large_string()) for side in _arrays(model, values)]
    return ordering.meant_order(model, sides[0], sides[1], is_equality)


def comparison(op: str, left: Operand, right: Operand) -> Term:
    model, (a, b) = _lined_up([left, right])
    if any(isinstance(each, Term) and each.is_blank for each in (left, right)):
        return model.with_values(np.zeros(len(model.values), bool), model.valid)
    if (order := _order(op, model, (left, right), [a, b])) is not None:
        return model.with_values(getattr(np, op)(order, 0), model.valid)
    if not any(isinstance(each, str | pa.Array) for each in (a, b)):
        a, b = (x if isinstance(x, np.ndarray) else _beside(x, y) for x, y in ((a, b), (b, a)))
        return model.with_values(getattr(np, op)(a, b), model.valid)
    import pyarrow.compute as pc  # Its import is slow.

    try:
        holds = pc.call_function(op, [_in_arrow(a, b), _in_arrow(b, a)])
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError, pa.ArrowInvalid):
        reason = f"{_described(left)} cannot be compared with {_described(right)}"
        is_time = model.kind == "O" and pa.types.is_timestamp(model.values.type)
        remedy = 'write "2024-06-01T12:00", followed by Z if the column has a time zone'
        raise DataError(reason, remedy if is_time else "") from None
    return model.with_values(buffers.to_numpy(holds), model.valid)


def logic(op: str, operands: Sequence[Term]) -> Term:
    """As in SQL: `null and false` is false, `null or true` is true, and otherwise a null stays."""
    for term in operands:
        if term.kind != "b" and not term.is_blank:
            remedy = "compare it with something, as in `x != 0`"
            raise UsageError(f"`{op}` takes true or false, not {_described(term)}", remedy)
    model, terms = aligned(operands)
    if op == "not":
        return model.with_values(model.values == 0, model.valid)
    settles = op == "or"
    is_settled = np.zeros(len(model.values), bool)
    for term in terms:
        is_settled |= (term.values == settles) & (True if term.valid is None else term.valid)
    valid = all_valid(term.valid for term in terms)
    return model.with_values(is_settled == settles, None if valid is None else valid | is_settled)
